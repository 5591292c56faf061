"""One row for each held-out user, from which every metric is a ratio of two sums.

Columns are named after a model's position, so that no user's text becomes SQL.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

SEGMENTS = ("all", "newcomers", "light", "heavy")


@dataclass(frozen=True)
class Outputs:
    """What one model says about the held-out users. Either part may be missing."""

    prediction: str | None = None  # the column of the test rows that holds its predictions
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

    `test` has user and item. It may have `is_relevant`, `rating`, `fallback` and predictions.
    """
    item = F.when(F.col("is_relevant"), F.col("item")) if "is_relevant" in test.columns else "item"
    errors = {m: each.prediction for m, each in enumerate(models) if each.prediction}
    users = test.groupBy("user").agg(
        F.collect_set(item).alias("truth"),
        *(_errors(test, name).alias(f"errors_{m}") for m, name in errors.items()),
    )
    segment = "0"
    if history is not None:
        users = users.join(history.selectExpr("user", "count AS history"), "user", "left")
        segment = f"CASE WHEN history > {light:d} THEN 3 WHEN history > 0 THEN 2 ELSE 1 END"
    columns = [f"{segment} AS segment", "size(truth) AS relevant"]
    columns += [f"errors_{m}" for m in errors]
    for m, outputs in enumerate(models):
        if outputs.lists is not None:
            # The left join keeps users without a list, who then score zero.
            users = users.join(_top(outputs.lists, k).toDF("user", f"items_{m}"), "user", "left")
            hits = f"array_intersect(items_{m}, truth)"
            ranks = f"sort_array(transform({hits}, hit -> array_position(items_{m}, hit)))"
            columns += [f"items_{m}", f"coalesce({ranks}, array()) AS ranks_{m}"]
    return users.selectExpr(*columns)


def terms(m: int, outputs: Outputs, k: int, has_fallback: bool) -> list[Term]:
    """The metrics that the outputs of model `m` allow. `rmse` is still squared here."""
    found = []
    if outputs.prediction:
        errors = f"errors_{m}"
        found += [
            Term("rmse", None, f"{errors}.squared", f"{errors}.count"),
            Term("mae", None, f"{errors}.absolute", f"{errors}.count"),
        ]
        if has_fallback:
            found.append(Term("fallback_share", None, f"{errors}.fallbacks", f"{errors}.count"))
    if outputs.lists is not None:
        ranks, possible = f"ranks_{m}", f"least(relevant, {k:d})"
        precisions = f"transform({ranks}, (rank, before) -> (before + 1) / rank)"
        gain = f"aggregate({ranks}, 0D, (sum, rank) -> sum + 1 / log2(rank + 1))"
        ideals = ", ".join(
            f"{ideal!r}D" for ideal in accumulate(1 / math.log2(n + 2) for n in range(k))
        )
        ndcg = f"{gain} / element_at(array({ideals}), {possible})"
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


def _errors(test: DataFrame, prediction: str) -> Column:
    """Sums over the rows that have a rating."""
    # A null prediction becomes NaN, which spoils the sum and is refused. A null would be skipped.
    error = F.coalesce(F.col(prediction).cast("double"), F.lit(math.nan)) - F.col("rating")
    fallback = F.col("fallback") if "fallback" in test.columns else F.lit(False)
    return F.struct(
        F.sum(error * error).alias("squared"),
        F.sum(F.abs(error)).alias("absolute"),
        F.count_if(fallback & F.col("rating").isNotNull()).alias("fallbacks"),
        F.count("rating").alias("count"),
    )


def _top(lists: DataFrame, k: int) -> DataFrame:
    if "recommendations" not in lists.columns:
        lists = (
            lists.where(F.col("rank") <= k)
            .groupBy("user")
            .agg(F.expr("sort_array(collect_list(struct(rank, item))) AS recommendations"))
        )
    return lists.selectExpr("user", f"slice(recommendations.item, 1, {k:d})")
