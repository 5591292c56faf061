"""Moving arrays through Spark as a few large binary rows.

Spark pays per row to reach Python, and a row of ten million bytes costs about as much as a few
thousand plain ones. So data crosses once, and travels on as letters: (block, kind, payload).
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.engine.platform import (
    Shared,
    collect_rows,
    collects_arrow,
    map_batches,
    remove_unused_files,
    result_room,
)

T = TypeVar("T")
LETTERS = "block int, kind int, payload binary"
# A block's letters are read in this order. HEAD comes exactly once.
HEAD, SHELVES, RATINGS, EDGES, REQUESTS, QUERIES = range(6)

BUFFERED_ROWS = 1 << 20


class Letter(NamedTuple):
    block: int
    kind: int
    content: Any


def batch_of(letters: Iterable[Letter]) -> pa.RecordBatch:
    letters = list(letters)
    payloads = [pickle.dumps(letter.content, pickle.HIGHEST_PROTOCOL) for letter in letters]
    blocks, kinds = ([letter[field] for letter in letters] for field in (0, 1))
    arrays = [
        pa.array(blocks, pa.int32()),
        pa.array(kinds, pa.int32()),
        pa.array(payloads, pa.binary()),
    ]
    return pa.RecordBatch.from_arrays(arrays, ["block", "kind", "payload"])


def collected(letters: DataFrame, size: int = 0) -> list[Letter]:
    """The letters by block and kind. Where their `size` in bytes is large, they come in turns."""
    turns = -(-size // result_room(letters.sparkSession))
    if turns > 1:
        # Turns are taken one after the other. The shuffle lets all the work be done before them.
        rows: Iterable[Any] = delivered(letters, turns).toLocalIterator(True)
    else:
        rows = collect_rows(letters)
    opened = (Letter(block, kind, pickle.loads(payload)) for block, kind, payload in rows)
    return sorted(opened, key=lambda letter: letter[:2])


def tables_of(
    batches: Iterable[pa.RecordBatch | pa.Table], rows: int = BUFFERED_ROWS
) -> Iterator[pa.Table]:
    """Join small batches, so that the work on each outweighs Python's overhead."""
    waiting: list[pa.Table] = []
    size = 0
    for batch in batches:
        waiting.append(pa.table(batch))
        size += batch.num_rows
        if size >= rows:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size = [], 0
    if size:
        yield pa.concat_tables(waiting).combine_chunks()


def collect_table(frame: DataFrame) -> pa.Table | None:
    """A frame that fits the driver as Arrow, or None without rows."""
    remove_unused_files(frame.sparkSession)  # every fit starts here
    if collects_arrow(frame):
        table = frame.toArrow()
        return table if len(table) else None

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch_of([Letter(0, 0, table)]) for table in tables_of(batches))

    tables = [letter.content for letter in collected(map_batches(frame, pack, LETTERS))]
    return pa.concat_tables(tables) if tables else None


def array_of(table: pa.Table, name: str) -> pa.Array:
    return table[name].combine_chunks()


def hashes_of(ids: pa.Array) -> np.ndarray:
    """A uint64 for each id, the same in every process."""
    if pa.types.is_integer(ids.type):
        return pd.util.hash_array(ids.fill_null(0).to_numpy(zero_copy_only=False))
    encoded = (ids if pa.types.is_binary(ids.type) else ids.cast(pa.string())).dictionary_encode(
        null_encoding="encode"
    )
    distinct = encoded.dictionary.fill_null("").to_numpy(zero_copy_only=False)
    return pd.util.hash_array(distinct, categorize=False)[encoded.indices.to_numpy()]


def places_of(ids: pa.Array | pa.ChunkedArray, among: pa.Array) -> np.ndarray:
    """Each id's position, or -1."""
    return np.array(pc.index_in(ids, value_set=among).fill_null(-1), np.int32)


def sorted_distinct(*arrays: pa.Array) -> pa.Array:
    distinct = pc.unique(pa.chunked_array(arrays))
    return distinct.take(pc.sort_indices(distinct))


