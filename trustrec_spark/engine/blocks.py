"""All the blocks of a data set, and the ways to run code on them."""

import pickle
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.engine import summing, transport
from trustrec_spark.engine.block import Block, Shelves
from trustrec_spark.engine.platform import Shared, pinned
from trustrec_spark.engine.shelves import shelf_letters, shelves_of
from trustrec_spark.engine.summing import Key, Summed, Work
from trustrec_spark.engine.transport import LETTERS, QUERIES, SHELVES, Letter, batch_of
from trustrec_spark.errors import InputError
from trustrec_spark.kernels.scale import Scale

T = TypeVar("T")
R = TypeVar("R")

# Spark 3.5 hands Python 10,000 rows at once whatever their size, so letters that may come in any
# number must be small.
_QUERY_ROWS = 4096
_FEW_QUERIES = 500_000


class AtHand(NamedTuple):
    """Queries few enough to go along with the tasks, which saves a shuffle to meet the blocks."""

    rows: pa.Table | None
    only_theirs: bool  # blocks without a query need not run

    @classmethod
    def if_few(cls, queries: DataFrame, only_theirs: bool) -> "AtHand | DataFrame":
        rows = transport.collect_table(queries.limit(_FEW_QUERIES + 1))
        return queries if rows and len(rows) > _FEW_QUERIES else cls(rows, only_theirs)


class _Opener(NamedTuple):
    """How a task gets its block: from its mail, or from those that the driver sent along."""

    ignore_trust: bool
    checksums: tuple[int, ...] = ()
    pickled: tuple[bytes, ...] = ()  # so that a task unpacks only its own
    shelves: tuple[Shelves, ...] = ()

    def open(self, mail: Iterator[Letter]) -> tuple[int, Block, Iterator[pa.Table]]:
        head, shelves, queries = next(mail), list(self.shelves), []
        for letter in mail:
            if letter.kind != SHELVES:
                queries.append(letter)
                break
            shelves.append(letter.content)
        block = pickle.loads(self.pickled[head.block]) if self.pickled else head.content
        if self.checksums and checksum_of(block) != self.checksums[head.block]:
            raise InputError(
                "The ratings have changed since this model was fitted, or the trust edges have, "
                "and Spark had to read them again. Fit again, or save the model right after "
                "fitting and use the loaded one."
            )
        block = block.without_trust() if self.ignore_trust else block.with_shelves(shelves)
        return head.block, block, (letter.content for letter in chain(queries, mail))


def checksum_of(block: Block) -> int:
    """Of all ids, values and edges. Every task checks it, so it is one quick pass with no copy."""
    trustees = pa.record_batch([block.trustee_ids], names=["id"]).serialize()
    checksum = block.repeats  # which also counts the rows of items that were not there at first
    parts: list[Any] = [block.keys, trustees, *block.history, *block.trust, *block.followers]
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


