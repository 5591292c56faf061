"""The one place that knows how classic Spark, Spark Connect and serverless differ."""

import os
import pickle
import sys
import zipimport
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.distributed import scratch, temp_files

T = TypeVar("T")
Batches = Iterator[pa.RecordBatch]

# Connect carries a closure inside the plan, whose message may not pass 128 MiB. One plan can hold
# several closures, so each stays well below that.
_LARGEST_CLOSURE = 24 << 20
_PIECE = 8 << 20
_CONNECT_RESULT = 256 << 20  # its server does not tell its limits
_LARGEST_RESULT = 1536 << 20  # a task returns at most 2 GB
_keys_by_partition: dict[int, str] = {}


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def task_slots(spark: SparkSession) -> int:
    """How many tasks can run at once. Connect does not say, so ask how it would split a range."""
    if is_connect(spark):
        return spark.range(100_000).select(F.spark_partition_id()).distinct().count()
    return spark.sparkContext.defaultParallelism


def driver_cores(spark: SparkSession) -> int:
    """How many cores this process may use. Beside a cluster, its machine is often shared."""
    if is_connect(spark):
        return 1
    context = spark.sparkContext
    if str(context.master).startswith("local"):
        return min(context.defaultParallelism, os.cpu_count() or 1)
    return int(context.getConf().get("spark.driver.cores", "1"))


def result_room(spark: SparkSession) -> int:
    """How many bytes one action can safely bring to the driver."""
    if is_connect(spark):
        return _CONNECT_RESULT
    java: Any = spark._jvm
    settings = spark.sparkContext._jsc.sc().conf()
    heaps = [java.Runtime.getRuntime().maxMemory()]
    if not str(spark.sparkContext.master).startswith("local"):
        heaps.append(settings.getSizeAsMb("spark.executor.memory", "1g") << 20)
    allowed = settings.getSizeAsBytes("spark.driver.maxResultSize", "1g")
    # Spark holds a result several times over, and sizes are only estimated.
    return min(min(heaps) // 8, allowed // 2 or _LARGEST_RESULT, _LARGEST_RESULT)


@contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    """Keep `frame` at hand inside the block, and leave nothing behind.

    Where caching is refused, as on serverless, it is staged in a scratch table.
    """
    with ExitStack() as cleanup:
        try:
            level = frame.storageLevel
            if not (level.useMemory or level.useDisk):  # else the caller's own cache: leave it
                cleanup.callback(frame.persist().unpersist)
        except (PySparkException, NotImplementedError):
            frame = cleanup.enter_context(scratch.staged(frame))
        yield frame


def remove_unused_files(spark: SparkSession) -> None:
    """Keep temp files from growing with each fit. A Connect server looks after its own."""
    if not is_connect(spark):
        temp_files.remove_unused(spark.sparkContext)


def pinned(shuffled: DataFrame) -> DataFrame:
    """A frame that ends in a shuffle, made to reuse that shuffle's files in every later action.

    Unlike a cache this needs no release, since Spark deletes the files when the frame is no longer
    referenced, and unlike a local checkpoint it survives a lost executor. Connect has no such
    handle, so there the frame is returned as it is.
    """
    spark = shuffled.sparkSession
    if is_connect(spark):
        return shuffled
    rows = shuffled._jdf
    return DataFrame(spark._jsparkSession.createDataFrame(rows.rdd(), rows.schema()), spark)


def partitioned_by_id(frame: DataFrame, partitions: int, number: Column) -> DataFrame:
    """Each row in the partition with its `number`.

    Hash partitioning would give some tasks three blocks, and a third of them none. Before Spark
    4.1, each number is therefore replaced by one that `hash` sends to that partition.
    """
    spark = frame.sparkSession
    if hasattr(type(frame), "repartitionById") and not spark.version.startswith(("3.", "4.0")):
        return frame.repartitionById(partitions, number)
    if partitions not in _keys_by_partition:
        # Of forty keys a partition, at least one is all but certain to land in each.
        keys = spark.range(0, 40 * partitions, 1, 1)
        first = keys.groupBy(F.pmod(F.hash("id"), F.lit(partitions))).min("id").collect()
        found = {row[0]: row[1] for row in first}
        _keys_by_partition[partitions] = ",".join(str(found.get(n, 0)) for n in range(partitions))
    chosen = F.split(F.lit(_keys_by_partition[partitions]), ",").cast("array<long>")
    return frame.repartition(partitions, chosen[number])


def map_batches(
    frame: DataFrame,
    task: Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]],
    schema: Any,
) -> DataFrame:
    """`mapInArrow`, leaving the Python worker quick to start its next task."""

    def tidily(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield from task(iter(batches))
        _ready_for_next_task()

    return frame.mapInArrow(tidily, schema)


def _ready_for_next_task() -> None:
    """Before each task a worker reads pyspark.zip's index again, once for every importer that it
    has cached. Spark has no setting for that. Dropping those importers takes an empty round from
    0.24 s to 0.11 s (Spark 4.1, two tasks)."""
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]  # Python makes it again when it is needed


