"""Pseudo-ratings: a rating in [0, 1] for each (user, item) pair that has an event.

Every signal is a function of one user's rows and of item-side tables. So the events are shuffled
once, by user, and every grouping and window after that stays inside its partition.
"""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.columns import has_column, require_columns
from trustrec_spark.errors import ConfigError
from trustrec_spark.preferences.quality import with_quality
from trustrec_spark.preferences.strays import without_strays
from trustrec_spark.preferences.values import finite, seconds, tag_list

TIME_COLUMNS = ("first", "last", "amount")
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
    keep_strays: bool = False,
    with_times: bool = False,
) -> DataFrame:
    """Events to `user, item, rating, quality, recency, tag_affinity`; see docs/preferences.md.

    events:  user, item[, timestamp][, tag or tags][, count][, type]
    ratings: user, item, rating, for quality; `quantile`, `min_votes`, `distinct_pairs` and
             `keep_strays` are those of `weighted_ratings`
    items:   item[, tag or tags][, mean_rating[, votes]]

    `rating` is the weighted mean of the signals. One that the inputs lack is null and drops out;
    with none at all, the rating is 1. `with_times` adds the pair's `first` and `last` time in epoch
    seconds, and the `amount` of its events: their summed strength, or else their number.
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

    rows = _by_pair_and_tag(events, type_weights, tag_delimiter)
    if items is not None:
        rows = _with_catalogue_tags(rows, items, tag_delimiter)
    pairs = _with_user_signals(rows, half_life_days).where(F.col(_WANTED))
    if not keep_strays and ratings is not None:
        require_columns(ratings, "ratings", "item", "rating")
        ratings = without_strays(ratings, "rating")
    if not keep_strays and items is not None and has_column(items, "mean_rating"):
        items = without_strays(items, "mean_rating")
    pairs = with_quality(pairs, ratings, items, quantile, min_votes, distinct_pairs)
    parts = ["quality", "recency", "tag_affinity", *TIME_COLUMNS * with_times]
    return pairs.select("user", "item", _mean(weights).alias("rating"), *parts)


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


def _by_pair_and_tag(
    events: DataFrame, type_weights: Mapping[str, float] | None, tag_delimiter: str | None
) -> DataFrame:
    """`first`, `last` (seconds), `strength` and `amount` by user, item and any `tag`."""
    nothing = F.lit(None).cast("double")
    events = events.where(F.col("user").isNotNull() & F.col("item").isNotNull())
    if (strength := event_strength(events, type_weights)) is not None:
        if type_weights:
            unknown = F.concat_ws(" ", F.lit("type_weights lacks the event type"), F.col("type"))
            strength = F.coalesce(strength, F.raise_error(unknown).cast("double"))
        events = events.where(strength > 0)
    time = seconds(events) if has_column(events, "timestamp") else nothing
    rows = events.withColumns(
        {
            "first": time,
            "last": time,
            "strength": nothing if strength is None else strength,
            "amount": F.lit(1.0) if strength is None else strength,
            _WANTED: F.col(_WANTED) if has_column(events, _WANTED) else F.lit(True),
        }
    )
    keys = ["user", "item"]
    if (tags := tag_list(events, tag_delimiter)) is not None:
        # Tags are only ever compared, and numbers shuffle and sort faster than text.
        rows = _one_row_per_tag(rows, tags).withColumn("tag", _hashed(F.col("tag")))
        keys.append("tag")
    return rows.repartition("user").groupBy(*keys).agg(*_totals())


def _with_catalogue_tags(rows: DataFrame, items: DataFrame, delimiter: str | None) -> DataFrame:
    """Give the catalogue's tags to the pairs that their user has not tagged."""
    if (tags := tag_list(items, delimiter)) is None:
        return rows
    listed = items.select("item", F.explode(tags).alias("tag"))
    catalogue = listed.groupBy("item").agg(F.collect_set(_hashed(F.col("tag"))).alias("tags"))
    rows = rows.join(F.broadcast(catalogue), "item", "left")
    if has_column(rows, "tag"):
        untagged = F.count("tag").over(Window.partitionBy("user", "item")) == 0
        rows = rows.withColumn("tags", F.when(untagged, F.col("tags")).otherwise(F.array("tag")))
    return _one_row_per_tag(rows, F.col("tags"))


def _with_user_signals(rows: DataFrame, half_life_days: float | None) -> DataFrame:
    """One row per pair, with `strength`, `recency` and `tag_affinity`."""
    user = Window.partitionBy("user")
    pairs, affinity = rows, F.lit(None).cast("double")
    if has_column(rows, "tag"):
        pairs = (
            rows.withColumn("uses", F.count("tag").over(Window.partitionBy("user", "tag")))
            .groupBy("user", "item")
            .agg(*_totals(), F.sum("uses").alias("uses"), F.count("tag").alias("tags"))
        )
        affinity = F.col("uses") / F.greatest(F.sum("tags").over(user), F.lit(1))
    newest = F.max("last").over(user)
    if half_life_days is None:
        half_life = F.greatest(newest - F.percentile("last", 0.5).over(user), F.lit(_DAY))
    else:
        half_life = F.lit(half_life_days * _DAY)
    level = F.log1p("strength")
    return pairs.select(
        "user",
        "item",
        _WANTED,
        *TIME_COLUMNS,
        (level / (1 + level)).alias("strength"),
        F.pow(2.0, (F.col("last") - newest) / half_life).alias("recency"),
        affinity.alias("tag_affinity"),
    )


def _totals() -> list[Column]:
    totals = {"first": F.min, "last": F.max, "strength": F.sum, "amount": F.sum, _WANTED: F.min}
    return [total(name).alias(name) for name, total in totals.items()]


def _one_row_per_tag(rows: DataFrame, tags: Column) -> DataFrame:
    """Strength and amount stay on the first of the rows, so that they are summed once."""
    kept = ["user", "item", *TIME_COLUMNS, "strength", _WANTED]
    exploded = rows.select(*kept, F.posexplode_outer(tags).alias("at", "tag"))
    first = F.coalesce("at", F.lit(0)) == 0
    once = {name: F.when(first, F.col(name)) for name in ("strength", "amount")}
    return exploded.withColumns(once).drop("at")


def _hashed(tag: Column) -> Column:
    return F.when(tag.isNotNull(), F.xxhash64(tag))


def _mean(weights: dict[str, float]) -> Column:
    """The weighted mean of the columns that are not null."""
    total, divisor = F.lit(0.0), F.lit(0.0)
    for name, weight in weights.items():
        total += F.coalesce(F.col(name) * float(weight), F.lit(0.0))
        divisor += F.when(F.col(name).isNotNull(), float(weight)).otherwise(0.0)
    return F.when(divisor > 0, total / divisor).otherwise(1.0)
