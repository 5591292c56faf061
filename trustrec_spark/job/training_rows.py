"""What the job hands to a model: all that the library would get from the same events, and more."""

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.models.sources import COUNT_COLUMN
from trustrec_spark.preferences.values import seconds, tag_list

PAIR = ["user", "item"]
_MOST_TAGS = 20  # of those that users gave an item, the most frequent
_LARGEST_COUNT = 1e6


class TrainingData(NamedTuple):
    rows: DataFrame  # user, item, rating, and maybe a timestamp and a count
    items: DataFrame | None


def with_event_times(pairs: DataFrame, events: DataFrame) -> DataFrame:
    """A row for each time of each pair, so that the model sees trends and repeats.

    `pairs` has user, item, rating, and `first`, `last` and `amount` as `pseudo_ratings` gives them.
    """
    count = F.ceil(F.least("amount", F.lit(_LARGEST_COUNT))).cast("int").alias(COUNT_COLUMN)
    if "timestamp" not in events.columns:
        return pairs.select(*PAIR, "rating", count)
    latest = pairs.select(*PAIR, "rating", F.col("last").alias("timestamp"), count)
    repeated = pairs.where("first < last")
    if repeated.isEmpty():
        return latest
    earlier = events.select(*PAIR, seconds(events).alias("timestamp")).join(repeated, PAIR)
    earlier = earlier.where("timestamp < last")
    return latest.union(earlier.select(*PAIR, "rating", "timestamp", F.lit(0)))


def with_ratings(event_rows: DataFrame, ratings: DataFrame) -> DataFrame:
    """The rows of `with_event_times`, and one for each rating. Either may lack times."""
    time = [seconds(ratings).alias("timestamp")] if "timestamp" in ratings.columns else []
    rated = ratings.select(*PAIR, "rating", *time, F.lit(1).alias(COUNT_COLUMN))
    return rated.unionByName(event_rows, allowMissingColumns=True)


def with_event_tags(items: DataFrame | None, events: DataFrame | None) -> DataFrame | None:
    """The catalogue, with the tags that users gave each item added to its own."""
    if events is None or (tags := tag_list(events)) is None:
        return items
    uses = events.select("item", F.explode(tags).alias("tag")).groupBy("item", "tag").count()
    by_use = F.array_sort(F.collect_list(F.struct((-F.col("count")).alias("order"), "tag")))
    given = uses.groupBy("item").agg(F.slice(by_use["tag"], 1, _MOST_TAGS).alias("given"))
    if items is None:
        return given.withColumnRenamed("given", "tags")
    lists = [F.col(name) for name in ("tags", "given") if name in (*items.columns, "given")]
    merged = F.array_distinct(F.flatten(F.array_compact(F.array(*lists))))
    return items.join(given, "item", "full").withColumn("tags", merged).drop("given")
