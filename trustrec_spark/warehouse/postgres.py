"""A copy of the published run in PostgreSQL, for serving.

All tables are emptied and refilled in one transaction. Unlike TRUNCATE or a swap by renaming,
DELETE blocks no reader, shows the old rows to every older snapshot, and keeps the grants, indexes
and views that people have added.
"""

import io
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import pyarrow.csv
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from trustrec_spark.config.schema import Config, PostgresConfig
from trustrec_spark.config.secrets import redact
from trustrec_spark.errors import ConfigError, WarehouseError
from trustrec_spark.warehouse.integrity import require_rows
from trustrec_spark.warehouse.records import LAYOUT, REFRESH, Log, RunRecord
from trustrec_spark.warehouse.streaming import NESTED, arrow_pieces, flat
from trustrec_spark.warehouse.views import RUNS, once_copied

try:
    import psycopg
    from psycopg.sql import SQL, Composable, Identifier, Literal
except ModuleNotFoundError:
    raise ConfigError("[postgres] needs psycopg: pip install 'psycopg[binary]'") from None

_MARK = "Written by trustrec"
_WRITER = re.compile(r" from run (\w+)")
_SECONDS_TO_CONNECT = 10
_TYPES = {
    T.BooleanType: "boolean",
    T.ByteType: "smallint",
    T.ShortType: "smallint",
    T.IntegerType: "integer",
    T.LongType: "bigint",
    T.FloatType: "real",
    T.DoubleType: "double precision",
    T.DecimalType: "numeric",
    T.DateType: "date",
    T.TimestampType: "timestamp with time zone",
} | dict.fromkeys(NESTED, "jsonb")


def require_own_tables(config: Config, read_log: Callable[[], Log]) -> None:
    """Refuse now what the copy would refuse. A server that is down must not stop the run."""
    target = config.postgres
    assert target is not None
    names = target.tables
    if names is None:
        names = ["recommendations", "metrics", "item_ratings"]
        names += ["similar_items"] if config.lists.similar_items else []
    with (
        suppress(psycopg.Error),
        _connect(target, connect_timeout=_SECONDS_TO_CONNECT) as connection,
    ):
        comments = _comments(connection, target.schema_name)
        _own_tables(target.schema_name, comments, names, read_log())


def copy_to_postgres(
    config: Config, read_log: Callable[[], Log], read: Callable[[str, RunRecord], DataFrame]
) -> RunRecord:
    """Returns the run that PostgreSQL now holds."""
    target = config.postgres
    assert target is not None
    try:
        with _connect(target) as connection:
            with connection.transaction():
                # Asked only under the lock, so the last copy to finish is of the newest run.
                lock = f"trustrec {target.schema_name}"
                connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [lock])
                log = read_log()
                run = log.published(REFRESH)
                assert run is not None
                frames = {name: read(name, run) for name in _served(run, target.tables)}
                if RUNS in frames:
                    frames[RUNS] = once_copied(frames[RUNS])
                changed = _replace_all(connection, target.schema_name, log, run, frames)
            for table in changed:  # or tomorrow's rows could not reuse yesterday's space
                connection.execute(SQL("VACUUM (ANALYZE, TRUNCATE false) {}").format(table))
    except psycopg.Error as error:
        raise WarehouseError(
            "The warehouse is up to date, but its copy in PostgreSQL is not. Run again with the "
            f"same --run-id to repeat only the copy.\n{redact(str(error), config)}"
        ) from None
    return run


def _connect(target: PostgresConfig, **options: Any) -> psycopg.Connection:
    password = target.password.get_secret_value() if target.password else None
    return psycopg.connect(
        target.url, password=password, autocommit=True, client_encoding="utf8", **options
    )


def _served(run: RunRecord, names: list[str] | None) -> list[str]:
    if names is not None:
        return names
    return [t.name for t in run.tables.values() if t.public and t.name != "pseudo_ratings"]


def _comments(connection: psycopg.Connection, schema: str) -> dict[str, str]:
    return dict(
        connection.execute(
            "SELECT relname, coalesce(obj_description(c.oid, 'pg_class'), '') FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s",
            [schema],
        ).fetchall()
    )


