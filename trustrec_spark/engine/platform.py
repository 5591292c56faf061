"""The one place that knows how classic Spark, Spark Connect and serverless differ."""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeVar

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

T = TypeVar("T")

# Connect carries a closure inside the plan, whose message may not pass 128 MiB. One plan can hold
# several closures, so each stays well below that.
_LARGEST_CLOSURE = 24 << 20
_PIECE = 8 << 20
_SHARED_COLUMN = "shared"


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def task_slots(spark: SparkSession) -> int:
    """How many tasks can run at once. Connect does not say, so ask how it would split a range."""
    if is_connect(spark):
        return spark.range(100_000).select(F.spark_partition_id()).distinct().count()
    return spark.sparkContext.defaultParallelism


@contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    """Keep `frame` at hand inside the block, and leave nothing behind.

    Where caching is refused, as on serverless, it is staged in a table of the current schema, or
    of the schema that TRUSTREC_SCRATCH_SCHEMA names.
    """
    with ExitStack() as cleanup:
        try:
            level = frame.storageLevel
            if not (level.useMemory or level.useDisk):  # else the caller's own cache: leave it
                cleanup.callback(frame.persist().unpersist)
        except (PySparkException, NotImplementedError):
            schema = os.environ.get("TRUSTREC_SCRATCH_SCHEMA")
            table = f"{schema + '.' if schema else ''}trustrec_scratch_{uuid.uuid4().hex}"
            cleanup.callback(frame.sparkSession.sql, f"DROP TABLE IF EXISTS {table}")
            frame.write.saveAsTable(table)
            frame = frame.sparkSession.table(table)
        yield frame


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


class Shared(Generic[T]):
    """A value on the driver that every task of a `mapInArrow` needs.

    A task gets it as `read(batch)`, from a batch that starts with a row that `attach` chose.
    """

    def __init__(self, spark: SparkSession, value: T) -> None:
        self._broadcast: Any = None
        self._pieces: DataFrame | None = None
        self.read: Callable[[pa.RecordBatch], T]
        if not is_connect(spark):
            broadcast = self._broadcast = spark.sparkContext.broadcast(value)
            self.read = lambda batch: broadcast.value
            return
        payload = pickle.dumps(value, protocol=pickle.HIGHEST_PROTOCOL)
        if len(payload) <= _LARGEST_CLOSURE:
            self.read = lambda batch: pickle.loads(payload)
            return
        starts = range(0, len(payload), _PIECE)
        pieces = pd.DataFrame({"at": starts, "bytes": [payload[s : s + _PIECE] for s in starts]})
        self._pieces = spark.createDataFrame(pieces, "at long, bytes binary").agg(
            F.array_sort(F.collect_list(F.struct("at", "bytes")))["bytes"].alias(_SHARED_COLUMN)
        )
        self.read = lambda batch: pickle.loads(b"".join(batch[_SHARED_COLUMN][0].as_py()))

    def attach(self, frame: DataFrame, where: Column) -> DataFrame:
        """Join the value to the few rows that will read it, if it cannot travel any other way."""
        if self._pieces is None:
            return frame
        return frame.join(F.broadcast(self._pieces), where, "left")

    def release(self) -> None:
        """Free the copies now. Without this, Spark frees them once no frame refers to them."""
        if self._broadcast is not None:
            self._broadcast.destroy()
