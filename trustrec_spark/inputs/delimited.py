"""Delimited text, parsed by Spark according to a sniffed layout."""

from collections.abc import Iterable
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F

from trustrec_spark.config.sources import Source
from trustrec_spark.inputs.layout import PADDING, Layout
from trustrec_spark.inputs.names import simplified
from trustrec_spark.inputs.raw import EXTRA_FIELDS, MISFIT, OTHER_HEADER

_CHARSETS = {"ascii": "UTF-8", "utf_8": "UTF-8", "utf_16": "UTF-16", "latin_1": "ISO-8859-1"}
# Spark 4 refuses windows-1252, which is Latin-1 but for these 32 codes.
_WINDOWS_CODES = [code for code in range(0x80, 0xA0) if code not in b"\x81\x8d\x8f\x90\x9d"]
_NO_VALUE = ("", "\\N", "NULL", "#N/A")


def read_delimited(
    reader: DataFrameReader, paths: list[str], layout: Layout, source: Source
) -> DataFrame:
    """Our columns as trimmed text or null, without headers, titles and empty rows."""
    cells = _cells(reader, paths, layout)
    row = [F.col(name) for name in cells.columns]
    ours = {name: row[at] for name, at in layout.positions.items()}

    # Spark cannot skip lines by number, but it can by content, and in every file of a folder.
    is_data = ~_all(cell == "" for cell in row)
    for skipped in layout.not_data:
        is_data &= ~_all(cell == text for cell, text in zip(row, (*skipped, ""), strict=False))
    misfit = F.when(row[-1] != "", EXTRA_FIELDS)
    if layout.header:
        header = [simplified(name) for name in layout.header]
        is_data &= ~_all(F.lower(row[at]) == header[at] for at in layout.positions.values())
        names = [name for name in header if name]
        if len(source.required) > 1:
            other = _all(F.lower(ours[name]).isin(names) for name in source.required)
            misfit = misfit.when(other, OTHER_HEADER)
    values = (F.when(~cell.isin(*_NO_VALUE), cell).alias(name) for name, cell in ours.items())
    return cells.where(is_data).select(*values, misfit.alias(MISFIT))


def _cells(reader: DataFrameReader, paths: list[str], layout: Layout) -> DataFrame:
    """Each row's cells and one more, never null."""
    reader = reader.options(
        encoding=_CHARSETS[layout.encoding],
        multiLine=layout.multiline,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        escape='"',
    )
    names = [f"c{at}" for at in range(layout.width + 1)]
    if layout.aligned:
        lines = reader.csv(paths, schema="line string", sep="\x1f")
        frame = lines.select(F.split("line", " +").alias("cells"))
        cells = [F.get("cells", at) for at in range(len(names))]
    else:
        # With a column that is never selected, Spark pads a short row. Without one it would
        # throw and catch an exception for each.
        schema = ", ".join(f"{name} string" for name in (*names, "unused"))
        frame = reader.csv(paths, schema=schema, sep=layout.delimiter)
        cells = [F.col(name) for name in names]
    if layout.encoding == "latin_1":
        codes = bytes(_WINDOWS_CODES)
        cells = [F.translate(c, codes.decode("latin-1"), codes.decode("cp1252")) for c in cells]
    if layout.padded:
        cells = [F.btrim(cell, F.lit(PADDING)) for cell in cells]
    return frame.select(
        *(F.coalesce(c, F.lit("")).alias(n) for c, n in zip(cells, names, strict=True))
    )


def _all(conditions: Iterable[Column]) -> Column:
    return reduce(and_, conditions)
