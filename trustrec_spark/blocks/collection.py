"""All the blocks of a data set, and the ways to run code on them."""

import pickle
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.trustee_items import (
    Delivery,
    TrusteeItems,
    items_for_followers,
    trustee_item_records,
    with_trustee_items,
)
from trustrec_spark.data.scale import Scale
from trustrec_spark.distributed import aggregation, transport
from trustrec_spark.distributed.aggregation import Key, Summed
from trustrec_spark.distributed.platform import Shared, pinned
from trustrec_spark.distributed.transport import QUERIES, RECORDS, TRUSTEE_ITEMS, Record, batch_of
from trustrec_spark.errors import InputError
from trustrec_spark.numerics.partial_sums import Part

T = TypeVar("T")
R = TypeVar("R")
Work = Callable[[Block, T], tuple[dict[Key, Part], R]]  # returns partial sums and any other result
View = Callable[[Block], Block]
Send = Callable[[Block, T], Iterable[Any]]
Combine = Callable[[list[Any], T], R]

# Spark 3.5 hands Python 10,000 rows at once whatever their size, so records that may come in any
# number must be small.
_QUERY_ROWS = 4096
_FEW_QUERIES = 500_000


class FewQueries(NamedTuple):
    """Queries few enough to be broadcast, which saves the shuffle that takes them to the blocks."""

    rows: pa.Table | None
    skip_other_blocks: bool  # whether blocks without a query need not run

    @classmethod
    def if_few(cls, queries: DataFrame, skip_other_blocks: bool) -> "FewQueries | DataFrame":
        rows = transport.collect_table(queries.limit(_FEW_QUERIES + 1))
        return queries if rows and len(rows) > _FEW_QUERIES else cls(rows, skip_other_blocks)


@dataclass(frozen=True)
class _PortableView:
    """Broadcasts use plain pickle, which cannot send a lambda or a function of a notebook."""

    view: View

    def __call__(self, block: Block) -> Block:
        return self.view(block)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self.view),)


class _Loader(NamedTuple):
    """Turns a stored block into the one that code sees. It is sent to the tasks."""

    scale: Scale | None
    views: tuple[View, ...]
    delivery: Delivery
    checksums: tuple[int, ...] = ()
    # Where the driver keeps the blocks, they and their trustees' items come along with the loader.
    pickled: tuple[bytes, ...] = ()  # so that a task unpacks only its own
    trustee_items: tuple[TrusteeItems, ...] = ()

    def prepared(self, block: Block, parts: Sequence[TrusteeItems] = ()) -> Block:
        block = replace(block, history=replace(block.history, scale=self.scale))
        block = with_trustee_items(block, [*self.trustee_items, *parts], self.delivery)
        return reduce(lambda seen, view: view(seen), self.views, block)

    def load(self, records: Iterator[Record]) -> tuple[int, Block, Iterator[pa.Table]]:
        """The block's number, the block and its queries, from its records in order."""
        head, parts, queries = next(records), [], []
        for record in records:
            if record.kind != TRUSTEE_ITEMS:
                queries.append(record)
                break
            parts.append(record.content)
        block = pickle.loads(self.pickled[head.block]) if self.pickled else head.content
        if self.checksums and checksum_of(block) != self.checksums[head.block]:
            raise InputError(
                "The ratings have changed since this model was fitted, or the trust edges have, "
                "and Spark had to read them again. Fit again, or save the model right after "
                "fitting and use the loaded one."
            )
        tables = (record.content for record in chain(queries, records))
        return head.block, self.prepared(block, parts), tables


def checksum_of(block: Block) -> int:
    """Of all ids, values and edges. Every task checks it, so it is one quick pass with no copy."""
    trustees = pa.record_batch([block.trustee_ids], names=["id"]).serialize()
    checksum = block.repeats  # which also counts the rows of items that were not there at first
    history = *block.history.matrix, *block.history.arrays.values()
    parts: list[Any] = [block.keys, trustees, *history, *block.trust, *block.followers]
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


@dataclass(kw_only=True)
class Blocks(ABC):
    spark: SparkSession
    count: int
    scale: Scale | None = None
    has_trust: bool = False
    checksums: tuple[int, ...] = ()
    views: tuple[View, ...] = ()

    @abstractmethod
    def sum(
        self, work: Work[T, Key, R], value: T, size: int = 0, delivery: Delivery = Delivery.NONE
    ) -> Summed[Key, R]:
        """Calls `work(block, value)` on each block. Returns its tables added up, and its other
        results in the blocks' order. `size` is about the bytes of the sums."""

    @abstractmethod
    def exchange(
        self, send: Send[T], combine: Combine[T, R], value: T, shards: int, size: int
    ) -> list[R]:
        """`send(block, value)` yields a message for each shard in turn. Returns, for each shard,
        what `combine(messages, value)` makes of those that it got. `size` is about the
        bytes of all results."""

    @abstractmethod
    def _records(self, delivery: Delivery) -> tuple[DataFrame, _Loader]:
        """A frame with a partition for each block, and the loader that reads such a partition."""

    def collect(
        self, work: Callable[[Block, T], R], value: T, delivery: Delivery = Delivery.NONE
    ) -> list[R]:
        """What `work(block, value)` returns for each block, in the blocks' order."""
        no_sums: dict[str, Part] = {}
        return self.sum(lambda block, value: (no_sums, work(block, value)), value, 0, delivery)[1]

    def map(
        self,
        work: Callable[[Block, Iterator[pa.Table], T], Iterable[pa.RecordBatch]],
        value: T,
        schema: Any,
        queries: DataFrame | FewQueries | None = None,
        delivery: Delivery = Delivery.NONE,
    ) -> DataFrame:
        """A lazy frame of what `work` yields for each block and its rows of `queries`.

        Queries go to the block of their `user` column.
        """
        (records, loader), count = self._records(delivery), self.count
        few: dict[int, list[pa.Table]] = defaultdict(list)
        split = partial(transport.split_by_block, by="user", blocks=count, kind=QUERIES)
        if isinstance(queries, FewQueries):
            for record in split(queries.rows) if queries.rows else ():
                few[record.block].append(record.content)
            if queries.skip_other_blocks:
                records = records.where(F.col("block").isin(list(few)))
        elif queries is not None:
            asked = transport.as_records(queries, partial(split, rows=_QUERY_ROWS))
            records = transport.grouped_by_block(records.unionByName(asked), count)

        def each(
            records: Iterator[Record], given: tuple[T, dict[int, list[pa.Table]], _Loader]
        ) -> Iterable[pa.RecordBatch]:
            value, few, loader = given
            number, block, tables = loader.load(records)
            return work(block, transport.tables_of(chain(few[number], tables)), value)

        return transport.map_blocks(records, Shared(self.spark, (value, few, loader)), each, schema)

    def viewed(self, view: View) -> Self:
        """The same blocks, each changed by `view` whenever code runs on it."""
        return replace(self, views=(*self.views, _PortableView(view)))

    def without_trust(self) -> Self:
        return replace(self.viewed(Block.without_trust), has_trust=False)

    def _loader(self, delivery: Delivery) -> _Loader:
        return _Loader(self.scale, self.views, delivery if self.has_trust else Delivery.NONE)


