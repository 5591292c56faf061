"""Scratch tables, which stand in for a cache, and dropping those that a killed run left.

A table's owner shows in two ways that it is alive. It locks a local file, which tells a later run
on the same machine at once. For other machines it renews a lease in the table's properties.
"""

import os
import re
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

_PREFIX = "trustrec_scratch_"
_NAME = re.compile(rf"{_PREFIX}(?:(?P<created>\d+)_)?[0-9a-f]{{32}}")  # 0.1.0 wrote no time
_RENEWED = "trustrec.renewed"
_LEASE_SECONDS = 6 * 3600  # over before the next night, and far more than clocks differ
_RENEWAL_SECONDS = 600


@contextmanager
def staged(frame: DataFrame) -> Iterator[DataFrame]:
    """`frame` as a table of the current schema, or of the one in TRUSTREC_SCRATCH_SCHEMA."""
    spark, schema = frame.sparkSession, os.environ.get("TRUSTREC_SCRATCH_SCHEMA")
    _drop_abandoned(spark, schema)
    name = f"{_PREFIX}{int(time.time())}_{uuid.uuid4().hex}"
    table = _qualified(schema, name)
    with _lock_file(name).open("x") as file:
        _take_lock(file)
        try:
            # Spark registers a table after writing it, so a killed write would leave files that no
            # table names.
            frame.limit(0).write.saveAsTable(table)
            with _leased(spark, table):
                frame.write.insertInto(table)
                yield spark.table(table)
        finally:
            spark.sql(f"DROP TABLE IF EXISTS {table}")
            file.close()
            _lock_file(name).unlink(missing_ok=True)


def _drop_abandoned(spark: SparkSession, schema: str | None) -> None:
    listed = spark.sql(f"SHOW TABLES {f'IN {schema}' if schema else ''} LIKE '{_PREFIX}*'")
    for row in listed.collect():
        if match := _NAME.fullmatch(name := row["tableName"]):
            table = _qualified(schema, name)
            # The table may have just gone, or belong to someone else.
            with suppress(PySparkException, PermissionError):
                if _is_abandoned(spark, table, match):
                    spark.sql(f"DROP TABLE IF EXISTS {table}")
                    _lock_file(name).unlink(missing_ok=True)


def _is_abandoned(spark: SparkSession, table: str, name: re.Match[str]) -> bool:
    if sys.platform != "win32":
        with suppress(OSError), _lock_file(name[0]).open("r+") as file:
            return _take_lock(file)
    properties = {row[0]: row[1] for row in spark.sql(f"SHOW TBLPROPERTIES {table}").collect()}
    if renewed := properties.get(_RENEWED, name["created"]):
        return time.time() - int(renewed) > _LEASE_SECONDS
    _renew(spark, table)  # its age is unknown, so its lease starts now
    return False


@contextmanager
def _leased(spark: SparkSession, table: str) -> Iterator[None]:
    done = threading.Event()

    def keep_renewing() -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with suppress(PySparkException):  # the lease outlasts many failed renewals
                _renew(spark, table)

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _renew(spark: SparkSession, table: str) -> None:
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('{_RENEWED}' = '{int(time.time())}')")


def _take_lock(file: IO[str]) -> bool:
    """Whether the lock was free. The system releases it however its process ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _lock_file(name: str) -> Path:
    return Path(tempfile.gettempdir(), f"{name}.lock")


def _qualified(schema: str | None, name: str) -> str:
    return f"{schema}.{name}" if schema else name
