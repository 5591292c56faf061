"""Rating and ranking metrics by segment, with standard errors. See docs/evaluation.md."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy.special import stdtrit

from trustrec_spark.columns import column, require_columns
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.distributed.platform import cached
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.evaluation.per_user import SEGMENTS, Outputs, Term, per_user, terms
from trustrec_spark.preferences.strays import histogram
from trustrec_spark.preferences.values import finite

LOWER_IS_BETTER = ("rmse", "mae")
LIGHT_HISTORY = 10
_SCHEMA = (
    "model string, segment string, metric string, k int, value double, count long, "
    "std_error double, low double, high double"
)


class Metric(NamedTuple):
    """A row of the `metrics` table. `low` and `high` bound a 95% confidence interval."""

    model: str
    segment: str
    metric: str
    k: int | None
    value: float
    count: int  # type: ignore[assignment]  # the table's name for it hides tuple.count
    std_error: float | None = None
    low: float | None = None
    high: float | None = None


def evaluate(
    test: DataFrame,
    lists: DataFrame | None = None,
    *,
    train: DataFrame | None = None,
    k: int = 10,
    light: int = LIGHT_HISTORY,
    keepSeen: bool = False,
    userCol: str = "user",
    itemCol: str = "item",
    ratingCol: str = "rating",
    predictionCol: str = "prediction",
) -> DataFrame:
    """Metrics on held-out rows: segment, metric, k, value, count, std_error, low, high.

        evaluate(model.transform(test), model.recommendForAllUsers(10), train=train)

    Where `test` has ratings and predictions, this gives `rmse` and `mae` over its rows. With
    `lists`, flat (user, rank, item) or nested as ALS gives them, it gives the means over all users
    of `test`, those without a list counting as zero, of:

        precision  hits / k                 recall    hits / relevant
        hit_rate   1 if any hit             map       Σ precision at each hit / min(relevant, k)
        ndcg       Σ 1/log2(1 + rank of hit), over the same sum for a perfect list

    and `coverage`, the share of the catalogue that is in those users' lists. With `train`, all
    come also for newcomers, light users (up to `light` training rows) and heavy users.

    Dislikes, zero counts and strays are not relevant. Nor are pairs of `train`, which lists leave
    out, unless `keepSeen` says that these lists do not.
    """
    ids = {"user": userCol, "item": itemCol}
    predicted = lists is None or {ratingCol, predictionCol} <= set(test.columns)
    wanted = ids | ({"rating": ratingCol} if predicted or ratingCol in test.columns else {})
    if predicted:
        wanted |= {"prediction": predictionCol}
        wanted |= {"fallback": "fallback"} if ("fallback", "boolean") in test.dtypes else {}
    test, history, catalogue, sample = _renamed(test, "test", wanted), None, 0, None
    if train is not None:
        sample = (
            train.select(column(ratingCol).alias("rating")) if ratingCol in train.columns else None
        )
        train = _renamed(train, "train", ids)
        history = train.groupBy("user").count()
    # What a model computes is read several times here, and Spark would compute it each time.
    with ExitStack() as held:
        test = held.enter_context(cached(test)) if predicted else test
        if lists is not None:
            lists, known = _canonical_lists(lists, userCol, itemCol), train
            if known is None:
                lists = held.enter_context(cached(lists))
                known = test.select("item").union(_listed_items(lists))
            catalogue = known.select("item").distinct().count()
        judged = _judged(test, sample, seen=None if keepSeen or lists is None else train)
        outputs = {"": Outputs("prediction" if predicted else None, lists)}
        rows = compare(judged, outputs, history, catalogue=catalogue, k=k, light=light)
    if not rows:
        raise InputError("There is nothing to evaluate: `test` has no rows that are relevant.")
    return metrics_frame(test.sparkSession, rows).drop("model")


def _judged(test: DataFrame, sample: DataFrame | None, seen: DataFrame | None) -> DataFrame:
    """Without strays, and with `is_relevant`. The ratings of `sample`, if any, give the scale."""
    relevant = F.lit(True)
    if "rating" in test.columns:
        rating = F.col("rating").cast("double")
        values = histogram(test if sample is None else sample, rating)
        rule = ValueRule().completed(values)
        test = test.where(~F.coalesce(rule.is_stray(finite(rating)), F.lit(False)))
        # Beside predictions, a missing rating is an error and not a row to be skipped.
        test = test.withColumn("rating", F.coalesce(rating, F.lit(math.nan)))
        relevant = rating > rule.threshold(values)  # Spark orders NaN above all numbers
    if seen is not None:
        test = test.join(seen.distinct().withColumn("seen", F.lit(True)), ["user", "item"], "left")
        relevant &= F.col("seen").isNull()
    return test.withColumn("is_relevant", relevant)


def compare(
    test: DataFrame,
    models: Mapping[str, Outputs],
    history: DataFrame | None = None,
    *,
    catalogue: int = 0,
    k: int = 10,
    light: int = LIGHT_HISTORY,
    differences: Mapping[str, tuple[str, str]] | None = None,
) -> list[Metric]:
    """The metrics of several models, computing each one's outputs once.

    `test` is as for `per_user`.
    `history` (user, count) gives the segments, and `catalogue`, a number of items, the coverage.
    `differences={"lift": ("a", "b")}` adds a model "lift" that is a minus b, paired user by user.
    """
    if k < 1:
        raise ConfigError(f"k must be at least 1, not {k}.")
    differences = differences or {}
    wanted = {
        name: terms(m, outputs, k, "fallback" in test.columns)
        for m, (name, outputs) in enumerate(models.items())
    }
    for name, (first, second) in differences.items():
        other = {term.metric: term.amount for term in wanted[second]}
        wanted[name] = [
            term._replace(amount=f"{term.amount} - {other[term.metric]}")
            for term in wanted[first]
            if term.metric in other and term.metric != "fallback_share"
        ]
    named = [(name, term) for name, found in wanted.items() for term in found]
    listed = {m: name for m, name in enumerate(models) if models[name].lists is not None}

    users = per_user(test, list(models.values()), history, k, light)
    if catalogue and listed:
        with cached(users) as users:
            sums, distinct = _sums(users, named), _distinct_items(users, list(listed))
    else:
        sums, distinct = _sums(users, named), {}

    rows = list(_ratios(named, sums, differences))
    rows += [
        Metric(listed[m], segment, "coverage", k, count / catalogue, catalogue)
        for (m, segment), count in sorted(distinct.items())
    ]
    return sorted(
        rows, key=lambda row: (list(wanted).index(row.model), SEGMENTS.index(row.segment))
    )


def find(rows: Sequence[Metric], model: str, metric: str, segment: str = "all") -> Metric | None:
    return next((row for row in rows if row[:3] == (model, segment, metric)), None)


def mean_of(model: str, metric: str, k: int, values: np.ndarray) -> Metric:
    """From one value for each user."""
    users = len(values)
    error = math.sqrt(values.var() / max(users - 1, 1))
    return _with_interval(
        Metric(model, "all", metric, k, float(values.mean()), users), error, users
    )


def metrics_frame(spark: SparkSession, rows: Sequence[Metric]) -> DataFrame:
    return spark.createDataFrame(rows, _SCHEMA).coalesce(1)


def _sums(users: DataFrame, named: Sequence[tuple[str, Term]]) -> dict[tuple[int, str], np.ndarray]:
    """For each term and segment: the users, Σx, Σw, Σx², Σxw and Σw² of amount x and weight w."""
    weights = {weight: at for at, weight in enumerate(dict.fromkeys(t.weight for _, t in named))}
    values = users.selectExpr(
        "segment",
        *(f"double({weight}) AS w{at}" for weight, at in weights.items()),
        *(f"double({term.amount}) AS x{at}" for at, (_, term) in enumerate(named)),
    )
    # Terms that share a weight share its three sums, since Spark computes equal aggregates once.
    sums_of = (
        "array(count_if({w} > 0), sum({x}), sum({w}), sum({x}*{x}), sum({x}*{w}), sum({w}*{w}))"
    )
    moments = (
        F.expr(sums_of.format(x=f"x{at}", w=f"w{weights[term.weight]}"))
        for at, (_, term) in enumerate(named)
    )
    sums: dict[tuple[int, str], np.ndarray] = defaultdict(lambda: np.zeros(6))
    for segment, *by_term in sorted(values.groupBy("segment").agg(*moments).collect()):
        for (term, found), name in product(enumerate(by_term), {SEGMENTS[segment], "all"}):
            if found[0]:
                sums[term, name] += found
    return sums


def _ratios(
    named: Sequence[tuple[str, Term]],
    sums: Mapping[tuple[int, str], np.ndarray],
    differences: Mapping[str, tuple[str, str]],
) -> Iterator[Metric]:
    rmse: dict[tuple[str, str], float] = {}
    for (index, segment), moments in sorted(sums.items()):
        model, term = named[index]
        users, x, w, xx, xw, ww = moments.tolist()
        if not math.isfinite(x):
            raise InputError(
                f"Cannot compute {term.metric}: some ratings or predictions are null or not finite."
            )
        value = x / w
        # Users are the independent draws, not rows: one user's errors go together.
        spread = max(0.0, xx - 2 * value * xw + value**2 * ww)
        error = math.sqrt(spread * users / max(users - 1, 1)) / w
        if term.metric == "rmse":
            if model in differences:  # √a − √b = (a − b) / (√a + √b)
                slope = sum(rmse[side, segment] for side in differences[model]) or 1.0
                value, error = value / slope, error / slope
            else:
                value = rmse[model, segment] = math.sqrt(value)
                error /= 2 * value or 1.0
        row = Metric(model, segment, term.metric, term.k, value, round(w))
        yield _with_interval(row, error, users)


def _with_interval(row: Metric, error: float, users: int) -> Metric:
    if users < 2:
        return row
    margin = float(stdtrit(users - 1, 0.975)) * error
    return row._replace(std_error=error, low=row.value - margin, high=row.value + margin)


def _distinct_items(users: DataFrame, models: Sequence[int]) -> dict[tuple[int, str], int]:
    lists = ", ".join(f"struct({m} AS model, items_{m} AS items)" for m in models)
    counts = (
        users.selectExpr("segment", f"inline(array({lists}))")
        .selectExpr("model", "segment", "explode_outer(items) AS item")
        .groupBy("model", "item")
        .agg(F.expr("bit_or(shiftleft(1, segment) | 1) AS segments"))  # bit 0 is for all users
        .groupBy("model", "segments")
        .agg(F.count("item"))
    )
    distinct: dict[tuple[int, str], int] = defaultdict(int)
    for model, segments, count in counts.collect():
        for bit, segment in enumerate(SEGMENTS):
            if segments >> bit & 1:
                distinct[model, segment] += count
    return distinct


def _renamed(frame: DataFrame, what: str, names: Mapping[str, str]) -> DataFrame:
    require_columns(frame, f"rows of `{what}`", *names.values())
    return frame.select(*(column(theirs).alias(ours) for ours, theirs in names.items()))


def _canonical_lists(lists: DataFrame, userCol: str, itemCol: str) -> DataFrame:
    user = userCol if userCol in lists.columns else "user"
    if "recommendations" not in lists.columns:
        item = itemCol if itemCol in lists.columns else "item"
        return _renamed(lists, "lists", {"user": user, "rank": "rank", "item": item})
    lists = _renamed(lists, "lists", {"user": user, "recommendations": "recommendations"})
    field = lists.selectExpr("inline(recommendations)").columns[0]
    entries = F.transform("recommendations", lambda entry: F.struct(entry[field].alias("item")))
    return lists.withColumn("recommendations", entries)


def _listed_items(lists: DataFrame) -> DataFrame:
    nested = "recommendations" in lists.columns
    return lists.selectExpr("explode(recommendations.item)" if nested else "item")
