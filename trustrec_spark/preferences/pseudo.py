"""Pseudo-ratings: a rating in [0, 1] for each (user, item) pair that has an event.

Every signal is a function of one user's rows and of item-side tables. So the events are shuffled
once, by user, and every grouping and window after that stays inside its partition.
"""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.errors import ConfigError
from trustrec_spark.preferences.quality import with_quality
from trustrec_spark.preferences.values import (
    finite,
    has_column,
    require_columns,
    seconds,
    tag_list,
)

_DAY = 86_400.0
_WANTED = "_wanted"  # a pair is returned only if this is true for all its events


def pseudo_ratings(
    events: DataFrame,
    ratings: DataFrame | None = None,
    items: DataFrame | None = None,
    *,
    quality_weight: float = 1.0,
    recency_weight: float = 1.0,
    tag_weight: float = 1.0,
    strength_weight: float = 1.0,
    half_life_days: float | None = None,
    type_weights: Mapping[str, float] | None = None,
    tag_delimiter: str | None = None,
    quantile: float = 0.9,
    min_votes: float | None = None,
    distinct_pairs: bool = False,
) -> DataFrame:
    """Events to `user, item, rating, quality, recency, tag_affinity`; see docs/preferences.md.

    events:  user, item[, timestamp][, tag or tags][, count][, type]
    ratings: user, item, rating, for quality; `quantile`, `min_votes` and `distinct_pairs` are
             those of `weighted_ratings`
    items:   item[, tag or tags][, mean_rating[, votes]]

    `rating` is the weighted mean of the signals. One that the inputs lack is null and drops out;
    with none at all, the rating is 1.
    """
    weights = {
        "quality": quality_weight,
        "recency": recency_weight,
        "tag_affinity": tag_weight,
        "strength": strength_weight,
    }
    if not all(0 <= weight < float("inf") for weight in weights.values()):
        raise ConfigError(f"The weights of pseudo-ratings must be 0 or more: {weights}.")
    if half_life_days is not None and not half_life_days > 0:
        raise ConfigError(f"half_life_days must be above 0, not {half_life_days}.")
    require_columns(events, "events", "user", "item")

    pairs = _pairs(events, type_weights, tag_delimiter)
    if items is not None:
        pairs = _with_catalogue_tags(pairs, items, tag_delimiter)
    pairs = _with_user_signals(pairs, half_life_days).where(F.col(_WANTED))
    pairs = with_quality(pairs, ratings, items, quantile, min_votes, distinct_pairs)
    return pairs.select(
        "user", "item", _mean(weights).alias("rating"), "quality", "recency", "tag_affinity"
    )


def held_out_pseudo_ratings(
    train_events: DataFrame, test_events: DataFrame, **options: Any
) -> DataFrame:
    """The ratings to predict for the pairs that occur only in `test_events`.

    Recency and tag affinity are relative to a user's whole history, so these are computed from
    both sets. Nothing flows the other way: train on `pseudo_ratings(train_events)`.
    """
    # A flag that travels through the one shuffle is far cheaper than a join on the pairs.
    events = train_events.withColumn(_WANTED, F.lit(False)).unionByName(
        test_events.withColumn(_WANTED, F.lit(True))
    )
    return pseudo_ratings(events, **options)


def event_strength(events: DataFrame, type_weights: Mapping[str, float] | None) -> Column | None:
    """`count` times the weight of `type`, or None if there is neither. Null for an unknown type."""
    count = F.coalesce(finite(F.col("count").cast("double")), F.lit(1.0))
    strength = count if has_column(events, "count") else None
    if not type_weights:
        return strength
    require_columns(events, "events", "type")
    kind = F.lower(F.trim(F.col("type").cast("string")))
    weight = F.coalesce(
        *(F.when(kind == str(name).lower(), float(value)) for name, value in type_weights.items())
    )
    return weight if strength is None else weight * strength


