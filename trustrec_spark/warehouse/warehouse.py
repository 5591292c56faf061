"""The one publishing path.

A run writes its tables under a key of its own, where no reader looks. One entry in the log then
switches every view to it. A crash before that entry changes nothing, and a rollback is one more.
"""

import logging
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import import_module

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.config.schema import Config
from trustrec_spark.config.secrets import redact
from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse import retention
from trustrec_spark.warehouse.catalog import CatalogStore
from trustrec_spark.warehouse.folder import FolderStore
from trustrec_spark.warehouse.records import REFRESH, RUN_KEY, Log, RunRecord, StoredTable, now
from trustrec_spark.warehouse.store import Store
from trustrec_spark.warehouse.views import RUNS, digest, reader_views, runs_frame, sql_type

logger = logging.getLogger(__name__)
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]*")
_LONGEST_CAUSE = 2000


class Warehouse:
    def __init__(self, spark: SparkSession, config: Config) -> None:
        self._config = config
        place = config.warehouse
        self._store: Store = (
            CatalogStore(spark, place.schema_name, place.format)
            if place.schema_name
            else FolderStore(spark, place.path or "warehouse")
        )
        self.location = self._store.location
        self._last_log: Log | None = None

    @property
    def log(self) -> Log:
        """The log as this object last read it, so that several reads see one run."""
        return self._last_log or self._reread()

    def history(self) -> list[RunRecord]:
        return list(self.log.runs.values())

    def published(self, kind: str = REFRESH) -> RunRecord | None:
        return self.log.published(kind)

    def read(self, name: str, run: RunRecord | None = None) -> DataFrame:
        """A table of `run`, by default of the published one."""
        if name == RUNS and self.log.runs:
            return runs_frame(self._store.log_frame()).orderBy("started_at")
        if run and not run.kept:
            raise WarehouseError(f"The tables of run {run.run_id} are no longer kept.")
        run, table = self.log.find_table(name, self.location, run)
        return self._store.read(table, run.key)

    def resume(self, run_id: str, kind: str = REFRESH) -> RunRecord | None:
        """If `run_id` was published before, finish whatever a crash left undone and return it."""
        if done := self._reread().find_published(run_id, kind):
            self._settle()
        return done

    @contextmanager
    def begin(
        self,
        run_id: str | None = None,
        config: str = "",
        as_of: datetime | None = None,
        kind: str = REFRESH,
    ) -> Iterator["Run"]:
        """Start a run. Unless it is published or rejected inside the block, it has failed."""
        _require_plain(kind)
        if self._config.postgres:
            import_module("trustrec_spark.warehouse.postgres")  # fail now, not after training
        token = f"{now():%Y%m%d_%H%M%S}_{uuid.uuid4().hex[:8]}"
        record = RunRecord(key=f"r{token}", run_id=run_id or token, kind=kind, config=config)
        record.as_of = as_of and as_of.replace(tzinfo=as_of.tzinfo or UTC)
        self._store.prepare()
        self._store.append(self.log.next_entries([record]))
        self._reread()
        try:
            yield Run(self, record)
        except BaseException as error:
            if record.status == "running":
                with suppress(Exception):  # Spark may be gone: the next run then records this one
                    self._fail(record, _describe(error))
            raise
        if record.status == "running":
            self._fail(record, "The run ended without publishing.")

    def rollback(self, run_id: str | None = None) -> RunRecord:
        """Show readers an earlier run: this one, or else the last good one before the current."""
        log = self._reread()
        current, target = log.rollback_target(run_id, self.location)
        if target is not current:
            restored = target.model_copy(update={"status": "published"})
            self._commit(log, restored, [current.model_copy(update={"status": "rolled_back"})])
            if self.log.ever_expired(target.key):  # a run that ended just now is deleting it
                self._commit(self.log, current, [target.model_copy(update={"kept": False})])
                raise WarehouseError(f"Run {target.run_id} expired during the rollback.")
        self._settle()
        return self.log.runs[target.key]

    def _reread(self) -> Log:
        self._last_log = Log(self._store.entries())
        return self._last_log

    def _commit(self, log: Log, shown: RunRecord, others: list[RunRecord]) -> None:
        self._store.set_views(reader_views(self._store, log, incoming=shown))
        self._store.append(log.next_entries([shown, *others], publish=shown))
        self._reread()

    def _finish(self, record: RunRecord, status: str, cause: str | None) -> None:
        log = self._reread()
        if log.runs[record.key].status != "running":
            raise WarehouseError(
                f"Another run took run {record.run_id} for dead and cleared its tables. "
                "If runs can take this long, raise warehouse.dead_after_hours."
            )
        if twin := log.find_published(record.run_id, record.kind):
            self._fail(record, "Another attempt with this run id was published first.")
            record.status = twin.status
            return
        final = record.model_copy(update={"status": status, "cause": cause, "finished_at": now()})
        expired = retention.expired(log, final, self._config.warehouse)
        if status == "published":
            self._commit(log, final, expired)
        else:
            self._store.append(log.next_entries([final, *expired]))
            self._reread()
        record.status, record.cause, record.finished_at = final.status, cause, final.finished_at
        try:
            self._settle()
        finally:
            self._tidy(vacuum=status == "published" and retention.vacuum_is_due(self.log, final))

    def _fail(self, record: RunRecord, cause: str) -> None:
        log = self._reread()
        if log.runs[record.key].status != "running":  # the entry went in, though its call failed
            return
        record.status, record.kept, record.finished_at = "failed", False, now()
        record.cause = redact(cause, self._config)[:_LONGEST_CAUSE]
        expired = retention.expired(log, record, self._config.warehouse)
        self._store.append(log.next_entries([record, *expired]))
        self._reread()
        self._tidy(vacuum=False)
        self._refresh_copies()

    def _tidy(self, vacuum: bool) -> None:
        """Delete what the log has given up. A failure costs only space, and only for a night."""
        shown = {run.key for run in self.log.current()}
        unwanted = [run for run in self.history() if not run.kept and run.key not in shown]
        try:
            if unwanted:
                self._store.delete(unwanted)
            if vacuum:
                self._store.vacuum()
        except Exception as error:
            logger.warning("Old runs were not cleared: %s", redact(_describe(error), self._config))

    def _settle(self) -> None:
        """Bring all that follows from the log up to date. Safe to repeat."""
        self._store.set_views(reader_views(self._store, self.log))
        self._refresh_copies()
        if self._config.postgres and self.published():
            from trustrec_spark.warehouse.postgres import copy_to_postgres

            copy_to_postgres(self._config, lambda: self._reread().published(REFRESH), self.read)

    def _refresh_copies(self) -> None:
        version = digest(" ".join(run.key for run in self.log.current()))
        self._store.refresh_copies(reader_views(self._store, self.log), version)


