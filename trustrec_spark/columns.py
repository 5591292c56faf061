"""Users' names as Spark identifiers, so that no name is ever parsed as SQL."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F


def quoted(name: str) -> str:
    """One part of a table or column name, safe to put in SQL."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column with exactly this name, dots and backticks included."""
    return F.col(quoted(name))


def name_parts(name: str) -> list[str]:
    """The parts of `catalog.schema.table`. A part with a dot in it goes in backticks."""
    parts = re.findall(r"(?:^|\.)(?:`((?:[^`]|``)+)`(?=\.|$)|([^.]*))", name)
    return [bare or inside.replace("``", "`") for inside, bare in parts]
