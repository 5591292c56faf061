"""Files of a warehouse that are empty, cut short or gone."""

import shutil
import uuid
from pathlib import Path

import pytest

from tests.warehouse.contract import FolderSite, Site
from trustrec_spark.errors import WarehouseError

STORED = Path(__file__).parent / "stored" / "layout-1"


def emptied(file):
    file.write_bytes(b"")


def truncated(file):
    file.write_bytes(file.read_bytes()[:-20])


def garbled(file):
    content = file.read_bytes()
    file.write_bytes(content[:4] + bytes(40) + content[44:])


@pytest.fixture(params=["folder", "catalog"])
def site(request, spark, tmp_path):
    if request.param == "folder":
        return FolderSite(spark, {"path": str(tmp_path / "my lake")})
    schema = f"recs_{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION '{tmp_path / 'my lake'}'")
    return Site(spark, {"schema": schema})


def last_batch(folder):
    """The files of the latest append to the log."""
    files = sorted(folder.glob("*/*log/**/[!._]*.parquet"))
    position = str(files[-1]).rpartition("log/")[2].partition("_")[0]
    return [file for file in files if position in str(file)]


@pytest.mark.parametrize("damage", [emptied, truncated])
def test_one_unreadable_log_file_loses_nothing(site, tmp_path, damage, caplog):
    site.publish("1")
    site.publish("2")
    file = last_batch(tmp_path)[0]
    damage(file)
    content = file.read_bytes()
    assert site.open().published().run_id == "2"
    assert str(file) in caplog.text
    if damage is emptied:  # Spark skips such a file, where it fails on any other
        assert site.shown() == "2"
    with site.open().begin("3") as run:
        run.reject("Too small.")
    assert site.shown() == "2"
    assert site.statuses() == [("1", "published"), ("2", "published"), ("3", "rejected")]
    assert not site.open().log.damage
    assert content in [kept.read_bytes() for kept in file.parent.glob(f"*{file.name}*")]


def test_a_lost_rollback_is_restored(site, tmp_path):
    site.publish("1")
    site.publish("2")
    site.open().rollback()
    for file in last_batch(tmp_path):
        truncated(file)
    site.open().resume("1")
    assert site.shown() == "1"
    assert site.statuses() == [("1", "published"), ("2", "rolled_back")]


def test_a_lost_ending_is_recorded_and_no_older_run_passes_for_the_published(site, tmp_path):
    site.publish("1")
    site.publish("2")
    for file in (files := last_batch(tmp_path)):
        emptied(file)
    with pytest.raises(WarehouseError, match="Run 2 may be the published one"):
        site.open().read("recommendations")
    site.publish("3")
    assert site.shown() == site.open().read("metrics").first().run_id == "3"
    assert files[0].name in {row.run_id: row.cause for row in site.rows("runs")}["2"]
    assert site.stored() == {"1", "2", "3"}


@pytest.mark.parametrize("damage", [emptied, truncated, garbled, Path.unlink])
def test_a_rollback_to_a_damaged_run_is_refused(site, tmp_path, damage):
    with site.open().begin("1") as run:
        run.write("recommendations", site.spark.range(0, 4, 1, 2).selectExpr("id user", "1L item"))
        run.publish()
    file = min(tmp_path.glob("**/*recommendations*/**/*.parquet"))
    site.publish("2")
    damage(file)
    with pytest.raises(WarehouseError, match=r"Run 1 is damaged.* recommendations"):
        site.open().rollback()
    assert site.shown() == "2"


@pytest.fixture
def released(spark, tmp_path):
    shutil.copytree(STORED, tmp_path / "warehouse")
    return FolderSite(spark, {"path": str(tmp_path / "warehouse")})


@pytest.mark.parametrize("damage", [emptied, Path.unlink])
def test_so_is_one_to_a_run_that_recorded_no_row_counts(released, tmp_path, damage):
    (file,) = tmp_path.glob("**/item_ratings/**/*.parquet")
    released.publish("later")
    damage(file)
    with pytest.raises(WarehouseError, match=r"Run stored is damaged.* item_ratings"):
        released.open().rollback()


def test_a_log_without_copies_outlives_a_first_entry_and_a_stray_file(released, tmp_path):
    emptied(min(tmp_path.glob("*/log/*")))
    emptied(tmp_path / "warehouse" / "log" / "stray.parquet")
    assert released.open().read("recommendations").count() == 60
    released.publish("later")
    assert released.statuses() == [("stored", "published"), ("later", "published")]
    assert not released.open().log.damage
