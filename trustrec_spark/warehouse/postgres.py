"""A copy of the published run in PostgreSQL, for serving.

All tables are emptied and refilled in one transaction. Unlike TRUNCATE or a swap by renaming,
DELETE blocks no reader, shows the old rows to every older snapshot, and keeps the grants, indexes
and views that people have added.
"""

import io
from collections.abc import Callable

import pyarrow.csv
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from trustrec_spark.config.schema import Config
from trustrec_spark.config.secrets import redact
from trustrec_spark.errors import ConfigError, WarehouseError
from trustrec_spark.warehouse.records import LAYOUT, RunRecord
from trustrec_spark.warehouse.streaming import NESTED, arrow_pieces, flat

try:
    import psycopg
    from psycopg.sql import SQL, Composable, Identifier, Literal
except ModuleNotFoundError:
    raise ConfigError("[postgres] needs psycopg: pip install 'psycopg[binary]'") from None

_MARK = "Written by trustrec"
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


def copy_to_postgres(
    config: Config,
    published: Callable[[], RunRecord | None],
    read: Callable[[str, RunRecord], DataFrame],
) -> None:
    target = config.postgres
    assert target is not None
    password = target.password.get_secret_value() if target.password else None
    try:
        with psycopg.connect(
            target.url, password=password, autocommit=True, client_encoding="utf8"
        ) as connection:
            with connection.transaction():
                # Asked only under the lock, so the last copy to finish is of the newest run.
                lock = f"trustrec {target.schema_name}"
                connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [lock])
                run = published()
                assert run is not None
                frames = {name: read(name, run) for name in _served(run, target.tables)}
                changed = _replace_all(connection, target.schema_name, run, frames)
            for table in changed:  # or tomorrow's rows could not reuse yesterday's space
                connection.execute(SQL("VACUUM (ANALYZE, TRUNCATE false) {}").format(table))
    except psycopg.Error as error:
        raise WarehouseError(
            "The warehouse is up to date, but its copy in PostgreSQL is not. Run again with the "
            f"same --run-id to repeat only the copy.\n{redact(str(error), config)}"
        ) from None


def _served(run: RunRecord, names: list[str] | None) -> list[str]:
    if names is not None:
        return names
    return [t.name for t in run.tables.values() if t.public and t.name != "pseudo_ratings"]


def _replace_all(
    connection: psycopg.Connection, schema: str, run: RunRecord, frames: dict[str, DataFrame]
) -> list[Identifier]:
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        connection.execute(SQL("CREATE SCHEMA {}").format(Identifier(schema)))
    comments: dict[str, str] = dict(
        connection.execute(
            "SELECT relname, coalesce(obj_description(c.oid, 'pg_class'), '') FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s",
            [schema],
        ).fetchall()
    )
    ours = {name for name, comment in comments.items() if comment.startswith(_MARK)}
    if foreign := sorted(frames.keys() & comments.keys() - ours):
        raise WarehouseError(
            f"PostgreSQL has a table {schema}.{foreign[0]} that trustrec did not create, so it is "
            "left alone and nothing was copied. Give postgres.schema a schema of its own."
        )
    stamp = f"{_MARK} (layout {LAYOUT}) from run {run.key}"
    changed = []
    # A table that this run lacks is emptied, or it would go on showing an older run.
    for name in sorted(name for name in ours | frames.keys() if comments.get(name) != stamp):
        table = Identifier(schema, name)
        if name in ours:
            connection.execute(SQL("DELETE FROM {}").format(table))
        if name in frames:
            _load(connection, table, frames[name], exists=name in ours)
        comment = stamp if name in frames else _MARK
        connection.execute(SQL("COMMENT ON TABLE {} IS {}").format(table, Literal(comment)))
        changed.append(table)
    return changed


def _load(connection: psycopg.Connection, table: Identifier, rows: DataFrame, exists: bool) -> None:
    if not exists:
        connection.execute(SQL("CREATE TABLE {} ()").format(table))
    _fit_columns(connection, table, rows.schema)
    statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, _list(rows.columns))
    with connection.cursor().copy(statement) as copy:
        for piece in arrow_pieces(rows.select(*map(flat, rows.schema))):
            text = io.BytesIO()
            pyarrow.csv.write_csv(piece, text, pyarrow.csv.WriteOptions(include_header=False))
            copy.write(text.getvalue())
    if not exists and (owner := next((c for c in ("user", "item") if c in rows.columns), None)):
        key: list[str] = [owner, "rank"] if "rank" in rows.columns else [owner]
        connection.execute(SQL("CREATE INDEX ON {} ({})").format(table, _list(key)))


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
