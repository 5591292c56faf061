"""Weighted ratings: an item's mean, pulled towards the mean of all items while votes are few.

    WR = v/(v+m)·R + m/(v+m)·C

`v` is the item's number of ratings, `R` their mean, `C` the mean of the items' means, and `m` a
quantile of `v` (exact, linearly interpolated) or a given number.
"""

from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.columns import has_column, require_columns
from trustrec_spark.errors import ConfigError
from trustrec_spark.preferences.repeats import latest_ratings
from trustrec_spark.preferences.strays import without_strays
from trustrec_spark.preferences.values import finite


def weighted_ratings(
    ratings: DataFrame,
    quantile: float = 0.9,
    min_votes: float | None = None,
    *,
    distinct_pairs: bool = False,
    keep_strays: bool = False,
) -> DataFrame:
    """`user, item, rating[, timestamp]` to `item, votes, mean_rating, weighted_rating`.

    A user has one vote per item: the latest, or without times the mean. `distinct_pairs` promises
    that no pair repeats, which saves a shuffle. A row without a finite rating is no vote, and nor
    is a stray, such as one 50 among stars. `keep_strays` skips the pass that looks for those.
    """
    require_columns(ratings, "ratings", "item", "rating")
    ratings = ratings if keep_strays else without_strays(ratings, "rating")
    items = votes_per_item(ratings, distinct_pairs).select("item", "votes", "mean_rating")
    return weigh_items(items, quantile, min_votes).drop("prior")


def votes_per_item(ratings: DataFrame, distinct_pairs: bool) -> DataFrame:
    """`item, votes, mean_rating, lowest, highest`."""
    require_columns(ratings, "ratings", "item", "rating")
    votes = ratings.withColumn("rating", finite(F.col("rating").cast("double")))
    votes = votes.where(F.col("item").isNotNull() & F.col("rating").isNotNull())
    if not distinct_pairs and has_column(votes, "user"):
        votes = latest_ratings(votes)
    return votes.groupBy("item").agg(
        F.count("*").alias("votes"),
        F.avg("rating").alias("mean_rating"),
        F.min("rating").alias("lowest"),
        F.max("rating").alias("highest"),
    )


def weigh_items(
    items: DataFrame, quantile: float = 0.9, min_votes: float | None = None
) -> DataFrame:
    """Add `weighted_rating` and `prior` (C) to one row of `votes, mean_rating` per item."""
    _check(quantile, min_votes)
    m = F.percentile("votes", float(quantile)) if min_votes is None else F.lit(float(min_votes))
    overall = items.agg(F.avg("mean_rating").alias("prior"), m.alias("m"))
    votes = F.col("votes")
    rating = _shrink(votes, F.col("mean_rating"), F.col("m"), F.col("prior"))
    return items.crossJoin(F.broadcast(overall)).select(
        *items.columns,
        F.when(votes > 0, rating).otherwise(F.col("prior")).alias("weighted_rating"),
        "prior",
    )


def weigh_arrays(
    votes: np.ndarray, means: np.ndarray, quantile: float = 0.9, min_votes: float | None = None
) -> tuple[np.ndarray, float, float]:
    """Weighted ratings, `m` and `C`. Items without votes get `C`, and shape neither."""
    _check(quantile, min_votes)
    rated = votes > 0
    m = float(np.quantile(votes[rated], quantile) if min_votes is None else min_votes)
    prior = float(means[rated].mean(dtype=np.float64))
    weighted = np.full(len(votes), prior)
    weighted[rated] = _shrink(votes[rated], means[rated], m, prior)
    return weighted, m, prior


def _shrink(votes: Any, mean: Any, m: Any, prior: Any) -> Any:
    """The formula, for Columns and arrays alike."""
    return prior + votes / (votes + m) * (mean - prior)


def _check(quantile: float, min_votes: float | None) -> None:
    if not 0 <= quantile <= 1:
        raise ConfigError(f"quantile must be between 0 and 1, such as 0.9, not {quantile}.")
    if min_votes is not None and not 0 <= min_votes < float("inf"):
        raise ConfigError(f"min_votes must be a number from 0 up, not {min_votes}.")