def addressed(
    table: pa.Table, by: str, blocks: int, kind: int, rows: int = BUFFERED_ROWS
) -> Iterator[Letter]:
    """Split a table among the blocks of the users in column `by`."""
    homes = (hashes_of(array_of(table, by)) % np.uint64(blocks)).astype(np.min_scalar_type(blocks))
    order = np.argsort(homes, kind="stable")
    ends = np.cumsum(np.bincount(homes, minlength=blocks))
    for block, members in enumerate(np.split(order, ends[:-1])):
        for start in range(0, len(members), rows):
            yield Letter(block, kind, table.take(members[start : start + rows]))


def posted(frame: DataFrame, write: Callable[[pa.Table], Iterable[Letter]]) -> DataFrame:
    """Turn plain rows into letters."""

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch_of(write(table)) for table in tables_of(batches))

    return map_batches(frame, task, LETTERS)


def delivered(letters: DataFrame, partitions: int) -> DataFrame:
    """That many partitions, with the blocks dealt out among them in turn."""
    routes = F.split(F.lit(",".join(map(str, _routes(partitions)))), ",").cast("array<int>")
    return letters.repartition(partitions, routes[F.col("block") % partitions])


def in_order(letters: DataFrame) -> DataFrame:
    return letters.sortWithinPartitions("block", "kind")


def _routes(partitions: int) -> np.ndarray:
    """For each partition, an int that Spark's Murmur3 partitioner sends there.

    Partitioning by the block number itself would give some tasks three blocks and a third of them
    none. Only the balance depends on this matching Spark, never a result.
    """

    def rotated(words: np.ndarray, bits: int) -> np.ndarray:
        return (words << np.uint32(bits)) | (words >> np.uint32(32 - bits))

    keys = np.arange(40 * partitions, dtype=np.uint32)
    state = rotated(keys * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593) ^ np.uint32(42)
    state = (rotated(state, 13) * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ (state >> np.uint32(shift))) * np.uint32(factor)
    routes = np.arange(partitions)
    routes[state.view(np.int32) % partitions] = keys
    return routes


def map_mail(
    letters: DataFrame,
    shared: Shared[T],
    work: Callable[[Iterator[Letter], T], Iterable[pa.RecordBatch]],
    schema: Any,
) -> DataFrame:
    """Call `work` once for each block, with its letters from HEAD on and the shared value."""

    def task(batches: Iterator[pa.RecordBatch], value: T) -> Iterator[pa.RecordBatch]:
        for _, mail in mail_by_block(batches):
            yield from work(mail, value)

    return shared.map(letters, F.col("kind") == HEAD, task, schema)


def mail_by_block(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[Letter]]]:
    letters = (
        Letter(block.as_py(), kind.as_py(), pickle.loads(payload.as_buffer()))
        for batch in batches
        for block, kind, payload in zip(
            batch["block"], batch["kind"], batch["payload"], strict=True
        )
    )
    return groupby(letters, key=lambda letter: letter.block)


def heads(spark: SparkSession, count: int, partitions: int) -> DataFrame:
    """An empty HEAD letter for each of `count` blocks."""
    nothing = F.lit(bytearray(pickle.dumps(None))).alias("payload")
    numbers = spark.range(0, count, 1, partitions)
    return numbers.select(
        F.col("id").cast("int").alias("block"), F.lit(HEAD).alias("kind"), nothing
    )


def generate(
    spark: SparkSession,
    parts: int,
    work: Callable[[int, T], Iterable[pa.RecordBatch]],
    value: T,
    schema: Any,
) -> DataFrame:
    """A lazy frame of what `work(part, value)` yields, one task for each part."""
    return map_mail(
        heads(spark, parts, parts),
        Shared(spark, value),
        lambda mail, value: work(next(mail).block, value),
        schema,
    )


def frame_from(spark: SparkSession, table: pa.Table, schema: Any) -> DataFrame:
    """A table on the driver as a frame. `createDataFrame` takes Arrow only from Spark 4."""
    return generate(spark, 1, lambda _, table: table.to_batches(50_000), table, schema)
