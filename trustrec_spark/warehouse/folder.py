"""The local warehouse: Parquet files in a folder.

    log/POSITION_RUN_KEY.parquet, and the same again as .copy.parquet
    tables/NAME/GENERATION/run_key=RUN_KEY/*.parquet
    metastore_db/    the embedded catalog, which holds only views of those files

The files are the whole truth, so the folder can be moved, and read while a run writes to it.
"""

import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from trustrec_spark.columns import quoted
from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse import embedded
from trustrec_spark.warehouse.records import (
    ENTRY_COLUMNS,
    RUN_KEY,
    Damage,
    Entry,
    Log,
    RunRecord,
    StoredTable,
)
from trustrec_spark.warehouse.recovery import batch_name, recovered


def read_log(root: Path) -> Log:
    files = (root / "log").glob("[!._]*.parquet")
    return recovered((str(file), file.name.partition(".")[0], _entries(file)) for file in files)


def read_entries(root: Path) -> list[Entry]:
    return read_log(root).entries


def _entries(file: Path) -> list[Entry]:
    content = file.read_bytes()  # apart, since a file that we may not open is not damaged
    try:
        rows = pq.ParquetFile(pa.BufferReader(content)).read(list(Entry._fields)).to_pylist()
        return [Entry(**row) for row in rows]
    except (pa.ArrowException, OSError, TypeError, ValueError):
        return []


def run_folder(root: Path, table: StoredTable, key: str) -> Path:
    return root / "tables" / table.name / table.generation / f"{RUN_KEY}={key}"


class FolderStore:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._spark = spark
        self._root = Path(path).resolve()
        self.location = str(self._root)
        self.log_relation = _files(self._root / "log")

    def prepare(self) -> None:
        try:
            (self._root / "log").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WarehouseError(f"Cannot create {self._root}: {error.strerror}.") from None

    def read_log(self) -> Log:
        return read_log(self._root)

    def repair(self, damage: Damage) -> None:
        for file in map(Path, damage.files):
            shutil.copyfile(file, file.with_name(f"_{file.name}.damaged"))
        written = self._write_batch(damage.batch, damage.entries) if damage.entries else []
        for file in set(map(Path, damage.files)) - set(written):
            file.unlink(missing_ok=True)

    def log_frame(self) -> DataFrame:
        reader = self._spark.read.schema(ENTRY_COLUMNS).option("ignoreCorruptFiles", True)
        return reader.parquet(_pattern(self._root / "log"))

    def append(self, entries: list[Entry]) -> None:
        self._write_batch(batch_name(entries), entries)

    def _write_batch(self, name: str, entries: list[Entry]) -> list[Path]:
        files = [self._root / "log" / f"{name}{copy}.parquet" for copy in ("", ".copy")]
        # Every reader skips names that start with a dot.
        drafts = [f.with_name(f".{uuid.uuid4().hex}_{entries[0].run_key}") for f in files]
        for draft in drafts:
            pq.write_table(pa.Table.from_pylist([entry._asdict() for entry in entries]), draft)
            _flush(draft)
        return [draft.replace(file) for draft, file in zip(drafts, files, strict=True)]

    def relation(self, table: StoredTable) -> str:
        return _files(run_folder(self._root, table, "").parent)

    def write(self, table: StoredTable, key: str, rows: DataFrame) -> int:
        folder = run_folder(self._root, table, key)
        local = str(self._spark.conf.get("spark.master", "local")).startswith("local")
        written = Observation()
        if not local:
            rows = rows.observe(written, F.count(F.lit(1)).alias("rows"))
        rows.write.parquet(f"file:{folder}")
        files = list(folder.glob("*.parquet"))
        found = sum(pq.read_metadata(file).num_rows for file in files)
        if not files or (not local and found != written.get["rows"]):
            raise WarehouseError(
                f"The executors do not share the folder {self._root} with the driver. "
                "On a cluster, set warehouse.schema in place of warehouse.path."
            )
        for file in files:
            _flush(file)
        # Otherwise a view takes its columns from the oldest run, and fails if that is damaged.
        pq.write_metadata(pq.read_schema(files[0]), summary := folder / "_common_metadata")
        _flush(summary)
        summary.replace(folder.with_name(summary.name))
        return found

    def check_files(self, table: StoredTable, key: str) -> None:
        folder = run_folder(self._root, table, key)
        # Spark leaves a checksum beside each file, which tells of one that is gone.
        summed = (folder / crc.name[1:-4] for crc in folder.glob(".*.parquet.crc"))
        if not (files := {*folder.glob("*.parquet"), *summed}):
            raise WarehouseError(f"There are no files in {folder}.")
        for file in sorted(files):
            try:
                pq.read_metadata(file)
            except (pa.ArrowException, OSError):
                problem = "empty or cut short" if file.exists() else "missing"
                raise WarehouseError(f"{file} is {problem}.") from None

    def read(self, table: StoredTable, key: str) -> DataFrame:
        reader = self._spark.read.schema(StructType.fromJson(table.spark_schema))
        return reader.parquet(_pattern(run_folder(self._root, table, key)))

    def delete(self, runs: Sequence[RunRecord]) -> None:
        keys = {run.key for run in runs}
        for folder in list(self._root.glob(f"tables/*/*/{RUN_KEY}=*")):
            if folder.name.partition("=")[2] in keys:
                shutil.rmtree(folder, ignore_errors=True)  # another run may be clearing it too
        for draft in self._root.glob("log/.*"):
            if draft.name.partition("_")[2] in keys:
                draft.unlink(missing_ok=True)

    def vacuum(self) -> None:
        """Nothing outlives `delete` here."""

    def set_views(self, views: dict[str, str]) -> None:
        embedded.set_views(self._spark, self._root, views)

    def refresh_copies(self, views: dict[str, str], version: str) -> None:
        """The embedded catalog has real views."""


def _pattern(folder: Path) -> str:
    """Spark reads a path as a glob, and on a cluster as a path on its default file system."""
    return "file:" + "".join(f"\\{c}" if c in "\\*?[]{}" else c for c in folder.as_posix())


def _files(folder: Path) -> str:
    return f"parquet.{quoted(_pattern(folder))}"


def _flush(file: Path) -> None:
    """After a power cut, the log must not name data that never reached the disk."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
