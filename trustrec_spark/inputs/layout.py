"""How a delimited text file is laid out, judged from its first lines."""

import csv
import io
import re
from dataclasses import dataclass, field

import charset_normalizer
import clevercsv

from trustrec_spark.config.sources import Source
from trustrec_spark.errors import InputError
from trustrec_spark.inputs import names

PADDING = " \t\0\u00a0\ufeff"
_ENCODINGS = ["ascii", "utf_8", "utf_16", "latin_1"]  # the first that fits is taken
_PADDED = re.compile(r'\xa0|" +\w|\w +"')
_TOP = 50  # lines that may come before the header, and that the dialect is judged from


@dataclass(frozen=True)
class Layout:
    encoding: str  # one of _ENCODINGS
    delimiter: str
    aligned: bool  # runs of spaces separate the cells
    multiline: bool
    padded: bool  # some cells have more around them than the plain spaces that Spark trims
    width: int
    header: tuple[str, ...] | None
    not_data: tuple[tuple[str, ...], ...]  # a title above the header, a total below the data
    positions: dict[str, int] = field(hash=False)


def sniff(name: str, source: Source, sample: bytes, whole: bool) -> Layout | None:
    """The layout of a file that starts with `sample`, or None if it holds nothing."""
    encoding, text = _decode(source, sample)
    top = [line for line in text.splitlines() if line.strip(PADDING)][:_TOP]
    if not top:
        return None
    delimiter = source.delimiter or _delimiter(top, source)
    aligned = delimiter == " " and '"' not in text
    try:
        reader = csv.reader(
            io.StringIO(text.replace(delimiter, "\x1f"), newline=None),
            delimiter="\x1f",
            skipinitialspace=True,
        )
        cells = ([cell.replace("\x1f", delimiter).strip(PADDING) for cell in row] for row in reader)
        rows = [list(filter(None, row)) if aligned else row for row in cells if any(row)]
    except csv.Error as error:
        raise InputError(
            f"[{name}] is not delimited text, or leaves a quote open: {error}."
        ) from None
    if not rows:
        return None

    start, has_header = _find_start(rows, source)
    if has_header:
        width = len(rows[start])
        positions = names.positions_by_name(name, source, rows[start])
    else:
        widest = max(rows[start : start + _TOP], key=len)
        width, positions = len(widest), names.positions_in_order(name, source, widest)
    not_data = rows[:start]
    totalled = rows[-1][0].lower().rstrip(":") in ("total", "totals", "grand total", "sum")
    if whole and totalled and sum(row[0] == rows[-1][0] for row in rows) == 1:
        not_data.append(rows[-1])
    # Lines that may continue cannot be split among tasks, so this is only for files that need it.
    multiline = any("\n" in cell for row in rows if len(row) == width for cell in row)
    return Layout(
        encoding=encoding,
        delimiter=delimiter,
        aligned=aligned,
        multiline=multiline or encoding == "utf_16",
        padded=whole or bool(_PADDED.search(text)) or multiline or encoding == "utf_16",
        width=width,
        header=tuple(rows[start]) if has_header else None,
        not_data=tuple(map(tuple, not_data)),
        positions=positions,
    )


def _decode(source: Source, sample: bytes) -> tuple[str, str]:
    if source.encoding:
        encoding = source.encoding.replace("windows-1252", "latin-1").replace("-", "_")
    else:
        fits = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
        encoding = min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="utf_8")
    text = sample.decode("cp1252" if encoding == "latin_1" else encoding, errors="replace")
    return encoding, text.lstrip("\ufeff").replace("\0", "")


def _delimiter(top: list[str], source: Source) -> str:
    if re.match(r"[^,;\t ]+::", top[0]) and "::" in top[-1]:
        return "::"  # MovieLens; sniffers know only single characters
    # Tags, names and decimal commas hold delimiters too. Leave the sniffer only those that give
    # our column names or, failing that, that are on every line.
    lines = [line.replace('"', "") for line in top]
    naming = [m for m in ",;\t| " if any(names.names_columns(x.split(m), source) for x in lines)]
    regular = [mark for mark in ";\t," if all(mark in line for line in top[len(top) // 2 :])]
    candidates = naming or regular or list(",;\t| ")
    candidates = [mark for mark in candidates if mark != " " or len(source.required) > 1] or [","]
    dialect = clevercsv.Detector().detect("\n".join(top), delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]


def _find_start(rows: list[list[str]], source: Source) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    if source.header is not False:
        for at, row in enumerate(rows[:_TOP]):
            if names.names_columns(row, source):
                return at, True
    enough = min(2, len(source.required))
    filled = (at for at, row in enumerate(rows[:_TOP]) if sum(map(bool, row)) >= enough)
    start = next(filled, 0)
    if source.header is not None:
        return start, source.header
    return start, names.looks_like_header(rows[start], rows[start + 1 : start + _TOP])
