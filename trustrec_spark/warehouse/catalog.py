"""A warehouse in a schema of a Spark catalog: a Hive metastore, Delta, Unity Catalog or Iceberg.

trustrec_log                 the log
trustrec_NAME_GENERATION     the rows of the kept runs
NAME                         the view that readers use
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.columns import name_parts, quoted
from trustrec_spark.errors import ConfigError
from trustrec_spark.warehouse.formats import FORMATS, Parquet, catalog_class, default_format
from trustrec_spark.warehouse.names import Names, marked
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
from trustrec_spark.warehouse.views import RUNS, runs_query, sql_type

_LOG = "trustrec_log"
_GENERATION = re.compile(r"trustrec_\w+_[0-9a-f]{8}")
_BATCH_FILE = re.compile(r".*/(batch=(\w+)[^/]*/[^/]+)")
_NO_VIEWS = re.compile(r"not support(ed)? (by catalog|views)|MISSING_CATALOG_ABILITY")
# A delete that a crash cut short is repeated by this many of the following runs.
_RECENT_RUNS = 10


class CatalogStore:
    def __init__(self, spark: SparkSession, schema: str, table_format: str | None) -> None:
        self._spark, self.location = spark, schema
        parts = name_parts(schema)
        catalog = parts[0] if len(parts) > 1 else spark.catalog.currentCatalog()
        self._parts = [quoted(part) for part in (parts if len(parts) > 1 else [catalog, *parts])]
        self._schema = ".".join(self._parts)
        self._views_apart = catalog_class(spark, catalog).endswith("iceberg.spark.sparkcatalog")
        self._format_name = table_format or default_format(spark, catalog)
        self._asked_format = table_format
        self.log_relation = f"{self._schema}.{quoted(_LOG)}"
        self._opened = False

    def _open(self) -> bool:
        """Whether the schema exists."""
        if self._opened:
            return True
        try:
            self._names = Names(self._spark, self._schema, self._views_apart)
        except Exception as error:  # Iceberg raises an exception class of its own
            if not re.search("SCHEMA_NOT_FOUND|NoSuchNamespace|NoSuchDatabase", str(error)):
                raise
            return False
        if self._names.claim(_LOG):
            self._format_name = self._names.properties(_LOG)["trustrec.format"]
        if self._asked_format not in (None, self._format_name):
            raise ConfigError(
                f"The warehouse in {self.location} holds {self._format_name} tables. "
                f"For {self._asked_format}, give another warehouse.schema."
            )
        self._format = FORMATS[self._format_name](self._spark, self._parts)
        self._opened = True
        return True

    def prepare(self) -> None:
        if not self._open():  # only then, since it needs a right that the job may not have
            try:
                self._spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
            except AnalysisException as error:
                reason = str(error).splitlines()[0]
                raise ConfigError(f"Cannot create the schema {self.location}: {reason}") from None
            self._open()
        has_runs = self._names.claim(RUNS)
        partition = self._format.log_partition
        self._create(_LOG, ENTRY_COLUMNS, partition)
        if not has_runs:
            try:
                self._names.set_view(RUNS, runs_query(self.log_relation))
            except Exception as error:
                if not _NO_VIEWS.search(str(error)):
                    raise
                self._copy(RUNS, runs_query(self.log_relation), "new")

    def read_log(self) -> Log:
        if not (self._open() and _LOG in self._names.existing):
            return Log([])
        self._spark.sql(f"REFRESH TABLE {self.log_relation}")
        if not self._format.log_partition:
            return Log(Entry(*row) for row in self.log_frame().collect())
        # Plain Parquet has no list of its files, so one that gives no rows is the sign of damage.
        rows = self.log_frame()
        paths, read = rows.inputFiles(), defaultdict(list)
        for *fields, path in rows.withColumn("path", F.input_file_name()).collect():
            read[_BATCH_FILE.sub(r"\1", path)].append(Entry(*fields))
        files = filter(None, map(_BATCH_FILE.fullmatch, paths))
        return recovered((unquote(file[0]), file[2], read[file[1]]) for file in files)

    def repair(self, damage: Damage) -> None:
        assert isinstance(self._format, Parquet)
        rows = self._frame(damage.entries, copies=2)
        self._format.replace(self.log_relation, rows, self._format.log_partition, damage.batch)

    def log_frame(self) -> DataFrame:
        reader = self._spark.read
        if self._format.log_partition:
            reader = reader.option("ignoreCorruptFiles", True)
        return reader.table(self.log_relation).select(*Entry._fields)

    def append(self, entries: list[Entry]) -> None:
        if partition := self._format.log_partition:
            rows = self._frame(entries, copies=2)
            self._format.append(self.log_relation, rows, partition, batch_name(entries))
        else:
            self._frame(entries, copies=1).writeTo(self.log_relation).append()

    def _frame(self, entries: list[Entry], copies: int) -> DataFrame:
        """Each copy is a partition, and so becomes a file."""

        def literal(entry: Entry) -> F.Column:
            return F.struct(*(F.lit(value).alias(name) for name, value in entry._asdict().items()))

        # From literals: createDataFrame would start Python workers for these few rows.
        rows = F.inline(F.array(*map(literal, entries)))
        return self._spark.range(copies, numPartitions=copies).select(rows)

    def relation(self, table: StoredTable) -> str:
        return f"{self._schema}.{quoted(_storage(table))}"

    def write(self, table: StoredTable, key: str, rows: DataFrame) -> int:
        if table.public:
            self._names.claim(table.name)
        columns = ", ".join(f"{quoted(f.name)} {sql_type(f.dataType)}" for f in rows.schema)
        self._create(_storage(table), columns, RUN_KEY)
        self._format.append(self.relation(table), rows, RUN_KEY, key)
        return self.read(table, key).count()

    def check_files(self, table: StoredTable, key: str) -> None:
        self._format.check_files(self.relation(table), key)

    def read(self, table: StoredTable, key: str) -> DataFrame:
        return self._spark.table(self.relation(table)).where(F.col(RUN_KEY) == key).drop(RUN_KEY)

    def delete(self, runs: Sequence[RunRecord]) -> None:
        self._for_each_table(lambda table: self._format.delete(table, runs[-_RECENT_RUNS:]))

    def vacuum(self) -> None:
        self._for_each_table(self._format.vacuum)

    def set_views(self, views: dict[str, str]) -> None:
        if not self._has_copies():
            self._names.reload()
            for name, query in views.items():
                self._names.set_view(name, query)

    def refresh_copies(self, views: dict[str, str], version: str) -> None:
        if self._has_copies():
            self._names.reload()
            for name, query in views.items():
                exists = self._names.claim(name) and name != RUNS
                if not exists or self._names.properties(name, True)["trustrec.copy"] != version:
                    self._copy(name, query, version)

    def _has_copies(self) -> bool:
        """Whether the catalog has no views, as Iceberg's Hadoop catalog has none."""
        return "trustrec.copy" in self._names.properties(RUNS)

    def _copy(self, name: str, query: str, version: str) -> None:
        self._spark.sql(
            f"CREATE OR REPLACE TABLE {self._names.full(name)} USING {self._format.name} "
            f"{marked(copy=version)} AS {query}"
        )
        self._names.existing.add(name)

    def _create(self, name: str, columns: str, partition: str | None) -> None:
        if self._names.claim(name):
            return
        layout = f"USING {self._format.name} {marked(format=self._format.name)}"
        if partition:
            columns += f", {partition} string"
            layout += f" PARTITIONED BY ({partition})"
        try:
            self._format.create(name, f"({columns}) {layout}")
        except Exception:  # another run may be creating it too; any other cause will recur
            time.sleep(2)
            self._format.create(name, f"({columns}) {layout}")
        self._names.existing.add(name)

    def _for_each_table(self, action: Callable[[str], None]) -> None:
        self._names.reload()
        names = [name for name in self._names.existing if _GENERATION.fullmatch(name)]
        tables = [self._names.full(name) for name in names if self._names.is_ours(name)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(action, tables))


def _storage(table: StoredTable) -> str:
    return f"trustrec_{table.name}_{table.generation}"
