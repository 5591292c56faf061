"""What the publishing protocol needs from a place that holds tables."""

from collections.abc import Sequence
from typing import Protocol

from pyspark.sql import DataFrame

from trustrec_spark.warehouse.records import Damage, Entry, Log, RunRecord, StoredTable


class Store(Protocol):
    location: str  # for messages
    log_relation: str  # the log, as SQL

    def prepare(self) -> None:
        """Create what is missing before the first write."""

    def read_log(self) -> Log:
        """The log as it is now, never from a cache."""

    def repair(self, damage: Damage) -> None:
        """Put its entries in place of the unreadable files, which stay where no reader looks."""

    def log_frame(self) -> DataFrame: ...

    def append(self, entries: list[Entry]) -> None:
        """Add to the log in one step: a crash leaves all of the entries or none."""

    def relation(self, table: StoredTable) -> str:
        """The rows of all runs in this generation, as SQL. `run_key` tells them apart."""

    def write(self, table: StoredTable, key: str, rows: DataFrame) -> int:
        """Returns the number of rows."""

    def check_files(self, table: StoredTable, key: str) -> None:
        """Raise if files are missing or empty, where a read would just skip them."""

    def read(self, table: StoredTable, key: str) -> DataFrame: ...

    def delete(self, runs: Sequence[RunRecord]) -> None:
        """Delete whatever these runs stored, half-written files included."""

    def vacuum(self) -> None:
        """Free the files that a table format keeps after a delete."""

    def set_views(self, views: dict[str, str]) -> None:
        """Give each name its query, each in one step. Costs little where nothing changes."""

    def refresh_copies(self, views: dict[str, str], version: str) -> None:
        """Where tables stand in for views, fill them with what the views would show."""
