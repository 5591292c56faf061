"""The SQL of the views that readers use. Each picks the run that the log published last."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.columns import quoted
from trustrec_spark.warehouse.records import RUN_KEY, Log, RunRecord, StoredTable
from trustrec_spark.warehouse.store import Store

RUNS = "runs"
_RUN_COLUMNS = {
    "run_id": "string",
    "kind": "string",
    "status": "string",
    "cause": "string",
    "kept": "boolean",
    "started_at": "timestamp",
    "finished_at": "timestamp",
    "as_of": "timestamp",
    "stage_seconds": "map<string, double>",
    "input_counts": "map<string, bigint>",
    "set_aside": "map<string, bigint>",
    "config": "string",
    "version": "string",
    "copy_error": "string",
}
_FIELDS = ", ".join(f"{name} {kind}" for name, kind in _RUN_COLUMNS.items())
_PER_RUN = (
    f"from_json(max_by(record, position), '{_FIELDS}') AS r",
    "max(CASE WHEN publishes THEN position END) AS shown",
)
_SHOWN = [f"r.{name}" for name in _RUN_COLUMNS]
_SHOWN[3] = "nullif(concat_ws(' ', r.copy_error, r.cause), '') AS cause"
_SHOWN.insert(3, "coalesce(shown = max(shown) OVER (PARTITION BY r.kind), false) AS serving")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def sql_type(kind: T.DataType) -> str:
    """A type as DDL. Unlike `simpleString`, it quotes the names inside structs."""
    if isinstance(kind, T.StructType):
        return f"struct<{', '.join(f'{quoted(f.name)}: {sql_type(f.dataType)}' for f in kind)}>"
    if isinstance(kind, T.ArrayType):
        return f"array<{sql_type(kind.elementType)}>"
    if isinstance(kind, T.MapType):
        return f"map<{sql_type(kind.keyType)}, {sql_type(kind.valueType)}>"
    return kind.simpleString()


def runs_query(log_relation: str) -> str:
    latest = f"SELECT {', '.join(_PER_RUN)} FROM {log_relation} GROUP BY {RUN_KEY}"
    return f"SELECT {', '.join(_SHOWN)} FROM ({latest})"


def runs_frame(log: DataFrame) -> DataFrame:
    """The same rows without SQL, which would open the embedded catalog to look the log up."""
    return log.groupBy(RUN_KEY).agg(*map(F.expr, _PER_RUN)).selectExpr(*_SHOWN)


def once_copied(runs: DataFrame) -> DataFrame:
    """The table of runs as it will be when the copy that is under way has succeeded."""
    cause = F.expr("nullif(trim(replace(cause, coalesce(copy_error, ''))), '')")
    return runs.withColumns({"cause": cause, "copy_error": F.lit(None).cast("string")})


def reader_views(store: Store, log: Log, incoming: RunRecord | None = None) -> dict[str, str]:
    """Views that are right for the published runs, and stay right once `incoming` is published.

    Where its columns differ from the published run's, a view spans both generations, so that the
    one log entry still switches every table.
    """
    generations: dict[str, dict[str, StoredTable]] = defaultdict(dict)
    for run in [*log.current(), *([incoming] if incoming else [])]:
        for table in run.tables.values():
            generations[table.name][table.generation] = table

    views = {RUNS: runs_query(store.log_relation)}
    for run in [*log.runs.values(), *([incoming] if incoming else [])]:
        if run is not incoming and run.status not in ("published", "rolled_back"):
            continue
        for name, table in run.tables.items():
            if table.public and name not in generations:  # the job no longer writes it
                views[name] = f"SELECT {_select({}, _columns(table))} WHERE false"
            elif table.public:
                views[name] = _published_rows(store, run.kind, generations[name].values())
    return views


def _published_rows(store: Store, kind: str, tables: Iterable[StoredTable]) -> str:
    relations = {store.relation(table): _columns(table) for table in tables}
    shown = reduce(_merged, relations.values())
    published = (
        f"SELECT max_by({RUN_KEY}, position) FROM {store.log_relation} "
        f"WHERE publishes AND kind = '{kind}'"
    )
    return " UNION ALL ".join(
        f"SELECT {_select(columns, shown)} FROM {relation} WHERE {RUN_KEY} = ({published})"
        for relation, columns in relations.items()
    )


Columns = dict[str, T.DataType]


def _columns(table: StoredTable) -> Columns:
    return {field.name: field.dataType for field in T.StructType.fromJson(table.spark_schema)}


def _select(stored: Columns, shown: Columns) -> str:
    def value(name: str) -> str:
        if name in stored and sql_type(stored[name]) == sql_type(shown[name]):
            return quoted(name)
        source = quoted(name) if name in stored else "NULL"
        return f"CAST({source} AS {sql_type(shown[name])}) AS {quoted(name)}"

    return ", ".join(map(value, shown))


def _merged(old: Columns, new: Columns) -> Columns:
    return old | {name: _wider(old.get(name, kind), kind) for name, kind in new.items()}


def _wider(a: T.DataType, b: T.DataType) -> T.DataType:
    """A type that holds every value of both."""
    if sql_type(a) == sql_type(b):
        return a
    if isinstance(a, T.IntegralType) and isinstance(b, T.IntegralType):
        return T.LongType()
    if {type(a), type(b)} == {T.FloatType, T.DoubleType}:
        return T.DoubleType()
    if isinstance(a, T.ArrayType) and isinstance(b, T.ArrayType):
        return T.ArrayType(_wider(a.elementType, b.elementType))
    if isinstance(a, T.StructType) and isinstance(b, T.StructType) and a.names == b.names:
        return T.StructType(
            [T.StructField(f.name, _wider(f.dataType, b[f.name].dataType)) for f in a]
        )
    return T.StringType()
