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

from trustrec_spark.engine import packing, transport
from trustrec_spark.engine.blocks import Blocks, DriverBlocks, ExecutorBlocks
from trustrec_spark.engine.census import MOST_TRUSTEES
from trustrec_spark.engine.platform import (
    Shared,
    cached,
    driver_cores,
    is_connect,
    pinned,
    result_room,
    task_slots,
)
from trustrec_spark.engine.transport import BUFFERED_ROWS, HEAD, LETTERS, Letter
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


class Sender(NamedTuple):
    rows: DataFrame
    write: Callable[..., Iterator[Letter]]  # from a table of those rows, and `blocks`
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


def on_driver(senders: list[Sender], layout: packing.Layout) -> Blocks:
    spark, mail = senders[0].rows.sparkSession, defaultdict(list)
    cores = driver_cores(spark)
    with ThreadPoolExecutor(cores) as pool:
        for sender in senders:
            for letter in _fetched(sender, layout.blocks, pool):
                mail[letter.block].append(letter)
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what the plain rows took
        blocks = pool.map(
            lambda number: packing.build_block(mail.pop(number, ()), layout), range(layout.blocks)
        )
        return DriverBlocks(spark=spark, count=layout.blocks, blocks=list(blocks), cores=cores)


def _fetched(sender: Sender, blocks: int, pool: ThreadPoolExecutor) -> Iterator[Letter]:
    """Plain rows reach the driver in half the time that they take to reach a Python task."""
    write = partial(sender.write, blocks=blocks)
    if sender.size > result_room(sender.rows.sparkSession):
        return iter(transport.collected(transport.posted(sender.rows, write), sender.size))
    table = transport.collect_table(sender.rows)
    if table is None:
        return iter(())
    parts = (table.slice(start, BUFFERED_ROWS) for start in range(0, len(table), BUFFERED_ROWS))
    return chain(*pool.map(lambda part: list(write(part.combine_chunks())), parts))


@contextmanager
def on_executors(senders: list[Sender], layout: packing.Layout) -> Iterator[Blocks]:
    """The result stays valid after the block; on Connect, Spark then packs again for each use."""
    spark, count = senders[0].rows.sparkSession, layout.blocks
    letters = (transport.posted(each.rows, partial(each.write, blocks=count)) for each in senders)
    # Even a block without users exists: it answers for the unknown users who belong there.
    mail = reduce(lambda one, other: one.union(other), letters, transport.heads(spark, count, 1))
    mail = transport.in_order(transport.delivered(mail, count))
    frame = transport.map_mail(mail, Shared(spark, layout), _build, LETTERS)
    if not is_connect(spark):
        frames = [pinned(transport.delivered(frame, count))]
        yield ExecutorBlocks(spark=spark, count=count, frames=frames)
        return
    with cached(frame) as at_hand:
        frames = [at_hand, frame]
        try:
            yield ExecutorBlocks(spark=spark, count=count, frames=frames)
        finally:
            frames.pop(0)


def _build(mail: Iterator[Letter], layout: packing.Layout) -> Iterator[pa.RecordBatch]:
    number = next(mail).block
    yield transport.batch_of([Letter(number, HEAD, packing.build_block(mail, layout))])
