"""A table as one CSV or Parquet file."""

import uuid
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow.csv
import pyarrow.parquet
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField

from trustrec_spark.columns import column
from trustrec_spark.errors import ConfigError
from trustrec_spark.warehouse.streaming import arrow_pieces, flat

# What a spreadsheet would evaluate, but for a plain signed number.
_FORMULA = r"^(?![+-]\d+(\.\d+)?\z)(\s*[=+\-@]|[\t\r])"


def require_export_target(file: Path) -> None:
    if file.suffix.lower() not in (".csv", ".parquet"):
        raise ConfigError(f"Cannot export to {file}: its name must end in .csv or .parquet.")
    if file.is_dir() or not file.parent.is_dir():
        problem = "it is a folder" if file.is_dir() else f"there is no folder {file.parent}"
        raise ConfigError(f"Cannot export to {file}: {problem}.")


def export(rows: DataFrame, file: Path) -> int:
    """Write `rows` and return how many. An existing file is replaced only by a complete one."""
    require_export_target(file)
    if "rank" in rows.columns:  # each list in one piece and in order
        rows = rows.orderBy(*map(column, rows.columns[: rows.columns.index("rank") + 1]))
    draft = file.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as sink:
            count = _write(rows, sink, as_csv=file.suffix.lower() == ".csv")
        draft.replace(file)
    except PermissionError as error:
        raise ConfigError(f"Cannot export to {file}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
    return count


def _write(rows: DataFrame, sink: BinaryIO, as_csv: bool) -> int:
    if as_csv:
        rows = rows.select(*map(_cell, rows.schema))
    pieces = arrow_pieces(rows)
    first = next(pieces, None) or _no_rows(rows)
    writer = pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter
    count = 0
    with writer(sink, first.schema) as out:
        for piece in chain([first], pieces):
            out.write_table(piece)
            count += piece.num_rows
    return count


def _no_rows(like: DataFrame) -> pyarrow.Table:
    """Spark has no public way from its schema to Arrow's, so pass a row of nulls through."""
    nulls = (F.lit(None).cast(field.dataType).alias(field.name) for field in like.schema)
    (piece,) = arrow_pieces(like.sparkSession.range(1, numPartitions=1).select(*nulls))
    return piece.slice(0, 0)


def _cell(field: StructField) -> Column:
    value = flat(field)
    if not isinstance(field.dataType, StringType):
        return value
    as_text = F.when(value.rlike(_FORMULA), F.concat(F.lit("'"), value)).otherwise(value)
    return as_text.alias(field.name)
