"""How Parquet, Delta and Iceberg tables each take and drop a run's rows.

Every table is partitioned by `run_key`, so that a run neither rewrites nor conflicts with another.
"""

import os
import uuid
from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.warehouse.records import RUN_KEY, RunRecord


class TableFormat:
    """A format that commits each append in one step."""

    name: str
    log_partition: str | None = None

    def __init__(self, spark: SparkSession, schema: Sequence[str]) -> None:
        self._spark, self._sql = spark, spark.sql
        self._schema = schema  # its parts, quoted

    def create(self, name: str, definition: str) -> None:
        table = ".".join([*self._schema, f"`{name}`"])
        self._sql(f"CREATE TABLE IF NOT EXISTS {table} {definition}")

    def append(self, table: str, rows: DataFrame, column: str, value: str) -> None:
        """Add rows that all have `value` in `column`."""
        rows.withColumn(column, F.lit(value)).writeTo(table).append()

    def check_files(self, table: str, key: str) -> None:
        """The table lists its files and their sizes, so a read notices any damage."""

    def delete(self, table: str, runs: Sequence[RunRecord]) -> None:
        keys = ", ".join(repr(run.key) for run in runs)
        self._sql(f"DELETE FROM {table} WHERE {RUN_KEY} IN ({keys})")

    def vacuum(self, table: str) -> None:
        """Free deleted files, within the table's own period of time travel."""


class Delta(TableFormat):
    name = "delta"

    def create(self, name: str, definition: str) -> None:
        try:
            super().create(name, definition)
        except AnalysisException as error:
            if "NON_EMPTY_LOCATION" not in str(error):
                raise
            # Delta writes its log before it tells the metastore, and a run died in between.
            # Delta adopts the folder only if its columns and properties are those given.
            folder = _location(self._sql(f"DESCRIBE SCHEMA {'.'.join(self._schema)}"))
            super().create(name, f"{definition} LOCATION {_text(f'{folder}/{name}')}")

    def vacuum(self, table: str) -> None:
        self._sql(f"VACUUM {table}")


class Iceberg(TableFormat):
    name = "iceberg"

    def vacuum(self, table: str) -> None:
        catalog = self._schema[0]
        for procedure in ("expire_snapshots", "remove_orphan_files"):
            self._sql(f"CALL {catalog}.system.{procedure}(table => {_text(table)})")


class Parquet(TableFormat):
    """Files go straight to the partition's folder, and then the metastore learns of it.

    Spark's own append is not atomic, and two at once share one temporary folder.
    """

    name = "parquet"
    log_partition = "batch"

    def append(self, table: str, rows: DataFrame, column: str, value: str) -> None:
        folder = self._folder(table, column, value)
        rows.write.parquet(folder)
        self._sql(
            f"ALTER TABLE {table} ADD PARTITION ({column} = {value!r}) LOCATION {_text(folder)}"
        )

    def replace(self, table: str, rows: DataFrame, column: str, value: str) -> None:
        """Give a partition new rows in one step. Its old files stay where they are."""
        folder = f"{self._folder(table, column, value)}.{uuid.uuid4().hex[:8]}"
        rows.write.parquet(folder)
        self._sql(
            f"ALTER TABLE {table} PARTITION ({column} = {value!r}) SET LOCATION {_text(folder)}"
        )

    def check_files(self, table: str, key: str) -> None:
        self._sql(f"REFRESH TABLE {table}")
        # To merge schemas, Spark opens every file.
        self._spark.read.parquet(self._folder(table, RUN_KEY, key), mergeSchema=True)

    def _folder(self, table: str, column: str, value: str) -> str:
        return f"{_location(self._sql(f'DESCRIBE TABLE EXTENDED {table}'))}/{column}={value}"

    def delete(self, table: str, runs: Sequence[RunRecord]) -> None:
        stored = {row[0] for row in self._sql(f"SHOW PARTITIONS {table}").collect()}
        # A failed run may have left files but no partition. Dropping one deletes its folder.
        unlisted = [f"PARTITION ({RUN_KEY} = {r.key!r})" for r in runs if r.status == "failed"]
        listed = [
            f"PARTITION ({RUN_KEY} = {run.key!r})"
            for run in runs
            if f"{RUN_KEY}={run.key}" in stored and run.status != "failed"
        ]
        if unlisted:
            self._sql(f"ALTER TABLE {table} ADD IF NOT EXISTS {' '.join(unlisted)}")
        if listed or unlisted:
            self._sql(f"ALTER TABLE {table} DROP IF EXISTS {', '.join(listed + unlisted)} PURGE")


FORMATS = {kind.name: kind for kind in (Parquet, Delta, Iceberg)}


def catalog_class(spark: SparkSession, catalog: str) -> str:
    """The name of the class that implements a catalog, in lower case, or ""."""
    if "DATABRICKS_RUNTIME_VERSION" in os.environ:  # serverless refuses to show the setting
        return "delta"
    return str(spark.conf.get(f"spark.sql.catalog.{catalog}", "")).lower()


def default_format(spark: SparkSession, catalog: str) -> str:
    implementation = catalog_class(spark, catalog)
    if "iceberg" in implementation:
        return Iceberg.name
    if "delta" in implementation or catalog != "spark_catalog":
        return Delta.name
    return Parquet.name


def _location(description: DataFrame) -> str:
    return [row[1] for row in description.collect() if row[0] == "Location"][-1]


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
