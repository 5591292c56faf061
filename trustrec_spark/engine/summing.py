"""Adding up what the blocks return, wherever they are.

Parts are added in the order of their blocks, so that a rerun gives the same bits.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from trustrec_spark.engine import transport
from trustrec_spark.engine.block import Block
from trustrec_spark.engine.platform import Shared, map_batches
from trustrec_spark.engine.transport import LETTERS, Letter, batch_of
from trustrec_spark.kernels.totals import Part, added, merged

T = TypeVar("T")
R = TypeVar("R")
Key = TypeVar("Key", bound=Hashable)
Work = Callable[[Block, T], tuple[dict[Key, Part], R]]  # returns tables and a note
Summed = tuple[dict[Key, np.ndarray], list[R]]

_DRIVER_SUMS_BYTES = 160 << 20  # of all blocks' parts; beyond that Spark adds them up first
_SHARD_BYTES = 16 << 20


def on_driver(blocks: list[Block], work: Work[T, Key, R], value: T, cores: int) -> Summed[Key, R]:
    """The kernels release the GIL, so threads use every core."""

    def waves(pool: ThreadPoolExecutor) -> Iterator[tuple[dict[Key, Part], list[R]]]:
        for start in range(0, len(blocks), cores):  # so that few parts wait to be added
            wave = blocks[start : start + cores]
            for parts, note in pool.map(lambda block: work(block, value), wave):
                yield parts, [note]

    with ThreadPoolExecutor(cores) as pool:
        return _totals(waves(pool))


def on_executors(
    mail: DataFrame,
    open_block: Callable[[Iterator[Letter]], tuple[int, Block, Any]],
    count: int,
    work: Work[T, Key, R],
    value: T,
    size: int,
) -> Summed[Key, R]:
    """`mail` holds `count` blocks, and `size` is about the bytes of the sums."""
    shards = max(1, -(-size // _SHARD_BYTES))

    def each(letters: Iterator[Letter], value: T) -> Iterator[pa.RecordBatch]:
        number, block, _ = open_block(letters)
        parts, note = work(block, value)
        for shard in range(shards):
            content = _shard_of(parts, shard, shards), [] if shard else [note]
            yield batch_of([Letter(shard, number, content)])

    shared = Shared(mail.sparkSession, value)
    try:
        letters = transport.map_mail(mail, shared, each, LETTERS)
        summed = size * count > _DRIVER_SUMS_BYTES
        if summed:
            letters = transport.in_order(transport.delivered(letters, shards))
            letters = map_batches(letters, _add_shards, LETTERS)
        arrived = transport.collected(letters, size if summed else size * count)
    finally:
        shared.release()
    return _totals(letter.content for letter in arrived)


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
    for shard, mail in transport.mail_by_block(batches):
        sums, notes = next(mail).content
        for parts, more in (letter.content for letter in mail):
            sums, notes = {key: merged(sums[key], parts[key]) for key in sums}, notes + more
        yield batch_of([Letter(shard, 0, (sums, notes))])