def _own_tables(schema: str, comments: dict[str, str], wanted: Iterable[str], log: Log) -> set[str]:
    """The tables that a run in this log wrote. Refuses if a wanted name is anyone else's."""
    marked = {name: text for name, text in comments.items() if text.startswith(_MARK)}
    writers = {name: found[1] for name, text in marked.items() if (found := _WRITER.search(text))}
    ours = {name for name, key in writers.items() if key in log.runs}
    for name in sorted((comments.keys() & wanted) - ours):
        if name in writers:
            raise WarehouseError(
                f"PostgreSQL's table {schema}.{name} belongs to another warehouse, so nothing is "
                f"copied. Its run {writers[name]} is not in this warehouse's log. Give "
                "postgres.schema a schema of its own, or drop the tables of a deleted warehouse."
            )
        if name not in marked:
            raise WarehouseError(
                f"PostgreSQL has a table {schema}.{name} that trustrec did not create, so it is "
                "left alone and nothing was copied. Give postgres.schema a schema of its own."
            )
        ours.add(name)  # the bare mark names no owner: earlier releases left it on emptied tables
    return ours


def _replace_all(
    connection: psycopg.Connection,
    schema: str,
    log: Log,
    run: RunRecord,
    frames: dict[str, DataFrame],
) -> list[Identifier]:
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        connection.execute(SQL("CREATE SCHEMA {}").format(Identifier(schema)))
    comments = _comments(connection, schema)
    ours = _own_tables(schema, comments, frames, log)
    stamp = f"{_MARK} (layout {LAYOUT}) from run {run.key}"
    changed = []
    # A table that this run lacks is emptied, or it would go on showing an older run.
    for name in sorted(name for name in ours | frames.keys() if comments.get(name) != stamp):
        table = Identifier(schema, name)
        if name in ours:
            connection.execute(SQL("DELETE FROM {}").format(table))
        if name in frames:
            copied = _load(connection, table, frames[name], exists=name in ours)
            if name in run.tables:
                require_rows(run, run.tables[name], copied)
        comment = stamp if name in frames else f"{stamp}, which lacks this table"
        connection.execute(SQL("COMMENT ON TABLE {} IS {}").format(table, Literal(comment)))
        changed.append(table)
    return changed


def _load(connection: psycopg.Connection, table: Identifier, rows: DataFrame, exists: bool) -> int:
    if not exists:
        connection.execute(SQL("CREATE TABLE {} ()").format(table))
    _fit_columns(connection, table, rows.schema)
    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, _list(rows.columns))
    count = 0
    with connection.cursor().copy(statement) as copy:
        for piece in arrow_pieces(rows.select(*map(flat, rows.schema))):
            text = io.BytesIO()
            pyarrow.csv.write_csv(piece, text, pyarrow.csv.WriteOptions(include_header=False))
            copy.write(text.getvalue())
            count += piece.num_rows
    if not exists and (owner := next((c for c in ("user", "item") if c in rows.columns), None)):
        key: list[str] = [owner, "rank"] if "rank" in rows.columns else [owner]
        connection.execute(SQL("CREATE INDEX ON {} ({})").format(table, _list(key)))
    return count


def _fit_columns(connection: psycopg.Connection, table: Identifier, schema: T.StructType) -> None:
    """Add and retype columns of the empty table. Columns that the run lacks stay, as nulls."""
    present: dict[str, str] = dict(
        connection.execute(
            "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute "
            "WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped",
            [table.as_string(connection)],
        ).fetchall()
    )
    for field in schema:
        kind = _TYPES.get(type(field.dataType), "text")
        if field.name not in present:
            change = SQL("ALTER TABLE {} ADD COLUMN {} {}")
        elif present[field.name] != kind:
            change = SQL("ALTER TABLE {} ALTER COLUMN {} TYPE {} USING NULL")
        else:
            continue
        connection.execute(change.format(table, Identifier(field.name), SQL(kind)))


def _list(names: list[str]) -> Composable:
    return SQL(", ").join(map(Identifier, names))
