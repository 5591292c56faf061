"""The trust graph: one positive edge for each pair, and how it meets the users."""

from contextlib import ExitStack

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.distributed.platform import cached
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.names import listed


def merge_edges(
    edges: DataFrame, mutual: bool, cleanup: ExitStack
) -> tuple[DataFrame, dict[str, int]]:
    """`truster, trustee, weight`, and the counts `edges`, `repeated_edges` and `not_positive`."""
    merged = cleanup.enter_context(cached(_merged(edges, mutual)))
    counts = merged.agg(
        F.count("weight").alias("edges"),
        *(F.sum(name).alias(name) for name in ("repeated_edges", "not_positive")),
    )
    return _trusted(merged), counts.collect()[0].asDict()


def graph(edges: DataFrame, mutual: bool) -> DataFrame:
    """The frame of `merge_edges`, neither cached nor counted."""
    return _trusted(_merged(edges, mutual))


def _trusted(merged: DataFrame) -> DataFrame:
    return merged.where(F.col("weight").isNotNull()).select("truster", "trustee", "weight")


def _merged(edges: DataFrame, mutual: bool) -> DataFrame:
    weight = F.coalesce("weight", F.lit(1.0)) if "weight" in edges.columns else F.lit(1.0)
    rows = edges.select("truster", "trustee", weight.alias("weight"), F.lit(True).alias("given"))
    if mutual:
        rows = rows.union(rows.select("trustee", "truster", "weight", F.lit(False)))
    given, positive = F.col("given"), F.col("weight") > 0
    own, mirrored = (F.avg(F.when(side & positive, F.col("weight"))) for side in (given, ~given))
    return rows.groupBy("truster", "trustee").agg(
        # What users said themselves outranks what is implied, so mirroring never undoes distrust.
        F.when(F.max(given), own).otherwise(mirrored).alias("weight"),
        F.greatest(F.count_if(given & positive) - 1, F.lit(0)).alias("repeated_edges"),
        F.count_if(given & ~positive).alias("not_positive"),
    )


def coverage(edges: DataFrame, users: DataFrame) -> dict[str, int]:
    """How many users are in the graph, trust someone, or are known from the graph alone."""
    active, truster, trustee = 1, 2, 4
    roles = (
        users.select("user", F.lit(active).alias("role"))
        .union(edges.select("truster", F.lit(truster)))
        .union(edges.select("trustee", F.lit(trustee)))
        .groupBy("user")
        .agg(F.bit_or("role").alias("roles"))
    )
    tally = dict(map(tuple, roles.groupBy("roles").count().collect()))
    counts = {
        "covered_users": sum(n for has, n in tally.items() if has & active and has != active),
        "trusting_users": sum(n for has, n in tally.items() if has & active and has & truster),
        "unknown_users": sum(n for has, n in tally.items() if not has & active),
    }
    if not counts["covered_users"]:
        raise InputError(
            "No id in [trust] is a user of the ratings or events.\n"
            f"  ids in [trust]: {_sample(edges, 'truster')}\n"
            f"  ids of users:   {_sample(users, 'user')}"
        )
    return counts


def _sample(frame: DataFrame, column: str) -> str:
    return listed([row[0] for row in frame.select(column).distinct().orderBy(column).head(5)])
