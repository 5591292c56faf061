"""One row for each held-out user, from which every metric is a ratio of two sums.

Columns are named after a model's position, so that no user's text becomes SQL.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

SEGMENTS = ("all", "newcomers", "light", "heavy")


@dataclass(frozen=True)
class Outputs:
    """What one model says about the held-out users. Either part may be missing."""

    predictions: DataFrame | None = None  # user, rating, prediction[, fallback]
    lists: DataFrame | None = None  # user, rank, item; or user, recommendations


class Term(NamedTuple):
    """A metric as Σ `amount` / Σ `weight` over users; both are SQL on the per-user row."""

    metric: str
    k: int | None
    amount: str
    weight: str = "1"


def per_user(
    test: DataFrame, models: Sequence[Outputs], history: DataFrame | None, k: int, light: int
) -> DataFrame:
    """`segment` (a position in SEGMENTS), `relevant`, `errors_m`, `items_m` and hits' `ranks_m`.

    A test row with a null item counts for the rating errors alone, as a dislike does.
    """
    users = test.groupBy("user").agg(F.collect_set("item").alias("truth"))
    segment = "0"
    if history is not None:
        users = users.join(history.selectExpr("user", "count AS history"), "user", "left")
        segment = f"CASE WHEN history > {light:d} THEN 3 WHEN history > 0 THEN 2 ELSE 1 END"
    columns = [f"{segment} AS segment", "size(truth) AS relevant"]
    for m, outputs in enumerate(models):
        if outputs.predictions is not None:
            errors = errors_per_user(outputs.predictions).toDF("user", f"errors_{m}")
            users = users.join(errors, "user", "left")
            columns.append(f"errors_{m}")
        if outputs.lists is not None:
            # The left join keeps users without a list, who then score zero.
            users = users.join(_top(outputs.lists, k).toDF("user", f"items_{m}"), "user", "left")
            hits = f"array_intersect(items_{m}, truth)"
            ranks = f"array_sort(transform({hits}, hit -> array_position(items_{m}, hit)))"
            columns += [f"items_{m}", f"coalesce({ranks}, array()) AS ranks_{m}"]
    return users.selectExpr(*columns)


def terms(m: int, outputs: Outputs, k: int) -> list[Term]:
    """The metrics that the outputs of model `m` allow. `rmse` is still squared here."""
    found = []
    if outputs.predictions is not None:
        errors = f"errors_{m}"
        found += [
            Term("rmse", None, f"{errors}.squared", f"{errors}.count"),
            Term("mae", None, f"{errors}.absolute", f"{errors}.count"),
        ]
        if "fallback" in outputs.predictions.columns:
            found.append(Term("fallback_share", None, f"{errors}.fallbacks", f"{errors}.count"))
    if outputs.lists is not None:
        ranks, possible = f"ranks_{m}", f"least(relevant, {k:d})"
        precisions = f"transform({ranks}, (rank, before) -> (before + 1) / rank)"
        ndcg = f"{_gain(ranks)} / {_gain(f'sequence(1, {possible})')}"
        average = f"aggregate({precisions}, 0D, (sum, x) -> sum + x) / {possible}"
        amounts = {
            "ndcg": ndcg,
            "precision": f"size({ranks}) / {k:d}",
            "recall": f"size({ranks}) / relevant",
            "map": average,
            "hit_rate": "1",
        }
        found += [  # Spark interprets lambdas slowly, so users without a hit skip them
            Term(name, k, f"if(size({ranks}) > 0, {amount}, 0)", "least(relevant, 1)")
            for name, amount in amounts.items()
        ]
    return found


def _gain(ranks: str) -> str:
    return f"aggregate({ranks}, 0D, (sum, rank) -> sum + 1 / log2(rank + 1))"


def errors_per_user(predictions: DataFrame, *by: str) -> DataFrame:
    # A null becomes NaN, which spoils the sum and is refused, where a null would be skipped.
    error = "coalesce(double(prediction) - double(rating), double('NaN'))"
    fallback = "int(fallback)" if "fallback" in predictions.columns else "0"
    return predictions.groupBy(*by, "user").agg(
        F.expr(
            f"struct(sum({error} * {error}) AS squared, sum(abs({error})) AS absolute, "
            f"sum({fallback}) AS fallbacks, count(*) AS count)"
        )
    )


def _top(lists: DataFrame, k: int) -> DataFrame:
    if "recommendations" not in lists.columns:
        lists = (
            lists.where(F.col("rank") <= k)
            .groupBy("user")
            .agg(F.expr("sort_array(collect_list(struct(rank, item))) AS recommendations"))
        )
    return lists.selectExpr("user", f"slice(recommendations.item, 1, {k:d})")
