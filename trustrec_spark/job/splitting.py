"""Choosing a hold-out that can tell a good model from a bad one."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.distributed.platform import cached
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation.splits import Split, TimeSplit, hash_split, time_split

_FEWEST_KNOWN = 20  # held-out users with training rows; newcomers only measure the fallback
_FEW_USERS = 100  # with fewer, no split would have many such users
_CHECKED_ROWS = 300_000  # a split is checked on a sample of the users, who have about this many
_HEAVY_USERS = 0.95  # the quantile of pairs per user beyond which a user gains no say in the cut


def choose_split(rows: DataFrame, count: int, method: str, fraction: float, seed: int) -> Split:
    """By time or by hash, as `method` ("auto", "time" or "random") and the data allow.

    `rows` has user, item and maybe timestamp, and about `count` rows.
    """
    if method != "random" and "timestamp" in rows.columns:
        split = time_split(rows, fraction)
        if split and _tests_known_users(rows, count, split):
            return split
        with cached(_typical_pairs(rows)) as pairs:
            other = time_split(pairs, fraction)
        if other and (method == "time" or _tests_known_users(rows, count, other)):
            return other
        if split and method == "time":
            return split
    if method == "time":
        raise InputError(
            "Cannot split by time: ratings and events need timestamps, and enough different "
            f'ones to hold out the latest {fraction:.0%}. Use "auto" in place of "time".'
        )
    return hash_split(fraction, seed)


def _tests_known_users(rows: DataFrame, count: int, split: TimeSplit) -> bool:
    sampled = rows.where(F.pmod(F.xxhash64("user"), F.lit(count // _CHECKED_ROWS + 1)) == 0)
    pairs = sampled.repartition("user").groupBy("user", "item")
    users = pairs.agg(F.min(split.held_out()).alias("new")).groupBy("user")
    everyone, tested, known = (
        users.agg(F.max("new").alias("tested"), (~F.min("new")).alias("known"))
        .selectExpr("count(*)", "count_if(tested)", "count_if(tested AND known)")
        .collect()[0]
    )
    return known >= _FEWEST_KNOWN if everyone >= _FEW_USERS else tested > min(1, everyone - 1)


def _typical_pairs(rows: DataFrame) -> DataFrame:
    """The first time of each pair, thinned for heavy users, so that no bot decides the cut."""
    pairs = rows.groupBy("user", "item").agg(F.min("timestamp").alias("timestamp"))
    sizes = pairs.groupBy("user").count()
    most = sizes.agg(F.percentile("count", _HEAVY_USERS).alias("most"))
    place = F.row_number().over(Window.partitionBy("user").orderBy(F.xxhash64("item")))
    numbered = pairs.withColumn("place", place).crossJoin(F.broadcast(most))
    return numbered.where("place <= ceil(most)").select("timestamp")