@dataclass(kw_only=True)
class DriverBlocks(Blocks):
    """Blocks small enough to be summed on the driver, and to go to tasks with the item side."""

    blocks: list[Block]
    cores: int = 1
    _delivered: dict[Delivery, tuple[TrusteeItems, ...]] = field(default_factory=dict, init=False)

    def sum(
        self, work: Work[T, Key, R], value: T, size: int = 0, delivery: Delivery = Delivery.NONE
    ) -> Summed[Key, R]:
        loader = self._loader(delivery)
        tasks = [lambda block=block: work(loader.prepared(block), value) for block in self.blocks]
        return aggregation.on_driver(tasks, self.cores)

    def exchange(
        self, send: Send[T], combine: Combine[T, R], value: T, shards: int, size: int
    ) -> list[R]:
        senders = self.collect(lambda block, value: iter(send(block, value)), value)
        results: list[R] = []
        with ThreadPoolExecutor(self.cores) as pool:
            for start in range(0, shards, self.cores):  # so that few messages are held at once
                wave = range(start, min(start + self.cores, shards))
                messages = [list(pool.map(next, senders)) for _ in wave]
                results += pool.map(lambda each: combine(each, value), messages)
        return results

    def _records(self, delivery: Delivery) -> tuple[DataFrame, _Loader]:
        loader = self._loader(delivery)._replace(pickled=self._pickled)
        return transport.heads(self.spark, self.count, self.count), loader

    def _loader(self, delivery: Delivery) -> _Loader:
        loader = super()._loader(delivery)
        if loader.delivery is Delivery.NONE:
            return loader
        if delivery not in self._delivered:
            blocks = map(loader.prepared, self.blocks)
            self._delivered[delivery] = tuple(
                items_for_followers(each, delivery) for each in blocks
            )
        return loader._replace(trustee_items=self._delivered[delivery])

    @cached_property
    def _pickled(self) -> tuple[bytes, ...]:
        return tuple(pickle.dumps(block, pickle.HIGHEST_PROTOCOL) for block in self.blocks)


@dataclass(kw_only=True)
class ExecutorBlocks(Blocks):
    """Blocks that stay in Spark, each as one row of a frame."""

    frames: list[DataFrame]  # the first one is in use
    # A cache: the frame of blocks, and the same frame with the trustees' items added.
    _delivered: dict[Delivery, tuple[DataFrame, DataFrame]] = field(
        default_factory=dict, init=False
    )

    def sum(
        self, work: Work[T, Key, R], value: T, size: int = 0, delivery: Delivery = Delivery.NONE
    ) -> Summed[Key, R]:
        frame, loader = self._records(delivery)

        def task(records: Iterator[Record], value: T) -> tuple[int, dict[Key, Part], R]:
            number, block, _ = loader.load(records)
            return number, *work(block, value)

        return aggregation.on_executors(frame, self.count, task, value, size)

    def exchange(
        self, send: Send[T], combine: Combine[T, R], value: T, shards: int, size: int
    ) -> list[R]:
        frame, loader = self._records(Delivery.NONE)

        def task(records: Iterator[Record], value: T) -> tuple[int, Iterable[Any]]:
            number, block, _ = loader.load(records)
            return number, send(block, value)

        return aggregation.exchanged(frame, task, combine, value, shards, size)

    def _records(self, delivery: Delivery) -> tuple[DataFrame, _Loader]:
        frame, loader = self.frames[0], self._loader(delivery)._replace(checksums=self.checksums)
        if loader.delivery is Delivery.NONE:
            return frame, loader
        if delivery not in self._delivered or self._delivered[delivery][0] is not frame:
            sent = self.map(_send_trustee_items, delivery, RECORDS)
            together = pinned(transport.grouped_by_block(frame.unionByName(sent), self.count))
            self._delivered[delivery] = frame, together
        return self._delivered[delivery][1], loader


def _send_trustee_items(block: Block, _: object, delivery: Delivery) -> Iterator[pa.RecordBatch]:
    return (batch_of([record]) for record in trustee_item_records(block, delivery))
