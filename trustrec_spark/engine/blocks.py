"""All the blocks of a data set, and the ways to run code on them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.engine import transport
from trustrec_spark.engine.block import Block
from trustrec_spark.engine.packing import shelf_letters
from trustrec_spark.engine.platform import Shared, map_batches, pinned
from trustrec_spark.engine.transport import HEAD, LETTERS, QUERIES, SHELVES, Letter, batch_of
from trustrec_spark.errors import InputError
from trustrec_spark.kernels.profile import Scale
from trustrec_spark.kernels.totals import Part, add_up, merged

T = TypeVar("T")
R = TypeVar("R")
Key = TypeVar("Key", bound=Hashable)

_DRIVER_SUMS_BYTES = 160 << 20  # of all blocks' parts; beyond that Spark adds them up first
_SHARD_BYTES = 16 << 20
_ONE_RESULT_BYTES = 256 << 20  # well below the default of spark.driver.maxResultSize
# Spark 3.5 hands Python 10,000 rows at once whatever their size, so letters that may come in any
# number must be small.
_QUERY_ROWS = 4096
_FEW_QUERIES = 500_000


class AtHand(NamedTuple):
    """Queries few enough to go along with the tasks, which saves moving the blocks to meet them."""

    rows: pa.Table | None
    only_theirs: bool  # blocks without a query need not run

    @classmethod
    def if_few(cls, queries: DataFrame, only_theirs: bool) -> "AtHand | DataFrame":
        rows = transport.collect_table(queries.limit(_FEW_QUERIES + 1))
        return queries if rows and len(rows) > _FEW_QUERIES else cls(rows, only_theirs)


@dataclass
class Blocks:
    """Either frames hold the blocks as HEAD letters, or `local` is the only block."""

    spark: SparkSession
    count: int
    held: list[DataFrame] = field(default_factory=list)  # the first one is in use
    local: Block | None = None
    scale: Scale | None = None  # set where there is trust, to tell which items a user liked
    ignore_trust: bool = False
    checksums: tuple[int, ...] = ()
    _shelved: tuple[DataFrame, DataFrame] | None = field(default=None, init=False)

    def collect(self, work: Callable[[Block, T], R], value: T, shelves: bool = False) -> list[R]:
        """What `work` returns for each block, in the blocks' order."""
        return self.sum(lambda block, value: ({}, work(block, value)), value, shelves=shelves)[1]  # type: ignore[var-annotated]

    def sum(
        self,
        work: Callable[[Block, T], tuple[dict[Key, Part], R]],
        value: T,
        size: int = 0,
        shelves: bool = False,
    ) -> tuple[dict[Key, np.ndarray], list[R]]:
        """`work` returns tables and a note: here are the tables' sums, and each block's note.

        `size` is about the bytes of the sums. Parts are added in the order of their blocks, so that
        a rerun gives the same bits.
        """
        opener = self._opener()
        if self.local is not None:
            parts, note = work(
                self._local_with_shelves if shelves else opener.checked(0, self.local), value
            )
            return {key: add_up([part]) for key, part in parts.items()}, [note]
        shards = max(1, -(-size // _SHARD_BYTES))

        def each(mail: Iterator[Letter], value: T) -> Iterator[pa.RecordBatch]:
            number, block, _ = opener.open(mail)
            parts, note = work(block, value)
            for shard in range(shards):
                content = _shard_of(parts, shard, shards), [] if shard else [note]
                yield batch_of([Letter(shard, number, content)])

        shared = Shared(self.spark, value)
        try:
            letters = transport.map_mail(self._letters(shelves), shared, each, LETTERS)
            if size * self.count > _DRIVER_SUMS_BYTES:
                letters = transport.in_order(transport.delivered(letters, shards))
                letters = map_batches(letters, _add_shards, LETTERS)
            arrived = transport.collected(letters, by_partition=size > _ONE_RESULT_BYTES)
        finally:
            shared.release()
        arrived.sort(key=lambda letter: letter[:2])
        tables = {
            key: add_up(letter.content[0].pop(key) for letter in arrived)
            for key in list(arrived[0].content[0])
        }
        return tables, [note for letter in arrived for note in letter.content[1]]

    def map(
        self,
        work: Callable[[Block, Iterator[pa.Table], T], Iterable[pa.RecordBatch]],
        value: T,
        schema: Any,
        queries: DataFrame | AtHand | None = None,
        shelves: bool = False,
    ) -> DataFrame:
        """A lazy frame of what `work` yields for each block and its rows of `queries`.

        Queries go to the block of their `user` column.
        """
        letters, count, opener = self._letters(shelves), self.count, self._opener()
        at_hand: dict[int, list[pa.Table]] = defaultdict(list)
        if isinstance(queries, AtHand):
            for letter in (
                transport.addressed(queries.rows, "user", count, QUERIES) if queries.rows else ()
            ):
                at_hand[letter.block].append(letter.content)
            if queries.only_theirs:
                letters = letters.where(F.col("block").isin(list(at_hand)))
        elif queries is not None:
            asked = transport.posted(
                queries, lambda rows: transport.addressed(rows, "user", count, QUERIES, _QUERY_ROWS)
            )
            letters = transport.in_order(transport.delivered(letters.unionByName(asked), count))

        def each(
            mail: Iterator[Letter], given: tuple[T, dict[int, list[pa.Table]]]
        ) -> Iterable[pa.RecordBatch]:
            (value, at_hand), (number, block, tables) = given, opener.open(mail)
            return work(block, transport.tables_of(chain(at_hand[number], tables)), value)

        return transport.map_mail(letters, Shared(self.spark, (value, at_hand)), each, schema)

    @property
    def frame(self) -> DataFrame:
        return self.held[0]

    def _opener(self) -> "_Opener":
        return _Opener(self.ignore_trust, self.checksums)

    def _letters(self, shelves: bool) -> DataFrame:
        if self.local is not None:
            return self._local_frame
        if not (shelves and self._has_trust):
            return self.frame
        if self._shelved is None or self._shelved[0] is not self.frame:
            self._shelved = self.frame, self._frame_with_shelves()
        return self._shelved[1]

    @property
    def _has_trust(self) -> bool:
        return self.scale is not None and not self.ignore_trust

    @cached_property
    def _local_with_shelves(self) -> Block:
        assert self.local is not None
        letters = shelf_letters(self.local, self.scale) if self.scale and self._has_trust else ()
        return (
            self._opener()
            .checked(0, self.local)
            .with_shelves([letter.content for letter in letters])
        )

    @cached_property
    def _local_frame(self) -> DataFrame:
        letter = batch_of([Letter(0, HEAD, self._local_with_shelves)])
        return transport.frame_from(self.spark, pa.table(letter), LETTERS)

    def _frame_with_shelves(self) -> DataFrame:
        def send(block: Block, _: object, scale: Any) -> Iterator[pa.RecordBatch]:
            return (batch_of([letter]) for letter in shelf_letters(block, scale))

        sent = self.map(send, self.scale, LETTERS)
        return pinned(
            transport.in_order(transport.delivered(self.frame.unionByName(sent), self.count))
        )

    def without_trust(self) -> "Blocks":
        return replace(self, ignore_trust=True)


def checksum_of(block: Block) -> int:
    return int(block.history.columns.sum(dtype=np.int64)) + len(block.history.columns) + len(block)


@dataclass(frozen=True)
class _Opener:
    """The part of Blocks that tasks need."""

    ignore_trust: bool
    checksums: tuple[int, ...]

    def checked(self, number: int, block: Block) -> Block:
        if self.checksums and checksum_of(block) != self.checksums[number]:
            raise InputError(
                "The ratings have changed since this model was fitted, and Spark had to read them "
                "again. Fit again, or save the model right after fitting and use the loaded one."
            )
        return block.without_trust() if self.ignore_trust else block

    def open(self, mail: Iterator[Letter]) -> tuple[int, Block, Iterator[pa.Table]]:
        head, shelves, queries = next(mail), [], []
        for letter in mail:
            if letter.kind != SHELVES:
                queries.append(letter)
                break
            shelves.append(letter.content)
        block = head.content if head.content.shelves else head.content.with_shelves(shelves)
        return (
            head.block,
            self.checked(head.block, block),
            (letter.content for letter in chain(queries, mail)),
        )


def _shard_of(parts: dict[Key, Part], shard: int, shards: int) -> dict[Key, Part]:
    """The same share of the rows of every table."""
    pieces = {}
    for key, (height, rows, values) in parts.items():
        start, end = np.searchsorted(
            rows, [height * shard // shards, height * (shard + 1) // shards]
        )
        pieces[key] = Part(height, rows[start:end], values[start:end])
    return pieces


def _add_shards(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for shard, mail in transport.mail_by_block(batches):
        sums, notes = next(mail).content
        for parts, more in (letter.content for letter in mail):
            sums, notes = {key: merged(sums[key], parts[key]) for key in sums}, notes + more
        yield batch_of([Letter(shard, 0, (sums, notes))])
