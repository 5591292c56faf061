"""One copy of an input for the whole run, and the proof that it stayed the same."""

import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.distributed.platform import cached, is_connect
from trustrec_spark.errors import InputError

_READ_FAILURES = ("FAILED_READ_FILE", "FileNotFoundException", "NotFoundException", "while reading")


@dataclass(frozen=True)
class Snapshot:
    name: str  # the config's section
    rows: DataFrame
    first_checksum: int | None

    def require_unchanged(self) -> None:
        """Spark silently reads a lost part of a cache from the source again, so compare."""
        try:
            if self.rows.agg(checksum(self.rows)).collect()[0][0] == self.first_checksum:
                return
        except (PySparkException, Py4JJavaError) as error:
            if not is_read_failure(error):
                raise
        raise InputError(
            f"[{self.name}] changed during the run, and Spark lost its copy of the rows that "
            "were first read. Run again."
        )


def is_read_failure(error: Exception) -> bool:
    """Whether Spark found a file to be gone or rewritten."""
    return any(sign in str(error) for sign in _READ_FAILURES)


def checksum(rows: DataFrame) -> Column:
    """The same for any order of the rows. Half of each hash is dropped so that the sum fits."""
    return F.sum(F.shiftright(F.xxhash64(*rows.columns), 32))


def held(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    """A cache that no write to the source refreshes, and that can be rebuilt if it is lost.

    Spark refreshes every cache whose plan shows a path or table that the session writes to, so the
    source is hidden from the plan. A local checkpoint would not survive a lost executor.
    """
    spark = frame.sparkSession
    if is_connect(spark):
        # The search does not enter subqueries. The name keeps two runs from sharing a cache.
        view = _view(frame, cleanup)
        hidden = spark.sql(f"SELECT t.* FROM (SELECT '{view}'), LATERAL (SELECT * FROM {view}) t")
    else:
        java: Any = frame._jdf
        rows = java.queryExecution().toRdd()  # `rdd` would convert each row twice
        hidden = DataFrame(
            spark._jsparkSession.internalCreateDataFrame(rows, java.schema(), False), spark
        )
    return cleanup.enter_context(cached(hidden))


def resolved(frame: DataFrame, cleanup: ExitStack) -> DataFrame:
    """With its files listed once. Connect would list them again for each action."""
    spark = frame.sparkSession
    return spark.table(_view(frame, cleanup)) if is_connect(spark) else frame


def _view(frame: DataFrame, cleanup: ExitStack) -> str:
    name = f"trustrec_input_{uuid.uuid4().hex}"
    frame.createTempView(name)
    cleanup.callback(frame.sparkSession.catalog.dropTempView, name)
    return name
