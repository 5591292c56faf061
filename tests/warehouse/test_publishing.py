import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.warehouse.contract import CatalogContract, Contract, FolderSite, Site
from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse import records
from trustrec_spark.warehouse.views import reader_views


class TestFolder(Contract):
    pass


class TestParquetInTheSessionCatalog(CatalogContract):
    @pytest.fixture
    def site(self, spark):
        return Site(spark, {"schema": f"recs_{uuid.uuid4().hex}"})

    def test_files_go_to_a_location_with_spaces_and_leave_it_again(self, site, tmp_path):
        schema, folder = site.config.warehouse.schema_name, tmp_path / "my lake"
        site.spark.sql(f"CREATE SCHEMA {schema} LOCATION '{folder}'")
        site.config.warehouse.keep_runs = 2
        for night in "123":
            site.publish(night)
        assert site.shown() == "3"
        assert len(list(folder.glob("trustrec_metrics_*/run_key=*"))) == 2


def abandon(site, run_id, **record):
    """Leave a run as a killed process does."""
    with site.open().begin(run_id) as run:
        site.fill(run)
        log = run.warehouse.log
        run.warehouse._store.append(log.next_entries([run.record.model_copy(update=record)]))
        run.record.status = "failed"  # only in memory: nothing more reaches the log


def test_dead_runs_are_recorded_and_cleared_but_live_ones_are_not(site):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    abandon(site, "killed", pid=ended.pid)
    abandon(site, "elsewhere", pid=ended.pid, host="another")
    abandon(site, "long ago", host="another", started_at=records.now().replace(year=2020))
    site.publish("tonight")
    assert dict(site.statuses()) == {
        "killed": "failed",
        "elsewhere": "running",
        "long ago": "failed",
        "tonight": "published",
    }
    assert site.stored() == {"elsewhere", "tonight"}


def test_a_run_that_was_taken_for_dead_cannot_publish(site):
    site.config.warehouse.dead_after_hours = 1e-9
    with pytest.raises(WarehouseError, match="for dead"), site.open().begin("slow") as slow:
        site.fill(slow)
        site.publish("quick")
        slow.publish()
    assert site.shown() == "quick"


def test_a_retry_changes_nothing(site):
    with site.open().begin("night") as second_attempt:
        site.fill(second_attempt, item="2L")
        assert site.open().resume("night") is None
        site.publish("night")
        second_attempt.publish()
    assert [row.item for row in site.rows("recommendations")] == [1] * 3
    site.publish("next")
    assert site.open().resume("night").run_id == "night"
    assert site.shown() == "next"


def test_a_rejected_run_can_be_inspected_but_not_restored(site):
    site.publish("good")
    with site.open().begin("bad") as run:
        site.fill(run, item="2L")
        run.reject("Too small.")
    warehouse = site.open()
    assert site.shown() == "good"
    assert warehouse.read("recommendations", warehouse.log.find_kept("bad")).first().item == 2
    with pytest.raises(WarehouseError, match="No kept run is called 'bad'"):
        warehouse.rollback("bad")
    with pytest.raises(WarehouseError, match="No earlier run"):
        warehouse.rollback()


def test_rollback_goes_back_step_by_step_and_forward_by_name(site):
    for night in "123":
        site.publish(night)
    assert [site.open().rollback().run_id for _ in range(2)] == ["2", "1"]
    site.open().rollback("3")
    assert site.shown() == "3"


def test_a_study_and_the_refresh_do_not_disturb_each_other(site):
    site.config.warehouse.keep_runs = 2
    with site.open().begin("study", kind="study") as run:
        run.write("study", site.spark.range(2))
        run.publish()
    for night in "123":
        site.publish(night)
    assert site.open().read("study").count() == len(site.rows("study")) == 2
    assert site.stored() == {"2", "3"}


def test_a_table_that_the_run_lacks_is_empty(site):
    site.publish("1")
    with site.open().begin("2") as run:
        run.write("metrics", site.spark.range(1))
        run.publish()
    assert site.rows("recommendations") == []


def test_views_are_right_on_both_sides_of_a_change_of_type(site):
    site.publish("numbers", item="7L", more=", array(named_struct('item', 7L)) AS reasons")
    with site.open().begin("text") as run:
        site.fill(run, item="'007'", more=", array(named_struct('item', '007')) AS reasons, 1 AS n")
        view = reader_views(run.warehouse._store, run.warehouse.log, run.record)["recommendations"]
        query = f"SELECT DISTINCT item, reasons[0].item, n FROM ({view})"
        assert site.spark.sql(query).collect() == [("7", "7", None)]
        run.publish()
    assert site.spark.sql(query).collect() == [("007", "007", 1)]


def test_a_moved_folder_still_works(site, tmp_path):
    site.publish("1")
    moved = Path(site.config.warehouse.path).rename(tmp_path / "moved")
    assert FolderSite(site.spark, {"path": str(moved)}).shown() == "1"


def test_a_newer_layout_is_refused(site):
    abandon(site, "future", layout=records.LAYOUT + 1)
    with pytest.raises(WarehouseError, match="Upgrade trustrec"):
        site.open().history()


def test_the_cause_of_a_failure_holds_no_password(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    with socket.socket() as closed:  # a port of our own, on which nothing listens
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{closed.getsockname()[1]}/shop"
        database = {"url": url, "password": "${SECRET}"}
        site = FolderSite(spark, {"path": str(tmp_path)}, postgres=database)
        with pytest.raises(OSError), site.open().begin("1"):
            raise OSError("hunter2 was refused")
    assert site.open().history()[0].cause == "OSError: *** was refused"
