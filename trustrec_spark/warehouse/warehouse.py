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

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.config.schema import Config
from trustrec_spark.config.secrets import redact
from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse import retention
from trustrec_spark.warehouse.catalog import CatalogStore
from trustrec_spark.warehouse.causes import describe
from trustrec_spark.warehouse.folder import FolderStore
from trustrec_spark.warehouse.integrity import require_whole
from trustrec_spark.warehouse.records import REFRESH, RUN_KEY, Log, RunRecord, StoredTable, now
from trustrec_spark.warehouse.store import Store
from trustrec_spark.warehouse.views import RUNS, digest, reader_views, runs_frame, sql_type

logger = logging.getLogger(__name__)
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]*")
_LONGEST_CAUSE = 2000
_COPY_UNFINISHED = "The copy to PostgreSQL has not finished."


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
        self._warned: set[str] = set()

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
        if done := self._repaired().find_published(run_id, kind):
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
        token = f"{now():%Y%m%d_%H%M%S}_{uuid.uuid4().hex[:8]}"
        record = RunRecord(key=f"r{token}", run_id=run_id or token, kind=kind, config=config)
        record.as_of = as_of and as_of.replace(tzinfo=as_of.tzinfo or UTC)
        self._store.prepare()
        self._store.append(self._repaired().next_entries([record]))
        self._reread()
        try:
            self._check_postgres(kind)  # fail now, not after training
            yield Run(self, record)
        except BaseException as error:
            if record.status == "running":
                with suppress(Exception):  # Spark may be gone: the next run then records this one
                    self._fail(record, describe(error))
            raise
        if record.status == "running":
            self._fail(record, "The run ended without publishing.")

    def rollback(self, run_id: str | None = None) -> RunRecord:
        """Show readers an earlier run: this one, or else the last good one before the current."""
        _, target = self._repaired().rollback_target(run_id, self.location)
        require_whole(self._store, target)
        self._check_postgres(REFRESH)
        log = self._reread()  # a run may have ended during those checks
        current, target = log.rollback_target(target.run_id, self.location)
        if target is current and log.in_doubt(REFRESH):
            self._commit(log, current, [])
        elif target is not current:
            restored = target.model_copy(update={"status": "published"})
            self._commit(log, restored, [current.model_copy(update={"status": "rolled_back"})])
            if self.log.ever_expired(target.key):  # a run that ended just now is deleting it
                self._commit(self.log, current, [target.model_copy(update={"kept": False})])
                raise WarehouseError(f"Run {target.run_id} expired during the rollback.")
        self._settle()
        return self.log.runs[target.key]

    def _reread(self) -> Log:
        self._last_log = self._store.read_log()
        for damage in self._last_log.damage:
            if damage.batch not in self._warned:
                self._warned.add(damage.batch)
                logger.warning("%s", damage)
        return self._last_log

    def _repaired(self) -> Log:
        log = self._reread()
        for damage in log.damage:
            self._store.repair(damage)
        return self._reread() if log.damage else log

    def _check_postgres(self, kind: str) -> None:
        if self._config.postgres:
            from trustrec_spark.warehouse import postgres  # raises if psycopg is missing

            if kind == REFRESH:
                postgres.require_own_tables(self._config, self._reread)

    def _commit(self, log: Log, shown: RunRecord, others: list[RunRecord]) -> None:
        if self._config.postgres and shown.kind == REFRESH:  # in advance, as a kill leaves no time
            shown = shown.model_copy(update={"copy_error": _COPY_UNFINISHED})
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
        record.cause = self._loggable(cause)
        expired = retention.expired(log, record, self._config.warehouse)
        self._store.append(log.next_entries([record, *expired]))
        self._reread()
        self._tidy(vacuum=False)
        self._refresh_copies()

    def _loggable(self, cause: str) -> str:
        return redact(cause, self._config)[:_LONGEST_CAUSE]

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
            logger.warning("Old runs were not cleared: %s", self._loggable(describe(error)))

    def _settle(self) -> None:
        """Bring all that follows from the log up to date. Safe to repeat."""
        self._store.set_views(reader_views(self._store, self.log))
        self._refresh_copies()
        # While in doubt, PostgreSQL may hold a later run than the log can tell.
        if self._config.postgres and self.published() and not self.log.in_doubt(REFRESH):
            self._copy_to_postgres()

    def _copy_to_postgres(self) -> None:
        from trustrec_spark.warehouse.postgres import copy_to_postgres

        try:
            copied = copy_to_postgres(self._config, self._reread, self.read)
        except Exception as error:
            cause = self._loggable(describe(error.__context__ or error))
            with suppress(Exception):  # the first error is the one to report
                latest = self._reread().publications(REFRESH)[:1]
                self._note_copy(latest, f"The copy to PostgreSQL failed. {cause}")
            raise
        shown, *earlier = self._reread().publications(REFRESH)
        if shown.key == copied.key and any(run.copy_error for run in (shown, *earlier)):
            # The published run goes first, which is what recovery takes such a batch to mean.
            self._note_copy([shown, *(run for run in earlier if run.copy_error)], None)

    def _note_copy(self, runs: list[RunRecord], error: str | None) -> None:
        noted = [run.model_copy(update={"copy_error": error}) for run in runs]
        self._store.append(self.log.next_entries(noted))
        self._reread()
        self._refresh_copies()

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
        table.rows = self.warehouse._store.write(table, self.record.key, rows)
        self.record.tables[name] = table
        return self.warehouse.read(name, self.record)

    def publish(self, note: str | None = None) -> None:
        self.warehouse._finish(self.record, "published", note)

    def reject(self, cause: str) -> None:
        self.warehouse._finish(self.record, "rejected", cause)


def _require_plain(name: str) -> None:
    if not _PLAIN_NAME.fullmatch(name):
        raise ValueError(f"{name!r} must be of lower-case letters, digits and underscores")
