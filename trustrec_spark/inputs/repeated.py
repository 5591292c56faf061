"""Counting the pairs that are rated twice, so that data without any needs no merging."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.distributed.platform import map_batches, result_room
from trustrec_spark.distributed.transport import collect_table

_BUCKET_ROWS = 2_000_000
_MOST_ON_DRIVER = 128 << 20  # bytes of hashes, which get there faster than to Python tasks


def count_repeats(ratings: DataFrame, rows: int) -> int:
    """How many of the rows repeat an earlier one's (user, item), judged by 64-bit hashes.

    The hashes travel as a few sorted arrays, which takes half the time of Spark's `distinct`. Two
    pairs with one hash would add 1 to the count, and change no rating.
    """
    buckets = rows // _BUCKET_ROWS + 1

    def scatter(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        hashes = _sorted(batch[0].to_numpy() for batch in batches)
        bounds = np.array([(at << 64) // buckets - (1 << 63) for at in range(1, buckets)], np.int64)
        for bucket, part in enumerate(np.split(hashes, np.searchsorted(hashes, bounds))):
            yield pa.RecordBatch.from_pydict({"bucket": [bucket], "hashes": [part.tobytes()]})

    def repeats(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (part.as_py() for batch in batches for part in batch[1])
        count = _repeats_among(np.frombuffer(part, np.int64) for part in parts)
        yield pa.RecordBatch.from_pydict({"repeats": [count]})

    pairs = ratings.select(F.xxhash64("user", "item").alias("pair"))
    if 8 * rows <= min(result_room(ratings.sparkSession), _MOST_ON_DRIVER):
        table = collect_table(pairs)
        return _repeats_among([np.asarray(table["pair"])]) if table else 0
    scattered = map_batches(pairs, scatter, "bucket long, hashes binary")
    counts = map_batches(scattered.repartition(buckets, "bucket"), repeats, "repeats long")
    return sum(row.repeats for row in counts.collect())


def _sorted(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.sort(np.concatenate([np.empty(0, np.int64), *arrays]))


def _repeats_among(arrays: Iterable[np.ndarray]) -> int:
    hashes = _sorted(arrays)
    return int(np.count_nonzero(hashes[1:] == hashes[:-1]))
