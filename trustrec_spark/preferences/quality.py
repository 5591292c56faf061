"""The quality signal of pseudo-ratings: an item's weighted rating, scaled to [0, 1]."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.columns import has_column
from trustrec_spark.preferences.values import finite
from trustrec_spark.preferences.weighted import votes_per_item, weigh_items


def with_quality(
    pairs: DataFrame,
    ratings: DataFrame | None,
    items: DataFrame | None,
    quantile: float,
    min_votes: float | None,
    distinct_pairs: bool,
) -> DataFrame:
    """Add `quality`: from ratings, else from the catalogue, else C; null without either input."""
    sources = []
    if ratings is not None:
        sources.append(weigh_items(votes_per_item(ratings, distinct_pairs), quantile, min_votes))
    if items is not None and has_column(items, "mean_rating"):
        sources.append(_weigh_catalogue(items, quantile, min_votes))

    own, priors = [], []
    for index, weighted in enumerate(sources):
        low, high, rating = f"low{index}", f"high{index}", f"weighted{index}"
        scale = weighted.agg(
            F.min("lowest").alias(low),
            F.max("highest").alias(high),
            F.max("prior").alias(f"prior{index}"),
        )
        per_item = weighted.select("item", F.col("weighted_rating").alias(rating))
        # Broadcast joins keep the pairs partitioned by user.
        pairs = pairs.join(F.broadcast(per_item), "item", "left").crossJoin(F.broadcast(scale))
        own.append(_scaled(F.col(rating), F.col(low), F.col(high)))
        priors.append(_scaled(F.col(f"prior{index}"), F.col(low), F.col(high)))
    return pairs.withColumn("quality", F.coalesce(*own, *priors, F.lit(None).cast("double")))


def _weigh_catalogue(items: DataFrame, quantile: float, min_votes: float | None) -> DataFrame:
    counted = has_column(items, "votes")
    votes = F.coalesce(finite(F.col("votes").cast("double")), F.lit(0.0)) if counted else F.lit(1.0)
    mean = finite(F.col("mean_rating").cast("double"))
    averages = (
        items.where(mean.isNotNull() & (votes > 0))
        .groupBy("item")
        .agg(F.max(votes).alias("votes"), F.avg(mean).alias("mean_rating"))
        .withColumns({"lowest": F.col("mean_rating"), "highest": F.col("mean_rating")})
    )
    return weigh_items(averages, quantile, min_votes if counted else 0)


def _scaled(rating: Column, low: Column, high: Column) -> Column:
    share = F.when(high > low, (rating - low) / (high - low)).otherwise(0.5)
    return F.when(rating.isNotNull(), F.greatest(F.lit(0.0), F.least(F.lit(1.0), share)))
