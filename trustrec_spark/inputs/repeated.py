"""Finding the few pairs that are rated twice, without shuffling all the ratings for their sake."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.engine.platform import map_batches
from trustrec_spark.preferences.repeats import latest_ratings

_BUCKET_ROWS = 2_000_000
_MOST_BROADCAST = 2_000_000


def repeated_pairs(ratings: DataFrame, rows: int) -> DataFrame:
    """`pair`, a 64-bit hash of (user, item), once for each row that repeats an earlier one.

    The hashes travel as a few sorted arrays, which takes half the time of Spark's `distinct`. Two
    pairs with one hash would add 1 to the count, and change no rating.
    """
    buckets = rows // _BUCKET_ROWS + 1

    def sorted_whole(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.sort(np.concatenate([np.empty(0, np.int64), *arrays]))

    def scatter(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        hashes = sorted_whole(batch[0].to_numpy() for batch in batches)
        bounds = np.array([(at << 64) // buckets - (1 << 63) for at in range(1, buckets)], np.int64)
        for bucket, part in enumerate(np.split(hashes, np.searchsorted(hashes, bounds))):
            yield pa.RecordBatch.from_pydict({"bucket": [bucket], "hashes": [part.tobytes()]})

    def repeats(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (part.as_py() for batch in batches for part in batch[1])
        hashes = sorted_whole(np.frombuffer(part, np.int64) for part in parts)
        yield pa.RecordBatch.from_pydict({"pair": hashes[1:][hashes[1:] == hashes[:-1]]})

    pairs = ratings.select(F.xxhash64("user", "item").alias("pair"))
    if buckets == 1:  # too few to repay the start of Python workers
        surplus = F.array_repeat("pair", F.col("count").cast("int") - 1)
        return pairs.groupBy("pair").count().select(F.explode(surplus).alias("pair"))
    scattered = map_batches(pairs, scatter, "bucket long, hashes binary")
    return map_batches(scattered.repartition(buckets, "bucket"), repeats, "pair long")


def resolve(ratings: DataFrame, repeated: DataFrame, count: int) -> DataFrame:
    """`latest_ratings`, shuffling only the rows of repeated pairs."""
    if count > _MOST_BROADCAST:
        return latest_ratings(ratings)
    known, same = F.broadcast(repeated), F.xxhash64("user", "item") == F.col("pair")
    latest = latest_ratings(ratings.join(known, same, "left_semi"))
    return ratings.join(known, same, "left_anti").select(*latest.columns).union(latest)
