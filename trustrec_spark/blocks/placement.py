"""How many blocks a data set makes, where they are kept, and getting its rows into them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.blocks import packing
from trustrec_spark.blocks.collection import Blocks, DriverBlocks, ExecutorBlocks
from trustrec_spark.blocks.counting import MOST_TRUSTEES
from trustrec_spark.distributed import transport
from trustrec_spark.distributed.platform import (
    Shared,
    cached,
    driver_cores,
    is_connect,
    pinned,
    result_room,
    task_slots,
)
from trustrec_spark.distributed.transport import BUFFERED_ROWS, HEAD, RECORDS, Record
from trustrec_spark.errors import ConfigError

# Sizes are in ratings.
_EDGE_SIZE = 3  # in a block, since an edge brings the trustee's items along
_TINY = 1_000_000  # a round on it takes less than Spark needs to start a job
# A round through Spark moves about 3 KB for each item, and 1 KB for each trusted user. Rows that
# take less room come to the driver once instead, if it has the cores to be done with them sooner.
_ON_DRIVER_PER_ITEM, _ON_DRIVER_PER_ITEM_AND_CORE = 400, 200
_TRUSTEES_PER_ITEM = 3
_MOST_ON_DRIVER = 50_000_000
_DRIVER_BLOCKS = 8  # more would give lists more tasks, but rounds more parts to add up
_SMALLEST_BLOCK = 250_000
_USUAL_BLOCK = 10_000_000
_LARGEST_BLOCK = 100_000_000  # a Spark row holds 2 GB


class RowSource(NamedTuple):
    rows: DataFrame
    write: Callable[..., Iterator[Record]]  # from a table of those rows, and `blocks`
    size: int  # in bytes


class Counts(NamedTuple):
    ratings: int
    items: int
    edges: int
    trustees: int


def plan(spark: SparkSession, counts: Counts, wanted: int | None) -> tuple[int, bool]:
    """The number of blocks, and whether the driver keeps them.

    Whole waves of tasks, as few as memory allows: each block returns item rows every round.
    """
    size = counts.ratings + _EDGE_SIZE * counts.edges
    if size <= _TINY and wanted in (None, 1):
        return 1, True
    if wanted is None:
        per_item = min(_ON_DRIVER_PER_ITEM, _ON_DRIVER_PER_ITEM_AND_CORE * driver_cores(spark))
        items = counts.items + min(counts.trustees, MOST_TRUSTEES) // _TRUSTEES_PER_ITEM
        rows = counts.ratings + counts.edges
        on_driver = rows <= min(per_item * items, _MOST_ON_DRIVER)
        slots = min(task_slots(spark), _DRIVER_BLOCKS) if on_driver else task_slots(spark)
        waves = -(-size // (slots * _USUAL_BLOCK))
        return max(2, min(slots * waves, size // _SMALLEST_BLOCK)), on_driver
    if size > wanted * _LARGEST_BLOCK:
        raise ConfigError(
            f"numUserBlocks={wanted} would put more than {_LARGEST_BLOCK:,} ratings in a block. "
            "Leave it unset."
        )
    return wanted, False


def on_driver(sources: list[RowSource], spec: packing.BlockSpec) -> Blocks:
    spark, records = sources[0].rows.sparkSession, defaultdict(list)
    cores = driver_cores(spark)
    with ThreadPoolExecutor(cores) as pool:
        for source in sources:
            for record in _fetched(source, spec.blocks, pool):
                records[record.block].append(record)
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what the plain rows took
        blocks = pool.map(
            lambda number: packing.build_block(records.pop(number, ()), spec), range(spec.blocks)
        )
        return DriverBlocks(spark=spark, count=spec.blocks, blocks=list(blocks), cores=cores)


def _fetched(source: RowSource, blocks: int, pool: ThreadPoolExecutor) -> Iterator[Record]:
    """Plain rows reach the driver in half the time that they take to reach a Python task."""
    write = partial(source.write, blocks=blocks)
    if source.size > result_room(source.rows.sparkSession):
        return iter(
            transport.collect_records(transport.as_records(source.rows, write), source.size)
        )
    table = transport.collect_table(source.rows)
    if table is None:
        return iter(())
    parts = (table.slice(start, BUFFERED_ROWS) for start in range(0, len(table), BUFFERED_ROWS))
    return chain(*pool.map(lambda part: list(write(part.combine_chunks())), parts))


@contextmanager
def on_executors(sources: list[RowSource], spec: packing.BlockSpec) -> Iterator[Blocks]:
    """The result stays valid after the `with`; on Connect, Spark then packs again for each use."""
    spark, count = sources[0].rows.sparkSession, spec.blocks
    sent = (transport.as_records(each.rows, partial(each.write, blocks=count)) for each in sources)
    # Even a block without users exists: it answers for the unknown users who belong there.
    records = reduce(lambda one, other: one.union(other), sent, transport.heads(spark, count, 1))
    records = transport.grouped_by_block(records, count)
    frame = transport.map_blocks(records, Shared(spark, spec), _build, RECORDS)
    if not is_connect(spark):
        frames = [pinned(transport.partitioned_by_block(frame, count))]
        yield ExecutorBlocks(spark=spark, count=count, frames=frames)
        return
    with cached(frame) as in_cache:
        frames = [in_cache, frame]
        try:
            yield ExecutorBlocks(spark=spark, count=count, frames=frames)
        finally:
            frames.pop(0)


def _build(records: Iterator[Record], spec: packing.BlockSpec) -> Iterator[pa.RecordBatch]:
    number = next(records).block
    yield transport.batch_of([Record(number, HEAD, packing.build_block(records, spec))])