def _pairs(
    events: DataFrame, type_weights: Mapping[str, float] | None, tag_delimiter: str | None
) -> DataFrame:
    """One row per pair: `last` (seconds), `strength`, and `tags` if the events have any."""
    nothing = F.lit(None).cast("double")
    columns = {"last": seconds(events) if has_column(events, "timestamp") else nothing}
    events = events.where(F.col("user").isNotNull() & F.col("item").isNotNull())
    columns[_WANTED] = F.col(_WANTED) if has_column(events, _WANTED) else F.lit(True)
    totals = [F.max("last").alias("last"), F.min(_WANTED).alias(_WANTED)]
    if (strength := event_strength(events, type_weights)) is not None:
        if type_weights:
            unknown = F.concat_ws(" ", F.lit("type_weights lacks the event type"), F.col("type"))
            strength = F.coalesce(strength, F.raise_error(unknown).cast("double"))
        events = events.where(strength > 0)
        columns["strength"] = strength
        level = F.log1p(F.sum("strength"))
        totals.append((level / (1 + level)).alias("strength"))
    else:
        totals.append(nothing.alias("strength"))
    if (tags := tag_list(events, tag_delimiter)) is not None:
        columns["tags"] = tags
        totals.append(_all_tags(F.col("tags")).alias("tags"))
    rows = events.select("user", "item", *(value.alias(name) for name, value in columns.items()))
    return rows.repartition("user").groupBy("user", "item").agg(*totals)


def _all_tags(tags: Column) -> Column:
    return F.array_distinct(F.flatten(F.collect_list(tags)))


def _with_catalogue_tags(pairs: DataFrame, items: DataFrame, delimiter: str | None) -> DataFrame:
    """Give the catalogue's tags to the pairs that their user has not tagged."""
    if (tags := tag_list(items, delimiter)) is None:
        return pairs
    catalogue = items.groupBy("item").agg(_all_tags(tags).alias("listed"))
    chosen = F.col("listed")
    if has_column(pairs, "tags"):
        chosen = F.when(F.size("tags") > 0, F.col("tags")).otherwise(chosen)
    return pairs.join(F.broadcast(catalogue), "item", "left").withColumn("tags", chosen)


def _with_user_signals(pairs: DataFrame, half_life_days: float | None) -> DataFrame:
    """`user, item, strength, recency, tag_affinity`."""
    user = Window.partitionBy("user")
    newest = F.max("last").over(user)
    if half_life_days is None:
        half_life = F.greatest(newest - F.percentile("last", 0.5).over(user), F.lit(_DAY))
    else:
        half_life = F.lit(half_life_days * _DAY)
    recency = F.pow(2.0, (F.col("last") - newest) / half_life).alias("recency")
    if not has_column(pairs, "tags"):
        untagged = F.lit(None).cast("double").alias("tag_affinity")
        return pairs.select("user", "item", _WANTED, "strength", recency, untagged)

    tagged = F.sum(F.greatest(F.size("tags"), F.lit(0))).over(user).alias("tagged")
    return (
        pairs.select("user", "item", _WANTED, "strength", recency, tagged, "tags")
        .withColumn("tag", F.explode_outer("tags"))
        .withColumn("uses", F.count("tag").over(Window.partitionBy("user", "tag")))
        .groupBy("user", "item")
        .agg(
            F.first(_WANTED).alias(_WANTED),
            F.first("strength").alias("strength"),
            F.first("recency").alias("recency"),
            (F.sum("uses") / F.greatest(F.first("tagged"), F.lit(1))).alias("tag_affinity"),
        )
    )


def _mean(weights: dict[str, float]) -> Column:
    """The weighted mean of the columns that are not null."""
    total, divisor = F.lit(0.0), F.lit(0.0)
    for name, weight in weights.items():
        total += F.coalesce(F.col(name) * float(weight), F.lit(0.0))
        divisor += F.when(F.col(name).isNotNull(), float(weight)).otherwise(0.0)
    return F.when(divisor > 0, total / divisor).otherwise(1.0)
