"""Users' names of columns and tables: found as Spark finds them, and never parsed as SQL."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from trustrec_spark.errors import InputError


def quoted(name: str) -> str:
    """One part of a table or column name, safe to put in SQL."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column with exactly this name, dots and backticks included."""
    return F.col(quoted(name))


def has_column(frame: DataFrame, name: str) -> bool:
    return name.lower() in map(str.lower, frame.columns)


def require_columns(frame: DataFrame, role: str, *names: str) -> None:
    """`role` names the frame in the error, in the plural."""
    if missing := [name for name in names if not has_column(frame, name)]:
        raise InputError(
            f"The {role} have no column {quoted(missing[0])}. "
            f"They have: {', '.join(frame.columns)}."
        )


def type_of(frame: DataFrame, name: str, role: str = "rows") -> DataType:
    """The type of a column that must exist."""
    require_columns(frame, role, name)
    alike = [field for field in frame.schema if field.name.lower() == name.lower()]
    return max(alike, key=lambda field: field.name == name).dataType


def name_parts(name: str) -> list[str]:
    """The parts of `catalog.schema.table`. A part with a dot in it goes in backticks."""
    parts = re.findall(r"(?:^|\.)(?:`((?:[^`]|``)+)`(?=\.|$)|([^.]*))", name)
    return [bare or inside.replace("``", "`") for inside, bare in parts]
