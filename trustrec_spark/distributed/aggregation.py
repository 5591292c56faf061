"""Adding up what the blocks return, wherever they are.

Parts are added in the order of their blocks, so that a rerun gives the same bits.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from trustrec_spark.distributed import transport
from trustrec_spark.distributed.platform import Shared, map_batches
from trustrec_spark.distributed.transport import RECORDS, Record, batch_of
from trustrec_spark.numerics.partial_sums import Part, added, merged

T = TypeVar("T")
R = TypeVar("R")
Key = TypeVar("Key", bound=Hashable)
Summed = tuple[dict[Key, np.ndarray], list[R]]

_DRIVER_SUMS_BYTES = 160 << 20  # of all blocks' parts; beyond that Spark adds them up first
_SHARD_BYTES = 16 << 20


def on_driver(
    tasks: Sequence[Callable[[], tuple[dict[Key, Part], R]]], cores: int
) -> Summed[Key, R]:
    """The kernels release the GIL, so threads use every core."""

    def results(pool: ThreadPoolExecutor) -> Iterator[tuple[dict[Key, Part], list[R]]]:
        for start in range(0, len(tasks), cores):  # so that few parts wait to be added
            for parts, note in pool.map(lambda task: task(), tasks[start : start + cores]):
                yield parts, [note]

    with ThreadPoolExecutor(cores) as pool:
        return _totals(results(pool))


def on_executors(
    records: DataFrame,
    count: int,
    task: Callable[[Iterator[Record], T], tuple[int, dict[Key, Part], R]],
    value: T,
    size: int,
) -> Summed[Key, R]:
    """`records` holds `count` blocks, and `size` is about the bytes of the sums.

    `task` gets a block's records, and returns its number, its partial sums and any other result.
    """
    shards = max(1, -(-size // _SHARD_BYTES))

    def each(records: Iterator[Record], value: T) -> Iterator[pa.RecordBatch]:
        number, parts, note = task(records, value)
        for shard in range(shards):
            content = _shard_of(parts, shard, shards), [] if shard else [note]
            yield batch_of([Record(shard, number, content)])

    shared = Shared(records.sparkSession, value)
    try:
        records = transport.map_blocks(records, shared, each, RECORDS)
        summed = size * count > _DRIVER_SUMS_BYTES
        if summed:
            records = transport.grouped_by_block(records, shards)
            records = map_batches(records, _add_shards, RECORDS)
        arrived = transport.collect_records(records, size if summed else size * count)
    finally:
        shared.release()
    return _totals(record.content for record in arrived)


def exchanged(
    records: DataFrame,
    task: Callable[[Iterator[Record], T], tuple[int, Iterable[Any]]],
    combine: Callable[[list[Any], T], R],
    value: T,
    shards: int,
    size: int,
) -> list[R]:
    """`task` returns a block's number and a message for each shard. Spark takes the messages to
    their shards, and only what `combine` makes of them reaches the driver."""

    def send(records: Iterator[Record], value: T) -> Iterator[pa.RecordBatch]:
        number, messages = task(records, value)
        # Block 0's message is a shard's HEAD, which comes first and exactly once.
        return (batch_of([Record(shard, number, each)]) for shard, each in enumerate(messages))

    def receive(records: Iterator[Record], value: T) -> Iterator[pa.RecordBatch]:
        arrived = list(records)
        result = combine([record.content for record in arrived], value)
        yield batch_of([Record(arrived[0].block, 0, result)])

    shared = Shared(records.sparkSession, value)
    try:
        sent = transport.map_blocks(records, shared, send, RECORDS)
        results = transport.map_blocks(
            transport.grouped_by_block(sent, shards), shared, receive, RECORDS
        )
        return [record.content for record in transport.collect_records(results, size)]
    finally:
        shared.release()


def _totals(results: Iterable[tuple[dict[Key, Part], list[R]]]) -> Summed[Key, R]:
    tables: dict[Key, np.ndarray] = {}
    notes = []
    for parts, more in results:
        for key in list(parts):
            tables[key] = added(tables.get(key), parts.pop(key))
        notes += more
    return tables, notes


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
    for shard, records in transport.records_by_block(batches):
        sums, notes = next(records).content
        for parts, more in (record.content for record in records):
            sums, notes = {key: merged(sums[key], parts[key]) for key in sums}, notes + more
        yield batch_of([Record(shard, 0, (sums, notes))])