@dataclass(kw_only=True)
class Blocks(ABC):
    spark: SparkSession
    count: int
    scale: Scale | None = None  # set where there is trust, to tell which items a user liked
    ignore_trust: bool = False
    checksums: tuple[int, ...] = ()

    @abstractmethod
    def sum(
        self, work: Work[T, Key, R], value: T, size: int = 0, shelves: bool = False
    ) -> Summed[Key, R]:
        """The sums of the tables that `work` returns, and each block's note.

        `size` is about the bytes of the sums.
        """

    @abstractmethod
    def _mail(self, shelves: bool, whole: bool) -> tuple[DataFrame, _Opener]:
        """A partition of letters for each block, and what makes the block of them."""

    def collect(self, work: Callable[[Block, T], R], value: T, shelves: bool = False) -> list[R]:
        """What `work` returns for each block, in the blocks' order."""
        return self.sum(lambda block, value: ({}, work(block, value)), value, shelves=shelves)[1]  # type: ignore[var-annotated]

    def map(
        self,
        work: Callable[[Block, Iterator[pa.Table], T], Iterable[pa.RecordBatch]],
        value: T,
        schema: Any,
        queries: DataFrame | AtHand | None = None,
        shelves: bool = False,
        whole: bool = False,
    ) -> DataFrame:
        """A lazy frame of what `work` yields for each block and its rows of `queries`.

        Queries go to the block of their `user` column. `whole` shelves hold all liked items, and
        not only the sample that scores use.
        """
        (letters, opener), count = self._mail(shelves, whole), self.count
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
            mail: Iterator[Letter], given: tuple[T, dict[int, list[pa.Table]], _Opener]
        ) -> Iterable[pa.RecordBatch]:
            value, at_hand, opener = given
            number, block, tables = opener.open(mail)
            return work(block, transport.tables_of(chain(at_hand[number], tables)), value)

        shared = Shared(self.spark, (value, at_hand, opener))
        return transport.map_mail(letters, shared, each, schema)

    def without_trust(self) -> Self:
        return replace(self, ignore_trust=True, scale=None)


@dataclass(kw_only=True)
class DriverBlocks(Blocks):
    """Blocks small enough to be summed on the driver, and to go to tasks with the item side."""

    blocks: list[Block]
    cores: int = 1
    _shelved: dict[bool, tuple[Shelves, ...]] = field(default_factory=dict, init=False)

    def sum(
        self, work: Work[T, Key, R], value: T, size: int = 0, shelves: bool = False
    ) -> Summed[Key, R]:
        blocks = self.blocks
        if self.ignore_trust:
            blocks = [block.without_trust() for block in blocks]
        elif shelves:
            blocks = [block.with_shelves(self._shelves(whole=False)) for block in blocks]
        return summing.on_driver(blocks, work, value, self.cores)

    def _mail(self, shelves: bool, whole: bool) -> tuple[DataFrame, _Opener]:
        sent = self._shelves(whole) if shelves else ()
        opener = _Opener(self.ignore_trust, (), self._pickled, sent)
        return transport.heads(self.spark, self.count, self.count), opener

    @cached_property
    def _pickled(self) -> tuple[bytes, ...]:
        return tuple(pickle.dumps(block, pickle.HIGHEST_PROTOCOL) for block in self.blocks)

    def _shelves(self, whole: bool) -> tuple[Shelves, ...]:
        if self.scale and whole not in self._shelved:
            self._shelved[whole] = tuple(
                shelves_of(each, self.scale, whole) for each in self.blocks
            )
        return self._shelved.get(whole, ())


@dataclass(kw_only=True)
class ExecutorBlocks(Blocks):
    """Blocks as the HEAD letters of a frame."""

    frames: list[DataFrame]  # the first one is in use
    _shelved: dict[bool, tuple[DataFrame, DataFrame]] = field(default_factory=dict, init=False)

    def sum(
        self, work: Work[T, Key, R], value: T, size: int = 0, shelves: bool = False
    ) -> Summed[Key, R]:
        mail, opener = self._mail(shelves, whole=False)
        return summing.on_executors(mail, opener.open, self.count, work, value, size)

    def _mail(self, shelves: bool, whole: bool) -> tuple[DataFrame, _Opener]:
        frame, opener = self.frames[0], _Opener(self.ignore_trust, self.checksums)
        if not (shelves and self.scale):
            return frame, opener
        if whole not in self._shelved or self._shelved[whole][0] is not frame:
            mail = frame.unionByName(self.map(_send_shelves, (self.scale, whole), LETTERS))
            mail = pinned(transport.in_order(transport.delivered(mail, self.count)))
            self._shelved[whole] = frame, mail
        return self._shelved[whole][1], opener


def _send_shelves(block: Block, _: object, given: tuple[Scale, bool]) -> Iterator[pa.RecordBatch]:
    return (batch_of([letter]) for letter in shelf_letters(block, *given))