class Run:
    """A run in progress. What is put in `record` goes to the log when it ends."""

    def __init__(self, warehouse: Warehouse, record: RunRecord) -> None:
        self.warehouse, self.record = warehouse, record

    def write(self, name: str, rows: DataFrame, public: bool = True) -> DataFrame:
        """Store a table where no reader sees it yet, and return the stored rows.

        A table that is not `public` gets no view. Several threads may write at once.
        """
        _require_plain(name)
        others = (run for run in self.warehouse.log.current() if run.kind != self.record.kind)
        if name == RUNS or any(name in run.tables for run in (self.record, *others)):
            raise ValueError(f"the table name {name!r} is taken")
        rows = rows.drop(RUN_KEY).withColumn("run_id", F.lit(self.record.run_id))
        table = StoredTable(
            name=name,
            generation=digest(sql_type(rows.schema)),
            spark_schema=rows.schema.jsonValue(),
            public=public,
        )
        self.warehouse._store.write(table, self.record.key, rows)
        self.record.tables[name] = table
        return self.warehouse.read(name, self.record)

    def publish(self, note: str | None = None) -> None:
        self.warehouse._finish(self.record, "published", note)

    def reject(self, cause: str) -> None:
        self.warehouse._finish(self.record, "rejected", cause)


def _require_plain(name: str) -> None:
    if not _PLAIN_NAME.fullmatch(name):
        raise ValueError(f"{name!r} must be of lower-case letters, digits and underscores")


def _describe(error: BaseException) -> str:
    """An error without its Java stack frames."""
    lines = [line for line in str(error).splitlines() if not line.startswith("\t")]
    return f"{type(error).__name__}: " + "\n".join(lines).strip()
