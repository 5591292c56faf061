"""Counting the caller's rows before they are packed, and refusing those that cannot be used."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.id_types import bytes_of
from trustrec_spark.data.inference import LARGEST, ValueRule
from trustrec_spark.distributed import transport
from trustrec_spark.errors import InputError

MOST_ITEMS = 20_000_000
_MOST_TIMES_USUAL, _USUAL_QUANTILE = 100, 0.9  # the cap on a trust weight
_MOST_STRAYS = 0.05  # share of the rows; with more, the inferred scale may well be wrong


def real_ratings(ratings: DataFrame, rule: ValueRule) -> DataFrame:
    """Without the values that are off the scale (strays), and those that mean "unrated"."""
    value = F.col("rating")
    return ratings.where(~rule.is_stray(value) & ~rule.is_unrated(value))


def count_set_aside(ratings: DataFrame, rule: ValueRule) -> dict[str, int]:
    value = F.col("rating")
    rows, unrated, strays, example = ratings.agg(
        F.count("*"),
        F.count_if(rule.is_unrated(value)),
        F.count_if(rule.is_stray(value)),
        F.max(F.when(rule.is_stray(value), value)),
    ).collect()[0]
    if strays > max(_MOST_STRAYS * rows, 1):
        raise InputError(
            f"{strays:,} of the {rows:,} ratings, such as {example:g}, are off the scale of the "
            "others. If they mean 'not rated', list them in `unrated`; if they are real, give "
            "`ratingScale`."
        )
    if rows == unrated + strays:
        raise InputError("All the ratings are `unrated`, or outside `ratingScale`.")
    return {reason: n for reason, n in (("unrated", unrated), ("stray_rating", strays)) if n}


def count_items(ratings: DataFrame) -> pa.Table:
    """One pass finds the catalogue, the size, the scale and any bad rows."""
    per_item = ratings.groupBy("item").agg(
        F.count("*").alias("rows"),
        F.sum(bytes_of(ratings, "user") + bytes_of(ratings, "item") + 4).alias("bytes"),
        F.count("user").alias("users"),
        F.count("rating").alias("ratings"),
        F.min("rating").alias("low"),
        F.max("rating").alias("high"),  # NaN counts as the largest
    )
    per_item = per_item.withColumn("no_user", F.lit(None).cast(ratings.schema["user"].dataType))
    items = transport.collect_table(per_item.limit(MOST_ITEMS + 1))
    if items is None:
        raise InputError("The ratings have no rows.")
    if len(items) > MOST_ITEMS:
        raise InputError(f"The ratings name more than {MOST_ITEMS:,} items. Drop the rarest ones.")
    rows = np.asarray(items["rows"])
    faults = {
        "no user": (rows - np.asarray(items["users"])).sum(),
        "no item": rows[np.asarray(items["item"].is_null())].sum(),
        "no rating": (rows - np.asarray(items["ratings"])).sum(),
    }
    for fault, count in faults.items():
        if count:
            raise InputError(
                f"{count:,} of the {rows.sum():,} ratings have {fault}. Filter them out."
            )
    extremes = np.concatenate([np.asarray(items["low"]), np.asarray(items["high"])])
    if len(odd := np.flatnonzero(~(np.abs(extremes) < LARGEST))):
        item = items["item"][odd[0] % len(items)].as_py()
        raise InputError(
            f"Item {item!r} has the rating {extremes[odd[0]]}. "
            "Ratings must be finite, and within ±1e15."
        )
    return items


class Graph(NamedTuple):
    rows: DataFrame | None = None
    edges: int = 0
    trustees: int = 0  # an estimate
    size: int = 0  # in bytes


def usable_edges(trust: DataFrame | None) -> Graph:
    """Without self-loops and weights of zero or less, and with huge weights capped."""
    if trust is None:
        return Graph()
    sound = (F.col("weight") > 0) & (F.col("truster") != F.col("trustee"))
    known = F.col("truster").isNotNull() & F.col("trustee").isNotNull() & (F.abs("weight") < 1e15)
    rows, complete, edges, trustees, size, spread = trust.agg(
        F.count("*"),
        F.count(F.when(known, 1)),
        F.count(F.when(sound, 1)),
        F.approx_count_distinct("trustee", 0.2),
        F.sum(bytes_of(trust, "truster") + bytes_of(trust, "trustee") + 8),
        F.max("weight") / F.min(F.when(sound, F.col("weight"))),
    ).collect()[0]
    if complete < rows:
        raise InputError(
            f"{rows - complete:,} of the {rows:,} trust edges lack an id or a finite weight. "
            "Filter them out."
        )
    if not edges:
        return Graph()
    trust = trust.where(sound)
    if spread > _MOST_TIMES_USUAL:  # weights are divided by their mean, which one must not decide
        usual = trust.agg(F.percentile("weight", _USUAL_QUANTILE)).collect()[0][0]
        trust = trust.withColumn("weight", F.least("weight", F.lit(_MOST_TIMES_USUAL * usual)))
    return Graph(trust, edges, trustees, size)
