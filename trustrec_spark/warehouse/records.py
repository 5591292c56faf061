"""The log of runs. It is only ever appended to, and it alone decides what readers see."""

import os
import socket
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

import psutil
from pydantic import BaseModel, ConfigDict, Field

from trustrec_spark import __version__
from trustrec_spark.errors import WarehouseError

LAYOUT = 1  # raise it when an earlier release could no longer share a warehouse with this one
REFRESH = "refresh"
RUN_KEY = "run_key"


def now() -> datetime:
    return datetime.now(UTC)


def require_known_layout(layout: int) -> None:
    if layout > LAYOUT:
        raise WarehouseError(
            f"A newer trustrec wrote this warehouse (layout {layout}; this release knows "
            f"{LAYOUT}). Upgrade trustrec."
        )


class StoredTable(BaseModel):
    """One output of a run. Runs whose output has the same columns share a generation."""

    name: str
    generation: str
    spark_schema: dict[str, Any]
    public: bool
    rows: int | None = None  # as written; older records lack it


class RunRecord(BaseModel):
    """All that is known of one attempt at a run."""

    model_config = ConfigDict(extra="allow", ser_json_inf_nan="constants")

    key: str  # unique to the attempt, so that two attempts with one run_id never share rows
    run_id: str
    kind: str = REFRESH  # each kind has its own tables and its own published run
    status: Literal["running", "published", "rolled_back", "rejected", "failed"] = "running"
    cause: str | None = None
    copy_error: str | None = None  # why PostgreSQL lacks this run, until any later copy succeeds
    lost_at: int | None = None  # the position of the unreadable entry that ended it
    kept: bool = True  # whether its tables are still stored
    started_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None
    as_of: datetime | None = None
    stage_seconds: dict[str, float] = {}
    input_counts: dict[str, int] = {}
    set_aside: dict[str, int] = {}
    details: dict[str, Any] = {}
    tables: dict[str, StoredTable] = {}
    config: str = ""
    version: str = __version__
    layout: int = LAYOUT
    host: str = Field(default_factory=socket.gethostname)
    pid: int = Field(default_factory=os.getpid)

    def died(self, patience: timedelta) -> bool:
        gone = self.host == socket.gethostname() and not psutil.pid_exists(self.pid)
        return self.status == "running" and (gone or now() - self.started_at > patience)


class Entry(NamedTuple):
    """A row of the log: a run's whole record at one moment."""

    position: int
    kind: str
    run_key: str
    publishes: bool
    record: str


ENTRY_COLUMNS = "position bigint, kind string, run_key string, publishes boolean, record string"


class Damage(NamedTuple):
    """Files of the log that cannot be read, and the entries that stand in for them."""

    batch: str
    files: list[str]
    entries: list[Entry]

    def __str__(self) -> str:
        return f"Unreadable in the log: {', '.join(self.files)}. `trustrec run` repairs it."


class Log:
    """The entries, folded into the state that they describe."""

    def __init__(self, entries: Iterable[Entry], damage: Iterable[Damage] = ()) -> None:
        self.entries, self.damage = sorted(entries), list(damage)
        latest = {entry.run_key: entry.record for entry in self.entries}
        self.runs = {key: RunRecord.model_validate_json(text) for key, text in latest.items()}
        require_known_layout(max((run.layout for run in self.runs.values()), default=LAYOUT))

    def publications(self, kind: str) -> list[RunRecord]:
        """The runs that readers have seen, the most recently seen first."""
        keys = (e.run_key for e in reversed(self.entries) if e.publishes and e.kind == kind)
        return [self.runs[key] for key in dict.fromkeys(keys)]

    def published(self, kind: str) -> RunRecord | None:
        return next(iter(self.publications(kind)), None)

    def current(self) -> list[RunRecord]:
        """The published run of each kind."""
        keys = {entry.kind: entry.run_key for entry in self.entries if entry.publishes}
        return [self.runs[key] for key in keys.values()]

    def in_doubt(self, kind: str) -> RunRecord | None:
        """A run that may be the published one, had the entry that ended it not been lost."""
        last = max((e.position for e in self.entries if e.publishes and e.kind == kind), default=0)
        runs = (run for run in self.runs.values() if run.kind == kind)
        return next((run for run in runs if (run.lost_at or 0) > last), None)

    def require_certain(self) -> None:
        if run := self.in_doubt(REFRESH):
            raise WarehouseError(
                f"Run {run.run_id} may be the published one. {run.cause} "
                "Publish a new run, or choose one with `trustrec rollback --to`."
            )

    def find_published(self, run_id: str, kind: str) -> RunRecord | None:
        return next((run for run in self.publications(kind) if run.run_id == run_id), None)

    def find_kept(self, run_id: str) -> RunRecord:
        for run in reversed(self.runs.values()):
            if run.run_id == run_id and run.kept and run.status != "running":
                return run
        raise WarehouseError(f"No run called {run_id!r} still has tables. See `trustrec runs`.")

    def find_table(
        self, name: str, location: str, run: RunRecord | None = None
    ) -> tuple[RunRecord, StoredTable]:
        """The table `name` of `run`, or of the published run that has one."""
        if run is None:
            self.require_certain()
        runs = [run] if run else self.current()
        if not runs:
            raise WarehouseError(f"Nothing has been published in {location} yet.")
        for holder in runs:
            if name in holder.tables:
                return holder, holder.tables[name]
        names = sorted(t.name for holder in runs for t in holder.tables.values() if t.public)
        raise WarehouseError(f"There is no table {name!r}. Tables: {', '.join([*names, 'runs'])}.")

    def rollback_target(self, run_id: str | None, location: str) -> tuple[RunRecord, RunRecord]:
        """The published run, and the one to show in its place."""
        if run_id is None:
            self.require_certain()
        current = self.published(REFRESH)
        if current is None:
            raise WarehouseError(f"Nothing has been published in {location} yet.")
        kept = [run for run in self.publications(REFRESH) if run.kept]
        if run_id is None:
            choices = [run for run in kept[1:] if run.status == "published"]
        else:
            choices = [run for run in kept if run.run_id == run_id]
        if not choices:
            problem = f"No kept run is called {run_id!r}" if run_id else "No earlier run is kept"
            known = ", ".join(run.run_id for run in kept)
            raise WarehouseError(f"{problem}. Published runs that still have tables: {known}.")
        return current, choices[0]

    def ever_expired(self, key: str) -> bool:
        records = (entry.record for entry in self.entries if entry.run_key == key)
        return not all(RunRecord.model_validate_json(text).kept for text in records)

    def next_entries(self, runs: list[RunRecord], publish: RunRecord | None = None) -> list[Entry]:
        # The clock orders writers that have not seen each other. The last position guards
        # against a clock that is behind.
        start = max(time.time_ns() // 1000, self.entries[-1].position + 1 if self.entries else 0)
        return [
            Entry(position, run.kind, run.key, run is publish, run.model_dump_json())
            for position, run in enumerate(runs, start)
        ]
