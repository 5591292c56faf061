"""Tables and views of a catalog."""

from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.columns import name_parts, quoted
from trustrec_spark.distributed.platform import is_connect
from trustrec_spark.inputs.files import refuse_empty_parts
from trustrec_spark.inputs.listing import Listing, escaped


def read_table(spark: SparkSession, name: str, table: str) -> tuple[DataFrame, Listing | None]:
    """The rows and, where they can be known and may be rewritten, their files."""
    table = ".".join(map(quoted, name_parts(table)))
    frame = spark.table(table)
    details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()}
    storage = f"{details.get('Provider')} {details.get('InputFormat')}".lower()
    if "iceberg" in storage and is_connect(spark):
        return _current_snapshot(spark, table, frame), None
    if "delta" in storage or "iceberg" in storage:  # a scan of these reads one version
        return frame, None
    try:
        files = [escaped(unquote(file)) for file in frame.inputFiles()]
        listing = Listing.of(spark, files) if files else None
    except (PySparkException, Py4JJavaError):  # the right to a table is no right to its files
        return frame, None
    if listing:
        refuse_empty_parts(name, listing, columnar="parquet" in storage or "orc" in storage)
    return frame, listing


def _current_snapshot(spark: SparkSession, table: str, frame: DataFrame) -> DataFrame:
    """Connect would look the table up for each action, and pass over the cache after a commit."""
    for row in spark.table(f"{table}.refs").where("name = 'main'").collect():
        pinned = spark.read.option("versionAsOf", row.snapshot_id).table(table)
        if pinned.schema == frame.schema:  # a snapshot has the columns of its own time
            return pinned
    return frame