def collects_arrow(frame: DataFrame) -> bool:
    """`toArrow` came with Spark 4."""
    return hasattr(type(frame), "toArrow")


def collect_rows(frame: DataFrame) -> Iterable[tuple[Any, ...]]:
    """Like `collect`, for a few large binary rows, which come twice as fast through Arrow."""
    if not collects_arrow(frame):
        return frame.collect()
    columns = (
        [cell.as_buffer() for cell in column]
        if pa.types.is_binary(column.type)
        else column.to_pylist()
        for column in frame.toArrow().columns
    )
    return zip(*columns, strict=True)


class Shared(Generic[T]):
    """A value on the driver that every task of a `map` needs."""

    def __init__(self, spark: SparkSession, value: T) -> None:
        self._broadcast: Any = None
        self._pieces: DataFrame | None = None
        self._receive: Callable[[Batches], tuple[T, Batches]]
        if not is_connect(spark):
            broadcast = self._broadcast = temp_files.broadcast(spark.sparkContext, value)
            self._receive = lambda batches: (broadcast.value, batches)
            return
        pickled = pickle.dumps(value, protocol=pickle.HIGHEST_PROTOCOL)
        if len(pickled) <= _LARGEST_CLOSURE:
            self._receive = lambda batches: (pickle.loads(pickled), batches)
            return
        starts = range(0, len(pickled), _PIECE)
        # The last row stands for the row that the pieces are joined to.
        rows = {"piece": [*starts, -1], "bytes": [*(pickled[s : s + _PIECE] for s in starts), None]}
        self._pieces = spark.createDataFrame(pd.DataFrame(rows), "piece long, bytes binary")
        self._receive = partial(_from_pieces, size=len(pickled))

    def map(
        self,
        frame: DataFrame,
        leading: Column,
        task: Callable[[Batches, T], Iterable[pa.RecordBatch]],
        schema: Any,
    ) -> DataFrame:
        """Run `task(batches, value)` on a frame with a binary `payload` column.

        Each partition must start with a `leading` row, and hold few of them: a value too large for
        a closure comes as rows joined to those.
        """
        if self._pieces is not None:
            frame = frame.join(F.broadcast(self._pieces), leading, "left")
            frame = (
                frame.withColumn("payload", F.coalesce("bytes", "payload"))
                .drop("bytes")
                .fillna({"piece": -1})
            )
        receive = self._receive

        def with_value(batches: Batches) -> Iterator[pa.RecordBatch]:
            for first in batches:
                value, rest = receive(chain([first], batches))
                yield from task(rest, value)

        return map_batches(frame, with_value, schema)

    def release(self) -> None:
        """Free the copies now. Without this, they are freed once no frame refers to them."""
        if self._broadcast is not None:
            self._broadcast.destroy()


def _from_pieces(batches: Batches, size: int) -> tuple[Any, Batches]:
    """Put the value together, and pass on the rows that are not pieces of it."""

    def others(batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.filter(pc.less(batch["piece"], 0))

    pickled, missing, passed = bytearray(size), set(range(0, size, _PIECE)), []
    while missing:
        batch = next(batches)
        for start, payload in zip(batch["piece"].to_pylist(), batch["payload"], strict=True):
            if start in missing:
                pickled[start : start + _PIECE] = payload.as_buffer()
                missing.remove(start)
        passed.append(others(batch))
    return pickle.loads(pickled), chain(passed, map(others, batches))
