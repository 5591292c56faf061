"""From a config section to a Raw input: files, catalog tables and databases."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.columns import name_parts
from trustrec_spark.config.schema import Config
from trustrec_spark.config.secrets import redact
from trustrec_spark.config.sources import Jdbc, Source
from trustrec_spark.errors import InputError
from trustrec_spark.inputs import files
from trustrec_spark.inputs.names import positions_by_name
from trustrec_spark.inputs.raw import BAD_JSON, MISFIT, Raw
from trustrec_spark.inputs.tables import read_table

_UNPARSED = "_corrupt_record"  # where Spark puts a line that is not JSON


def read(spark: SparkSession, name: str, source: Source) -> Raw:
    if source.table is not None:
        frame, below = read_table(spark, name, source.table)
        return replace(_renamed(name, source, frame), listing=below)
    if source.jdbc is not None:
        return _renamed(name, source, _read_jdbc(spark, source.jdbc))

    path = str(source.path)
    listing = files.list_files(spark, name, path)
    kind = source.format or files.file_format(spark, name, path, listing)
    if kind == "delta":  # its log says which files count, and none of them is ever rewritten
        return _read_files(spark, name, source, list(listing.stamps), kind)
    files.refuse_empty_parts(name, listing, columnar=kind in files.COLUMNAR)
    return replace(_read_files(spark, name, source, list(listing.stamps), kind), listing=listing)


def _read_files(spark: SparkSession, name: str, source: Source, found: list[str], kind: str) -> Raw:
    if kind == "csv" or not found:
        return files.read_text(spark, name, source, found) or _empty(spark, name, source)
    frame = files.read_typed(spark, name, str(source.path), found, kind)
    if frame.columns == [_UNPARSED]:
        raise InputError(f"[{name}] is not JSON Lines: each line must be one whole object.")
    if not frame.columns:
        return _empty(spark, name, source)
    raw = _renamed(name, source, frame)
    raw.costly = kind == "json"
    return raw


@contextmanager
def explained(name: str, config: Config) -> Iterator[None]:
    """Turn Spark's failure to read an input into one line, with no stack trace and no secret."""
    try:
        yield
    except InputError as error:
        raise InputError(redact(str(error), config)) from None
    except (PySparkException, Py4JJavaError) as error:
        lines = redact(str(error), config).splitlines()
        causes = [line for line in lines if line.startswith(("Caused by: ", ": "))]
        said = dict.fromkeys([*causes[:1], *causes[-1:]] or lines[:1])
        cause = " ".join(re.sub(r"^(Caused by)?: ([\w$]+\.)*", "", line)[:400] for line in said)
        raise InputError(f"[{name}] cannot be read: {cause}") from None


def _renamed(name: str, source: Source, frame: DataFrame) -> Raw:
    header = frame.columns
    positions = positions_by_name(name, source, header)
    # By position, so that no name of the user's is ever parsed.
    numbered = frame.toDF(*(f"c{at}" for at in range(len(header))))
    their_names = {column: header[at] for column, at in positions.items()}
    ours = [F.col(f"c{at}").alias(column) for column, at in positions.items()]
    if _UNPARSED in header:
        positions[MISFIT] = at = header.index(_UNPARSED)
        ours.append(F.when(F.col(f"c{at}").isNotNull(), BAD_JSON).alias(MISFIT))
    frame = numbered.select(*ours)
    # A staged table cannot have a column of no type.
    typeless = {c: F.col(c).cast("string") for c, kind in frame.dtypes if kind == "void"}
    raw = Raw(name, source, frame.withColumns(typeless) if typeless else frame, their_names)
    raw.notes += files.unused_columns(name, header, positions)
    return raw


def _empty(spark: SparkSession, name: str, source: Source) -> Raw:
    columns = (F.lit(None).cast("string").alias(column) for column in source.required)
    return Raw(name, source, spark.range(0).select(*columns), {}, untyped=True)


def _read_jdbc(spark: SparkSession, jdbc: Jdbc) -> DataFrame:
    options = {**jdbc.options, "url": jdbc.url}
    options.setdefault("fetchsize", 10_000)  # PostgreSQL's driver would hold the whole table
    if jdbc.table is not None:
        mark = "`" if jdbc.url.startswith(("jdbc:mysql", "jdbc:mariadb")) else '"'
        parts = (mark + part.replace(mark, mark * 2) + mark for part in name_parts(jdbc.table))
        options["dbtable"] = ".".join(parts)
    if jdbc.query is not None:
        options["query"] = jdbc.query
    if jdbc.user is not None:
        options["user"] = jdbc.user
    if jdbc.password is not None:
        options["password"] = jdbc.password.get_secret_value()
    return spark.read.format("jdbc").options(**options).load()
