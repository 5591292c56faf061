"""Times, tags and numbers, in the forms that DataFrames hold them."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.columns import column, has_column, quoted, type_of


def finite(number: Column) -> Column:
    """The number, or null in place of NaN and infinity."""
    return F.when(F.abs(number) < float("inf"), number)  # Spark orders NaN above infinity


def seconds_of_epoch(number: Column) -> Column:
    """Epoch seconds, milli-, micro- or nanoseconds, told apart by size, as seconds.

    10^11 seconds is the year 5138, and 10^11 milliseconds is 1973.
    """
    size = F.abs(number)
    unit = F.when(size < 1e11, 1.0).when(size < 1e14, 1e3).when(size < 1e17, 1e6)
    return number / unit.when(size < 1e20, 1e9)


def seconds(frame: DataFrame, name: str = "timestamp") -> Column:
    """The column in epoch seconds; null where it is no time."""
    time, kind = column(name), type_of(frame, name)
    if isinstance(kind, T.NumericType | T.NullType):
        return seconds_of_epoch(time.cast("double"))
    if isinstance(kind, T.StringType):
        number = F.expr(f"try_cast({quoted(name)} AS double)")
        written = F.try_to_timestamp(time).cast("double")
        return F.when(time.substr(5, 1) == "-", written).otherwise(seconds_of_epoch(number))
    return time.cast("timestamp").cast("double")


def tag_list(frame: DataFrame, delimiter: str | None = None) -> Column | None:
    """The tags of each row as an array, from `tags` or else `tag`: an array, or delimited text."""
    name = next((name for name in ("tags", "tag") if has_column(frame, name)), None)
    if name is None:
        return None
    if isinstance(type_of(frame, name), T.ArrayType):
        return F.array_remove(F.array_compact(F.col(name).cast("array<string>")), "")
    text = F.trim(F.col(name).cast("string"))
    if delimiter == "":
        return F.array_remove(F.array_compact(F.array(text)), "")
    # One `tag` is free text that may well hold a comma.
    marks = delimiter or ("|,;" if name == "tags" else "|")
    pattern = re.escape(delimiter) if delimiter else f"[{marks}]"
    may_split = F.lit(False)
    for mark in [delimiter] if delimiter else marks:
        may_split |= text.contains(mark)
    # An array as pandas or JSON prints it: ['a', 'b'].
    printed = F.regexp_replace(text, r"""^\[['"]?|['"]?\]$|['"](?=,)|(?<=,) ?['"]""", "")
    tags = (
        F.when(
            text.startswith("['") | text.startswith('["') | (text == "[]"), F.split(printed, ",")
        )
        .when(may_split, F.split(text, rf"\s*{pattern}\s*"))  # a regex only for rows that need it
        .when(text.isNotNull(), F.array(text))
    )
    return F.array_remove(tags, "")
