"""Measuring a run's inputs and lists for the gate."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.scale import COUNTS
from trustrec_spark.evaluation.metrics import Metric, find
from trustrec_spark.job.estimators import candidates
from trustrec_spark.job.evidence import (
    CONSTANT,
    SAMPLE_ROW,
    Evidence,
    Feed,
    encoded,
    id_types,
)
from trustrec_spark.job.feedback import Derived, Feedback

LISTABLE = "items that may be listed"
BARRING = {"lists.block": ["item"], "lists.exclude": ["user", "item"]}
SAMPLED_PAIRS, SAMPLED_BARS = 1024, 256
_MOST_OF_ONE_USER = 0.02  # of a sample's weight, so that a bot's coming or going is no change
_RECENT_DAYS = 60
_STRAGGLERS = 0.02  # a day with this share of the usual rows, or less, does not count as a day
_ASKED_FOR = ("unrated", "zero_weight", "not_positive", "self_loop")  # reasons that lose nothing
_MEASURED_SPREAD = 800  # users; fewer may have too few hits to tell how much NDCG varies
_DAY = 86_400


def gather(
    feedback: Feedback,
    derived: Derived,
    data: PackedRatings,
    lists: DataFrame,
    metrics: Sequence[Metric],
    split: str,
    published: Evidence | None,
) -> tuple[Evidence, dict[str, int]]:
    """The evidence, and the number of users with a list from each source."""
    inputs, config = feedback.inputs, feedback.config
    frames = {"ratings": inputs.ratings, "events": inputs.events, "trust": inputs.trust}
    frames |= {"lists.block": inputs.block, "lists.exclude": inputs.exclude}
    with ThreadPoolExecutor(4) as pool:
        serving = pool.submit(_served, lists, published)
        measuring = {
            name: pool.submit(_feed, name, rows, feedback, derived)
            for name, rows in frames.items()
            if rows is not None
        }
        listable = candidates(config, inputs).rules(data, "item").allowed
        catalogue = {} if inputs.items is None else {"items in [items]": inputs.items.count()}
        served = serving.result()
        measured = {name: future.result() for name, future in measuring.items()}

    def total(name: str) -> int:
        return sum(row[name] for row in served)

    feeds = {name: feed for name, (feed, _) in measured.items()}
    for name in BARRING.keys() & feeds.keys():
        feeds[name].returned = total(name)
    counts = {
        f"pairs in [{name}]": 0 for name in ("ratings", "events", "trust") if getattr(config, name)
    }
    counts |= {f"pairs in [{name}]": n for name, (_, n) in measured.items() if name not in BARRING}
    counts |= catalogue | {
        "users with a history": data.statistics.users,
        "users with a list": total("users"),
        "full lists' worth of entries": total("entries") // config.lists.n,
        LISTABLE: int(np.count_nonzero(listable)),  # type: ignore[arg-type]
    }
    evidence = Evidence(
        feeds=feeds,
        counts=counts,
        id_types=id_types(lists.schema.jsonValue()),
        scores=_scores(metrics, feedback),
        split=split,
        listed=total("entries"),
        not_finite=total("entries") - total("finite"),
    )
    return evidence, {row.source: row.users for row in served}


def _hash(*names: str) -> Column:
    return F.hash(*(F.col(name).cast("string") for name in names))


def _served(lists: DataFrame, published: Evidence | None) -> list[Any]:
    """Counts over the lists, in a row for each source."""

    def finite(name: str) -> Column:
        return F.abs(F.col(name)) < math.inf  # false for NaN too, which Spark sorts last

    def barred(name: str) -> Column:
        feed = published.feeds.get(name) if published else None
        return _hash(*BARRING[name]).isin(feed.pairs["hash"].tolist()) if feed else F.lit(False)

    usable = finite("score") & F.coalesce(finite("predicted_rating"), F.lit(True))
    counted = lists.groupBy("source").agg(
        F.count("*").alias("entries"),
        F.count_if(F.col("rank") == 1).alias("users"),
        F.count_if(usable).alias("finite"),
        *(F.count_if(barred(name)).alias(name) for name in BARRING),
    )
    return sorted(counted.collect())


def _feed(name: str, rows: DataFrame, feedback: Feedback, derived: Derived) -> tuple[Feed, int]:
    """The feed, and its number of distinct pairs, with no user counting for too many."""
    inputs = feedback.inputs
    count = inputs.counts[name]
    if name in BARRING:
        hashes = rows.select(_hash(*BARRING[name]).alias("hash")).distinct().orderBy("hash")
        found = [(row[0], 1, math.nan, math.nan) for row in hashes.head(SAMPLED_BARS)]
        return Feed(sample=encoded(np.array(found, SAMPLE_ROW)), rows=count), count

    pairs, value, kind, scale = count, F.lit(None).cast("double"), None, None
    if name == "ratings" and inputs.rating_scale:
        pairs, value = count - inputs.counts["ratings.repeated_pairs"], F.col("rating")
        scale = inputs.rating_scale
        kind = CONSTANT if scale[0] == scale[1] else inputs.rating_rule.kind
    elif name == "events" and derived.pseudo is not None:
        pairs = derived.pseudo.count()
        value, kind = (F.col("count"), COUNTS) if "count" in rows.columns else (value, None)
    else:
        rows = rows.selectExpr("truster AS user", "trustee AS item")
    sample = _sample(rows, value, pairs)
    lost = sum(
        n
        for reason, n in inputs.set_aside.items()
        if reason.startswith(f"{name}.") and not reason.endswith(_ASKED_FOR)
    )
    feed = Feed(
        sample=encoded(sample),
        rows=count,
        lost=lost / (lost + count),
        kind=kind,
        scale=scale,
        **(_times(rows) if "timestamp" in rows.columns else {}),
    )
    return feed, round(pairs * sample["weight"].mean(dtype=float))


def _sample(rows: DataFrame, value: Column, pairs: int) -> np.ndarray:
    highest = -(2**31) + min(1.0, 1.3 * SAMPLED_PAIRS / pairs) * 2**32
    time = F.col("timestamp") if "timestamp" in rows.columns else F.lit(None)
    # The largest of a pair's values, unlike their sum, stays the same when rows are repeated.
    found = (
        rows.withColumn("hash", _hash("user", "item"))
        .where(F.col("hash") <= highest)
        .groupBy("hash")
        .agg(F.min(_hash("user")), F.max(value), F.max(time.cast("double")) / _DAY)
    )
    hashes, users, values, days = np.array(sorted(found.collect())[:SAMPLED_PAIRS], float).T
    _, owners, sizes = np.unique(users, return_inverse=True, return_counts=True)
    weights = np.minimum(1, max(_MOST_OF_ONE_USER * len(users), np.median(sizes)) / sizes[owners])
    return np.rec.fromarrays([hashes, weights, values, days], dtype=SAMPLE_ROW)


def _times(rows: DataFrame) -> dict[str, Any]:
    time = F.col("timestamp").cast("double") / _DAY
    by_day = rows.groupBy(F.floor(time)).agg(F.count("*"), F.min(time), F.max(time)).dropna()
    days, counts, firsts, lasts = np.array(sorted(by_day.collect()), float).T
    usual = counts > _STRAGGLERS * np.median(counts[-_RECENT_DAYS:])
    gaps = np.sort(np.diff(days[usual][-_RECENT_DAYS:]))
    # The two longest pauses may be outages or holidays, which say little about the next one.
    gap = gaps[-3:][0] if len(gaps) else 1.0
    return {"first_day": firsts[0], "last_day": lasts[usual][-1], "gap": gap}


def pooled_ndcg(segments: Sequence[Metric]) -> tuple[float, int]:
    """The mean, and how many draws of 0 or 1 would be as precise, as the gate counts noise.

    Most hits score far below 1, so a short period's users are worth several times their number.
    """
    users = sum(row.count for row in segments)
    mean = sum(row.value * row.count for row in segments) / users
    squares = sum(
        row.count * (row.count * (row.std_error or 0) ** 2 + (row.value - mean) ** 2)
        for row in segments
    )
    if users < _MEASURED_SPREAD or not squares > 0:
        return mean, users
    return mean, max(users, int(mean * (1 - mean) * users**2 / squares))


def _scores(metrics: Sequence[Metric], feedback: Feedback) -> dict[str, tuple[float | None, int]]:
    """NDCG for users with a history, since newcomers' lists say nothing about the model."""
    model, scores = feedback.config.model.name, {}
    if known := [row for part in ("light", "heavy") if (row := find(metrics, model, "ndcg", part))]:
        scores["ndcg"] = pooled_ndcg(known)
    is_rated = feedback.ratings is not None and feedback.inputs.rating_rule.kind != COUNTS
    if is_rated and (row := find(metrics, model, "rmse")):
        # Rows that belong to a few users are worth fewer independent ones.
        worth = (row.value / row.std_error) ** 2 if row.std_error else row.count
        scores["rmse"] = row.value, row.count if math.isnan(worth) else int(min(row.count, worth))
    return dict(scores)
