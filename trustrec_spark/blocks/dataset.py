"""Ratings and trust, checked, counted and packed once for any number of fits."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import (
    DataType,
    DoubleType,
    FloatType,
    IntegerType,
    LongType,
    StructField,
    StructType,
)

from trustrec_spark.blocks import packing, placement
from trustrec_spark.blocks.activity import Activity, activity_of
from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.collection import Blocks, View
from trustrec_spark.blocks.counting import counted
from trustrec_spark.blocks.id_types import inner_type
from trustrec_spark.blocks.validity import count_items, count_set_aside, real_ratings, usable_edges
from trustrec_spark.data.catalog import Catalog
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.distributed import transport
from trustrec_spark.numerics.ids import array_of, places_of


@dataclass(frozen=True)
class PackedRatings:
    blocks: Blocks
    user_type: DataType
    item_type: DataType
    catalog: Catalog
    trustee_ids: pa.Array  # those who get a row of w
    statistics: Statistics
    interactions_only: bool
    rule: ValueRule  # with the kind and the range of real values inferred
    set_aside: dict[str, int]  # rows, by reason
    items_schema: StructType | None = None  # of `catalog.features`, where items were given

    @property
    def spark(self) -> SparkSession:
        return self.blocks.spark

    @property
    def bounds(self) -> tuple[float, float]:
        """Of predictions. Without ratings, they are preferences from 0 to 1."""
        scale = self.statistics.scale
        return (0.0, 1.0) if self.interactions_only else (scale.low, scale.high)

    @cached_property
    def activity(self) -> Activity:
        """Counted on first use."""
        return activity_of(self.blocks, len(self.catalog), self.statistics.clock)

    def recounted(self) -> "PackedRatings":
        """With the votes and means that are left after a view has hidden rows."""
        votes, positives = (counts.astype(np.int64) for counts in self.activity[:2])
        degree = self.statistics.user_degree * votes.sum() / self.statistics.ratings
        means = self.statistics.scale.mean + self.activity.surplus / np.maximum(votes, 1)
        counts = replace(
            self.statistics, votes=votes, positives=positives, item_means=means, user_degree=degree
        )
        data = replace(self, statistics=counts)
        vars(data)["activity"] = self.activity  # saves counting it again
        return data

    def viewed(self, view: View) -> "PackedRatings":
        """With each block changed by `view`. The statistics stay those of the rows as packed."""
        return replace(self, blocks=self.blocks.viewed(view))

    def without_trust(self) -> "PackedRatings":
        """The same ratings and users, with no edges."""
        statistics = replace(self.statistics, edges=0, mean_trust=1.0)
        return replace(
            self,
            blocks=self.blocks.without_trust(),
            trustee_ids=self.trustee_ids[:0],
            statistics=statistics,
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
        """user, item, rating, time, count: one row for each pair and time."""
        schema = self.schema(
            user="user", item="item", rating=FloatType(), time=DoubleType(), count=IntegerType()
        )
        frame = self.blocks.map(
            lambda block, _, ids: [packing.ratings_of(block, ids)], self.catalog.ids, schema
        )
        return self.with_outer_ids(frame, users=["user"], items=["item"])

    def items(self) -> DataFrame | None:
        """The catalogue with its features, if it was given apart from the ratings."""
        if self.items_schema is None:
            return None
        frame = transport.frame_from(self.spark, self.catalog.features, self.items_schema)
        return self.with_outer_ids(frame, items=["item"])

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


class TrainingRows(NamedTuple):
    """Frames with the inner names and id types."""

    ratings: DataFrame  # user, item, rating[, time in epoch seconds][, count]
    trust: DataFrame | None  # truster, trustee, weight
    items: DataFrame | None  # item, and any features
    user_type: DataType
    item_type: DataType
    interactions_only: bool
    rule: ValueRule
    keep_times: bool = False  # otherwise times, which cost 8 bytes a row, serve only for repeats
    exact_bounds: tuple[float, ...] = ()  # of ratings that have been through float32


@contextmanager
def packed(rows: TrainingRows, blocks: int | None = None) -> Iterator[PackedRatings]:
    """The result stays valid after the `with`, though it may then be slower to use.

    Packing finds strays and repeated pairs at no cost, so only data that has some is packed again:
    without the strays, and with the times that tell which rating of a pair is the latest.
    """
    with _packed(rows, blocks) as data:
        scale = data.statistics.scale
        has_strays = data.rule.is_stray(np.array([scale.low, scale.high])).any()
        is_timed = "time" in rows.ratings.columns and not rows.interactions_only
        needs_times = bool(data.statistics.repeats and is_timed and not rows.keep_times)
        if not (has_strays or needs_times):
            yield data
            return
    again = rows._replace(rule=data.rule, keep_times=rows.keep_times or needs_times)
    with _packed(again, blocks) as data:
        yield data


@contextmanager
def _packed(rows: TrainingRows, blocks: int | None) -> Iterator[PackedRatings]:
    ratings, set_aside = rows.ratings if rows.keep_times else rows.ratings.drop("time"), {}
    rated = count_items(ratings)
    extremes = np.concatenate([np.asarray(rated["low"]), np.asarray(rated["high"])])
    if rows.rule.unrated or rows.rule.is_stray(extremes).any():
        set_aside, ratings = count_set_aside(ratings, rows.rule), real_ratings(ratings, rows.rule)
        rated = count_items(ratings)
    listed = None if rows.items is None else transport.collect_table(rows.items)
    catalog, graph = Catalog.of(array_of(rated, "item"), listed), usable_edges(rows.trust)

    total = pc.sum(rated["rows"]).as_py()
    counts = placement.Counts(total, len(catalog), graph.edges, graph.trustees)
    count, on_driver = placement.plan(ratings.sparkSession, counts, blocks)
    spec = packing.BlockSpec(count, catalog.ids, array_of(rated, "no_user")[:0])
    ratings = ratings.withColumn("rating", F.col("rating").cast("float"))
    size = pc.sum(rated["bytes"]).as_py() + 8 * total * (len(ratings.columns) - 3)
    sources = [placement.RowSource(ratings, packing.rating_records, size)]
    if graph.rows is not None:
        sources.append(placement.RowSource(graph.rows, packing.trust_records, graph.size))
    exact = {float(np.float32(bound)): bound for bound in rows.exact_bounds}
    low, high = pc.min(rated["low"]).as_py(), pc.max(rated["high"]).as_py()

    with (
        nullcontext(placement.on_driver(sources, spec))
        if on_driver
        else placement.on_executors(sources, spec)
    ) as placed:
        has_ratings = places_of(catalog.ids, array_of(rated, "item")) >= 0
        found = counted(
            placed, total, has_ratings, (exact.get(low, low), exact.get(high, high)), rows.rule
        )
        yield PackedRatings(
            blocks=replace(
                placed,
                checksums=found.checksums,
                scale=found.statistics.scale,
                has_trust=bool(graph.edges),
            ),
            user_type=rows.user_type,
            item_type=rows.item_type,
            catalog=catalog,
            trustee_ids=found.trustee_ids,
            statistics=found.statistics,
            interactions_only=rows.interactions_only,
            rule=found.rule,
            set_aside=set_aside,
            items_schema=None if listed is None or rows.items is None else rows.items.schema,
        )
