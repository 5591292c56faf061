"""Whether a run's tables still hold what it wrote."""

from pyspark.sql import functions as F

from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse.causes import describe
from trustrec_spark.warehouse.records import RunRecord, StoredTable
from trustrec_spark.warehouse.store import Store


def require_whole(store: Store, run: RunRecord) -> None:
    """Reads all that readers would see of `run`. A damaged model costs only a cold start."""
    for table in (table for table in run.tables.values() if table.public):
        try:
            store.check_files(table, run.key)
            # A count alone would read only the files' footers.
            sizes = store.read(table, run.key).select(F.length(F.to_json(F.struct("*"))).alias("n"))
            found = sizes.agg(F.count("*"), F.max("n")).collect()[0][0]
        except Exception as error:
            cause = str(error) if isinstance(error, WarehouseError) else describe(error)
            raise _damaged(run, table, f"cannot be read. {cause}") from None
        require_rows(run, table, found)


def require_rows(run: RunRecord, table: StoredTable, found: int) -> None:
    written = table.rows
    if written is None and table.name == "recommendations":  # older records have only this count
        written = run.details.get("gate", {}).get("listed")
    if written not in (None, found):
        raise _damaged(run, table, f"has {found:,} rows, but {written:,} were written.")


def _damaged(run: RunRecord, table: StoredTable, problem: str) -> WarehouseError:
    return WarehouseError(
        f"Run {run.run_id} is damaged, so it is not served. Its table {table.name} {problem}"
    )
