"""Moving arrays through Spark as a few large binary rows.

Spark pays per row to reach Python, and a row of ten million bytes costs about as much as a few
thousand plain ones. So data crosses once, and travels on as records: (block, kind, payload).
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.distributed.platform import (
    Shared,
    collect_rows,
    collects_arrow,
    map_batches,
    partitioned_by_id,
    remove_unused_files,
    result_room,
)
from trustrec_spark.numerics.ids import array_of, hashes_of

T = TypeVar("T")
RECORDS = "block int, kind int, payload binary"
# A block's records are read in this order. HEAD comes exactly once.
HEAD, TRUSTEE_ITEMS, RATINGS, EDGES, REQUESTS, QUERIES = range(6)

BUFFERED_ROWS = 1 << 20


class Record(NamedTuple):
    block: int
    kind: int
    content: Any


def batch_of(records: Iterable[Record]) -> pa.RecordBatch:
    records = list(records)
    payloads = [pickle.dumps(record.content, pickle.HIGHEST_PROTOCOL) for record in records]
    blocks, kinds = ([record[field] for record in records] for field in (0, 1))
    arrays = [
        pa.array(blocks, pa.int32()),
        pa.array(kinds, pa.int32()),
        pa.array(payloads, pa.binary()),
    ]
    return pa.RecordBatch.from_arrays(arrays, ["block", "kind", "payload"])


def collect_records(records: DataFrame, size: int = 0) -> list[Record]:
    """The records by block and kind. If their `size` in bytes is large, they come in portions."""
    portions = -(-size // result_room(records.sparkSession))
    if portions > 1:
        # Portions are fetched one at a time. The shuffle lets all blocks be computed at once first.
        rows: Iterable[Any] = partitioned_by_block(records, portions).toLocalIterator(True)
    else:
        rows = collect_rows(records)
    opened = (Record(block, kind, pickle.loads(payload)) for block, kind, payload in rows)
    return sorted(opened, key=lambda record: record[:2])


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
        return (batch_of([Record(0, 0, table)]) for table in tables_of(batches))

    tables = [record.content for record in collect_records(map_batches(frame, pack, RECORDS))]
    return pa.concat_tables(tables) if tables else None


def split_by_block(
    table: pa.Table, by: str, blocks: int, kind: int, rows: int = BUFFERED_ROWS
) -> Iterator[Record]:
    """Split a table among the blocks of the users in column `by`."""
    homes = (hashes_of(array_of(table, by)) % np.uint64(blocks)).astype(np.min_scalar_type(blocks))
    order = np.argsort(homes, kind="stable")
    ends = np.cumsum(np.bincount(homes, minlength=blocks))
    for block, members in enumerate(np.split(order, ends[:-1])):
        for start in range(0, len(members), rows):
            yield Record(block, kind, table.take(members[start : start + rows]))


def as_records(frame: DataFrame, write: Callable[[pa.Table], Iterable[Record]]) -> DataFrame:
    """Turn plain rows into records."""

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch_of(write(table)) for table in tables_of(batches))

    return map_batches(frame, task, RECORDS)


def partitioned_by_block(records: DataFrame, partitions: int) -> DataFrame:
    """That many partitions, with the blocks dealt out among them in turn."""
    return partitioned_by_id(records, partitions, F.col("block") % partitions)


def grouped_by_block(records: DataFrame, partitions: int) -> DataFrame:
    """The same, with each block's records together and in the order of their kinds."""
    return partitioned_by_block(records, partitions).sortWithinPartitions("block", "kind")


def map_blocks(
    records: DataFrame,
    shared: Shared[T],
    work: Callable[[Iterator[Record], T], Iterable[pa.RecordBatch]],
    schema: Any,
) -> DataFrame:
    """Call `work` once for each block, with its records from HEAD on and the shared value."""

    def task(batches: Iterator[pa.RecordBatch], value: T) -> Iterator[pa.RecordBatch]:
        for _, records in records_by_block(batches):
            yield from work(records, value)

    return shared.map(records, F.col("kind") == HEAD, task, schema)


def records_by_block(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[Record]]]:
    records = (
        Record(block.as_py(), kind.as_py(), pickle.loads(payload.as_buffer()))
        for batch in batches
        for block, kind, payload in zip(
            batch["block"], batch["kind"], batch["payload"], strict=True
        )
    )
    return groupby(records, key=lambda record: record.block)


def heads(spark: SparkSession, count: int, partitions: int) -> DataFrame:
    """An empty HEAD record for each of `count` blocks."""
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
    return map_blocks(
        heads(spark, parts, parts),
        Shared(spark, value),
        lambda records, value: work(next(records).block, value),
        schema,
    )


def frame_from(spark: SparkSession, table: pa.Table, schema: Any) -> DataFrame:
    """A table on the driver as a frame. `createDataFrame` takes Arrow only from Spark 4."""
    return generate(spark, 1, lambda _, table: table.to_batches(50_000), table, schema)
