"""Ratings and trust, checked, counted and packed once for any number of fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, FloatType, LongType, StructField, StructType

from trustrec_spark.engine import census, packing, transport
from trustrec_spark.engine.block import Block
from trustrec_spark.engine.blocks import Blocks
from trustrec_spark.engine.ids import inner_type
from trustrec_spark.engine.platform import Shared, cached, is_connect, pinned, task_slots
from trustrec_spark.engine.transport import HEAD, LETTERS, Letter, array_of
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.kernels.profile import Profile

# Sizes are in ratings. An edge counts as several, since it brings the trustee's items along.
_EDGE_SIZE = 3
IN_PLACE_SIZE = 1_000_000  # 8 MB. A round on it takes less than Spark needs to start a job
_SMALLEST_BLOCK = 250_000
_USUAL_BLOCK = 5_000_000
_LARGEST_BLOCK = 100_000_000  # a Spark row holds 2 GB
MOST_ITEMS = 20_000_000


@dataclass(frozen=True)
class PackedRatings:
    blocks: Blocks
    user_type: DataType
    item_type: DataType
    item_ids: pa.Array  # ascending, so that an item's position also breaks ties
    trustee_ids: pa.Array  # those who get a row of w
    profile: Profile
    interactions_only: bool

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
    exact_bounds: tuple[float, ...] = ()  # of ratings that have been through float32


@contextmanager
def packed(source: Source, blocks: int | None = None) -> Iterator[PackedRatings]:
    """The result stays valid after the block; on Connect, Spark then packs again for each use."""
    spark = source.ratings.sparkSession
    items = _count_items(source.ratings)
    trust, edges = _sound_edges(source.trust)
    size = pc.sum(items["rows"]).as_py() + _EDGE_SIZE * edges
    in_place = size <= IN_PLACE_SIZE and blocks in (None, 1)
    count = 1 if in_place else _block_count(spark, size, blocks)
    item_ids = transport.sorted_distinct(array_of(items, "item"))
    layout = packing.Layout(count, item_ids, array_of(items, "no_user")[:0])
    senders: list[tuple[DataFrame, Callable[..., Iterator[Letter]]]] = [
        (source.ratings.withColumn("rating", F.col("rating").cast("float")), packing.rating_letters)
    ]
    if trust is not None:
        senders.append((trust, packing.trust_letters))

    def finish(blocks: Blocks) -> PackedRatings:
        exact = {float(np.float32(bound)): bound for bound in source.exact_bounds}
        low, high = pc.min(items["low"]).as_py(), pc.max(items["high"]).as_py()
        bounds = exact.get(low, low), exact.get(high, high)
        found = census.take(blocks, len(item_ids), bounds)
        blocks = replace(
            blocks, checksums=found.checksums, scale=found.profile.scale if edges else None
        )
        return PackedRatings(
            blocks,
            source.user_type,
            source.item_type,
            item_ids,
            found.trustee_ids,
            found.profile,
            source.interactions_only,
        )

    if in_place:
        tables = ((transport.collect_table(rows), send) for rows, send in senders)
        mail = (letter for table, send in tables if table for letter in send(table, 1))
        yield finish(Blocks(spark, 1, local=packing.build_block(mail, layout)))
        return
    letters = (transport.posted(rows, partial(send, blocks=count)) for rows, send in senders)
    frame = _block_frame(reduce(lambda one, other: one.union(other), letters), layout)
    if not is_connect(spark):
        yield finish(Blocks(spark, count, [pinned(transport.delivered(frame, count))]))
        return
    with cached(frame) as at_hand:
        held = [at_hand, frame]
        try:
            yield finish(Blocks(spark, count, held))
        finally:
            held.pop(0)


def _block_frame(letters: DataFrame, layout: packing.Layout) -> DataFrame:
    spark = letters.sparkSession
    # Even a block without users exists: it answers for the unknown users who belong there.
    heads = transport.heads(spark, layout.blocks, 1)

    def build(mail: Iterator[Letter], layout: packing.Layout) -> Iterator[pa.RecordBatch]:
        number = next(mail).block
        yield transport.batch_of([Letter(number, HEAD, packing.build_block(mail, layout))])

    mail = transport.in_order(transport.delivered(heads.unionByName(letters), layout.blocks))
    return transport.map_mail(mail, Shared(spark, layout), build, LETTERS)


def _block_count(spark: SparkSession, size: int, wanted: int | None) -> int:
    """Whole waves of tasks, as few as memory allows: each block returns item rows every round."""
    if wanted is None:
        slots = task_slots(spark)
        waves = -(-size // (slots * _USUAL_BLOCK))
        return max(2, min(slots * waves, size // _SMALLEST_BLOCK))
    if size > wanted * _LARGEST_BLOCK:
        raise ConfigError(
            f"numUserBlocks={wanted} would put more than {_LARGEST_BLOCK:,} ratings in a block. "
            "Leave it unset."
        )
    return wanted


def _count_items(ratings: DataFrame) -> pa.Table:
    """One pass finds the catalogue, the size, the scale and any bad rows."""
    per_item = ratings.groupBy("item").agg(
        F.count("*").alias("rows"),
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
    if len(odd := np.flatnonzero(~(np.abs(extremes) < 1e15))):
        item = items["item"][odd[0] % len(items)].as_py()
        raise InputError(
            f"Item {item!r} has the rating {extremes[odd[0]]}. "
            "Ratings must be finite, and within ±1e15."
        )
    return items


def _sound_edges(trust: DataFrame | None) -> tuple[DataFrame | None, int]:
    """Without self-loops and weights of zero or less."""
    if trust is None:
        return None, 0
    sound = (F.col("weight") > 0) & (F.col("truster") != F.col("trustee"))
    known = F.col("truster").isNotNull() & F.col("trustee").isNotNull() & (F.abs("weight") < 1e15)
    rows, complete, edges = trust.agg(
        F.count("*"), F.count(F.when(known, 1)), F.count(F.when(sound, 1))
    ).collect()[0]
    if complete < rows:
        raise InputError(
            f"{rows - complete:,} of the {rows:,} trust edges lack an id or a finite weight. "
            "Filter them out."
        )
    return (trust.where(sound) if edges else None), edges
