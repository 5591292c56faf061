"""Ratings and trust, checked, counted and packed once for any number of fits."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, FloatType, LongType, StructField, StructType

from trustrec_spark.engine import census, packing, placement, transport
from trustrec_spark.engine.block import Block
from trustrec_spark.engine.blocks import Blocks
from trustrec_spark.engine.ids import bytes_of, inner_type
from trustrec_spark.engine.transport import array_of
from trustrec_spark.errors import InputError
from trustrec_spark.kernels.inference import LARGEST, ValueRule
from trustrec_spark.kernels.profile import Profile

MOST_ITEMS = 20_000_000
_MOST_STRAYS = 0.05  # share of the rows; more, and the scale is in doubt


@dataclass(frozen=True)
class PackedRatings:
    blocks: Blocks
    user_type: DataType
    item_type: DataType
    item_ids: pa.Array  # ascending, so that an item's position also breaks ties
    trustee_ids: pa.Array  # those who get a row of w
    profile: Profile
    interactions_only: bool
    rule: ValueRule  # completed
    set_aside: dict[str, int]  # rows, by reason

    @property
    def spark(self) -> SparkSession:
        return self.blocks.spark

    @property
    def bounds(self) -> tuple[float, float]:
        """Of predictions. Without ratings, they are preferences from 0 to 1."""
        scale = self.profile.scale
        return (0.0, 1.0) if self.interactions_only else (scale.low, scale.high)

    def with_repeats(self, repeats: int) -> "PackedRatings":
        return replace(self, profile=replace(self.profile, repeats=repeats))

    def without_trust(self) -> "PackedRatings":
        """The same ratings and users, with no edges."""
        profile = replace(self.profile, edges=0, mean_trust=1.0)
        return replace(
            self,
            blocks=self.blocks.without_trust(),
            trustee_ids=self.trustee_ids[:0],
            profile=profile,
        )

    def schema(self, **columns: DataType | str) -> StructType:
        """A schema in which "user" and "item" stand for the inner types of the ids."""
        ids = {"user": inner_type(self.user_type), "item": inner_type(self.item_type)}
        return StructType(
            [
                StructField(name, ids[kind] if isinstance(kind, str) else kind)
                for name, kind in columns.items()
            ]
        )

    def ratings(self) -> DataFrame:
        """user, item, rating: one row for each pair."""
        schema = self.schema(user="user", item="item", rating=FloatType())
        frame = self.blocks.map(
            lambda block, _, ids: [packing.ratings_of(block, ids)], self.item_ids, schema
        )
        return self.with_outer_ids(frame, users=["user"], items=["item"])

    def edges(self) -> DataFrame:
        """truster, trustee, weight: one row for each edge."""
        schema = self.schema(truster="user", trustee="user", weight=FloatType())
        frame = self.blocks.map(lambda block, *_: [packing.edges_of(block)], None, schema)
        return self.with_outer_ids(frame, users=["truster", "trustee"])

    @property
    def userCounts(self) -> DataFrame:
        """user, count: how many items each user with ratings has."""

        def counts(block: Block, *_: object) -> Iterator[pa.RecordBatch]:
            yield pa.RecordBatch.from_arrays(
                [block.user_ids, pa.array(block.history.lengths)], ["user", "count"]
            )

        frame = self.blocks.map(counts, None, self.schema(user="user", count=LongType()))
        return self.with_outer_ids(frame.where(F.col("count") > 0), users=["user"])

    def with_outer_ids(
        self, frame: DataFrame, users: list[str] | None = None, items: list[str] | None = None
    ) -> DataFrame:
        types = dict.fromkeys(users or [], self.user_type) | dict.fromkeys(
            items or [], self.item_type
        )
        return frame.withColumns({name: F.col(name).cast(kind) for name, kind in types.items()})


class Source(NamedTuple):
    """Frames with the inner names and id types."""

    ratings: DataFrame  # user, item, rating
    trust: DataFrame | None  # truster, trustee, weight
    user_type: DataType
    item_type: DataType
    interactions_only: bool
    rule: ValueRule = ValueRule()
    exact_bounds: tuple[float, ...] = ()  # of ratings that have been through float32


@contextmanager
def packed(source: Source, blocks: int | None = None) -> Iterator[PackedRatings]:
    """The result stays valid after the block, though it may then be slower to use."""
    # Packing sees every value anyway, so only data that has strays pays for a second pass.
    with _packed(source, blocks) as data:
        extremes = np.array([data.profile.scale.low, data.profile.scale.high])
        if not data.rule.is_stray(extremes).any():
            yield data
            return
    with _packed(source._replace(rule=data.rule), blocks) as data:
        yield data


def real_ratings(ratings: DataFrame, rule: ValueRule) -> DataFrame:
    """Without the strays, and the values that mean "unrated"."""
    value = F.col("rating")
    return ratings.where(~rule.is_stray(value) & ~rule.is_unrated(value))


@contextmanager
def _packed(source: Source, blocks: int | None) -> Iterator[PackedRatings]:
    items = _count_items(source.ratings)
    ratings, set_aside = source.ratings, {}
    extremes = np.concatenate([np.asarray(items["low"]), np.asarray(items["high"])])
    if source.rule.unrated or source.rule.is_stray(extremes).any():
        set_aside = _count_set_aside(ratings, source.rule)
        ratings = real_ratings(ratings, source.rule)
        items = _count_items(ratings)
    graph = _sound_edges(source.trust)
    ratings = ratings.withColumn("rating", F.col("rating").cast("float"))
    counts = placement.Counts(
        pc.sum(items["rows"]).as_py(), len(items), graph.edges, graph.trustees
    )
    count, on_driver = placement.plan(ratings.sparkSession, counts, blocks)
    item_ids = transport.sorted_distinct(array_of(items, "item"))
    layout = packing.Layout(count, item_ids, array_of(items, "no_user")[:0])
    senders = [placement.Sender(ratings, packing.rating_letters, pc.sum(items["bytes"]).as_py())]
    if graph.rows is not None:
        senders.append(placement.Sender(graph.rows, packing.trust_letters, graph.size))
    exact = {float(np.float32(bound)): bound for bound in source.exact_bounds}
    low, high = pc.min(items["low"]).as_py(), pc.max(items["high"]).as_py()

    with (
        nullcontext(placement.on_driver(senders, layout))
        if on_driver
        else placement.on_executors(senders, layout)
    ) as placed:
        bounds = exact.get(low, low), exact.get(high, high)
        found = census.take(placed, len(item_ids), bounds, source.rule)
        scale = found.profile.scale if graph.edges else None
        yield PackedRatings(
            replace(placed, checksums=found.checksums, scale=scale),
            source.user_type,
            source.item_type,
            item_ids,
            found.trustee_ids,
            found.profile,
            source.interactions_only,
            found.rule,
            set_aside,
        )


def _count_set_aside(ratings: DataFrame, rule: ValueRule) -> dict[str, int]:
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


def _count_items(ratings: DataFrame) -> pa.Table:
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


class _Graph(NamedTuple):
    rows: DataFrame | None = None
    edges: int = 0
    trustees: int = 0  # about
    size: int = 0  # in bytes


def _sound_edges(trust: DataFrame | None) -> _Graph:
    """Without self-loops and weights of zero or less."""
    if trust is None:
        return _Graph()
    sound = (F.col("weight") > 0) & (F.col("truster") != F.col("trustee"))
    known = F.col("truster").isNotNull() & F.col("trustee").isNotNull() & (F.abs("weight") < 1e15)
    rows, complete, edges, trustees, size = trust.agg(
        F.count("*"),
        F.count(F.when(known, 1)),
        F.count(F.when(sound, 1)),
        F.approx_count_distinct("trustee", 0.2),
        F.sum(bytes_of(trust, "truster") + bytes_of(trust, "trustee") + 8),
    ).collect()[0]
    if complete < rows:
        raise InputError(
            f"{rows - complete:,} of the {rows:,} trust edges lack an id or a finite weight. "
            "Filter them out."
        )
    return _Graph(trust.where(sound), edges, trustees, size) if edges else _Graph()
