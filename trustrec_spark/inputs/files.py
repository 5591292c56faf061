"""Files, folders and globs, listed and sampled through Spark so that any path it can read works."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from pathlib import Path, PurePosixPath

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.config.sources import Source
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.delimited import read_delimited
from trustrec_spark.inputs.layout import Layout, sniff
from trustrec_spark.inputs.listing import Listing, escaped
from trustrec_spark.inputs.names import listed
from trustrec_spark.inputs.raw import Raw

_SAMPLE_LINES, _SAMPLE_LINE_BYTES = 5_000, 1 << 16
_SNIFFED_FILES = 16  # more files than this are a program's output, and taken to be alike
_PART = re.compile(r"/(part-|\d+_\d+)[^/]*$")
_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".orc": "orc"}
_SUFFIXES |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
_SUFFIXES |= dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), "csv")
COLUMNAR = ("parquet", "orc")
_STARTS = {rb"PAR1": "parquet", rb"ORC[^\w,;\t ]": "orc", rb"\s*(\[\s*)?\{": "json"}


def list_files(spark: SparkSession, name: str, path: str) -> Listing:
    try:
        return Listing.of(spark, [_pattern(path)])
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        raise InputError(f"[{name}] path does not exist: {path}") from None


def refuse_empty_parts(name: str, listing: Listing, columnar: bool) -> None:
    """Parquet and ORC files have a footer even without rows, but Spark skips one of no bytes."""
    parts = [file for file in listing.stamps if _suffix_format(file) in COLUMNAR]
    if columnar:  # Hive's parts have no extension. Beside parts that do, other files are markers.
        unnamed = (file for file in listing.stamps if not file.endswith("$folder$"))
        parts += [file for file in unnamed if not parts or _PART.search(file)]
    if empty := sorted({file for file in parts if listing.stamps[file] is None}):
        others = f" and {len(empty) - 1:,} more" if len(empty) > 1 else ""
        raise InputError(
            f"[{name}] has a file of 0 bytes, so rows are missing: {empty[0]}{others}.\n"
            "Write it again or, if it is meant to hold nothing, delete it."
        )


def file_format(spark: SparkSession, name: str, path: str, listing: Listing) -> str:
    """By the files' extension or, where that says nothing, by how the first one starts."""
    files = list(listing.stamps)
    # A part with neither bytes nor an extension says nothing about the others.
    telling = [f for f in files if listing.stamps[f] or _suffix_format(f) or not _PART.search(f)]
    by_format = {_suffix_format(file): file for file in telling}
    if "parquet" in by_format and not files[0].endswith(path) and _has_delta_log(spark, path):
        return "delta"  # as plain Parquet it would bring deleted rows back
    if len(by_format) > 1:
        raise InputError(
            f"[{name}] holds files of different kinds: "
            f"{listed([file.rpartition('/')[2] for file in by_format.values()])}.\n"
            "Choose among them with a glob, such as folder/*.csv, or set `format`."
        )
    if known := next(iter(by_format), "csv"):
        return known
    start = _sample(spark, name, next(filter(listing.stamps.get, files), files[0]))[0]
    return next((kind for opening, kind in _STARTS.items() if re.match(opening, start)), "csv")


def read_typed(spark: SparkSession, name: str, path: str, files: list[str], kind: str) -> DataFrame:
    """Formats that name and type their own columns."""
    # Spark either descends into folders or reads `key=value` folders as columns.
    partitioned = any("=" in PurePosixPath(file).parent.name for file in files)
    reader = spark.read if partitioned or kind == "delta" else _recursive(spark)
    if kind == "json" and _sample(spark, name, files[0])[0].lstrip().startswith(b"["):
        reader = reader.option("multiLine", True)
    return reader.format(kind).load(path if kind == "delta" else _pattern(path))


def read_text(spark: SparkSession, name: str, source: Source, files: list[str]) -> Raw | None:
    """Delimited files, each by its own layout. None if they are all empty."""
    alike: dict[Layout, list[str]] = defaultdict(list)
    encoding_unproven = False
    for file in files:
        sample, whole = _sample(spark, name, file)
        if layout := sniff(name, source, sample, whole and len(files) <= _SNIFFED_FILES):
            encoding_unproven |= sample.isascii() and not source.encoding
            if len(files) > _SNIFFED_FILES:
                alike[layout] = [_pattern(str(source.path))]
                break
            alike[layout].append(escaped(file))
    if not alike:
        return None

    frames = [read_delimited(_recursive(spark), alike[each], each, source) for each in alike]
    frame = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    first = next(iter(alike))
    header = first.header or [str(at + 1) for at in range(first.width)]
    raw = Raw(name, source, frame, {ours: header[at] for ours, at in first.positions.items()})
    raw.untyped = raw.costly = True
    raw.encoding_unproven = encoding_unproven
    raw.notes += unused_columns(name, header, first.positions)
    if skipped := [" ".join(filter(None, row)) for layout in alike for row in layout.not_data]:
        raw.notes.append(f"[{name}] lines outside the table were skipped: {listed(skipped, 3)}")
    return raw


def unused_columns(name: str, header: Sequence[str], positions: dict[str, int]) -> list[str]:
    """A note, since a column such as `date` may only be waiting for its mapping."""
    unused = [cell for at, cell in enumerate(header) if cell and at not in positions.values()]
    return [f"[{name}] columns not used: {listed(unused)}"] if unused else []


def _suffix_format(file: str) -> str | None:
    suffixes = reversed(PurePosixPath(file.lower()).suffixes)
    return next((_SUFFIXES[suffix] for suffix in suffixes if suffix in _SUFFIXES), None)


def _sample(spark: SparkSession, name: str, file: str) -> tuple[bytes, bool]:
    """The start of a file, decompressed but not decoded, and whether that is all of it."""
    line = F.substring(F.col("value").cast("binary"), 1, _SAMPLE_LINE_BYTES)
    rows = spark.read.text(escaped(file), lineSep="\n").select(line).head(_SAMPLE_LINES)
    sample = b"\n".join(row[0] for row in rows)
    if sample.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"[{name}] {file} is a workbook or a zip archive. Save it as CSV.")
    whole = len(rows) < _SAMPLE_LINES and all(len(row[0]) < _SAMPLE_LINE_BYTES for row in rows)
    return sample, whole


def _has_delta_log(spark: SparkSession, path: str) -> bool:
    log = f"{_pattern(path)}/_delta_log/*.json"
    try:  # named twice, since for a single path that is missing Spark logs a stack trace
        return bool(spark.read.text([log, log]).inputFiles())
    except AnalysisException as error:
        return "DELTA" in str(error).partition("]")[0]  # Delta itself may refuse the look


def _recursive(spark: SparkSession) -> DataFrameReader:
    return spark.read.option("recursiveFileLookup", True)


def _pattern(path: str) -> str:
    """Spark reads every path as a glob, which `ratings [copy].csv` is not."""
    return escaped(path) if Path(path).exists() else path
