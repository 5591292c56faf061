import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.warehouse.contract import FolderSite
from trustrec_spark.errors import WarehouseError

pytestmark = pytest.mark.platform
ROWS = 100_000


@pytest.fixture
def site(spark, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVING_PASSWORD", postgres.password)
    schema = f'my "recs"; %s {uuid.uuid4().hex}'
    target = {"url": postgres.url, "password": "${SERVING_PASSWORD}", "schema": schema}
    return FolderSite(spark, {"path": str(tmp_path)}, postgres=target)


@pytest.fixture
def database(site, postgres):
    with postgres.connect() as connection:
        schema = '"' + site.config.postgres.schema_name.replace('"', '""') + '"'
        connection.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        yield connection


def test_a_polling_reader_never_sees_an_empty_or_mixed_table(site, database):
    def publish(night):
        with site.open().begin(night) as run:
            run.write("recommendations", site.spark.range(ROWS).toDF("user"))
            run.write("metrics", site.spark.range(1))
            run.publish()

    def poll():
        seen = []
        while not done.is_set():
            with database.transaction():
                database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                lists = database.execute("SELECT run_id, count(*) FROM recommendations GROUP BY 1")
                metrics = database.execute("SELECT run_id FROM metrics")
                seen.append((*lists.fetchall(), *metrics.fetchall()))
        return seen

    publish("1")
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(poll)
        try:
            publish("2")
            publish("3")
            site.open().rollback()
        finally:
            done.set()
    assert set(reader.result()) == {((night, ROWS), (night,)) for night in "123"}
    assert database.execute("SELECT run_id FROM metrics").fetchall() == [("2",)]


def test_values_survive_a_change_of_type_and_a_view_of_the_users(site, database):
    site.publish("1", item="1099511627776L")
    database.execute("CREATE VIEW mine AS SELECT run_id FROM recommendations")
    assert database.execute("SELECT max(item) FROM recommendations").fetchone() == (2**40,)
    text = r"""element_at(array('', '007', '東京, "a"\n\\.\n'), int(id) + 1)"""
    site.publish("2", item=text, more=", array(named_struct('item', id)) AS why, string(NULL) AS n")
    rows = database.execute('SELECT item, why, n FROM recommendations ORDER BY "user"').fetchall()
    items = ["", "007", '東京, "a"\n\\.\n']
    assert rows == [(item, [{"item": user}], None) for user, item in enumerate(items)]
    assert database.execute("SELECT DISTINCT run_id FROM mine").fetchall() == [("2",)]


def test_a_copy_that_fails_midway_changes_nothing(site, database):
    site.publish("1")
    database.execute("ALTER TABLE recommendations ADD CONSTRAINT small CHECK (item < 2)")
    with pytest.raises(WarehouseError, match="same --run-id"):
        site.publish("2", item="id")
    both = "SELECT run_id FROM metrics UNION SELECT run_id FROM recommendations"
    assert database.execute(both).fetchall() == [("1",)]
    database.execute("ALTER TABLE recommendations DROP CONSTRAINT small")
    site.open().resume("2")
    assert database.execute(both).fetchall() == [("2",)]


def test_a_failed_copy_shows_until_a_copy_succeeds(site, database):
    def not_copied():
        return {row.run_id: row.cause for row in site.rows("runs") if row.copy_error}

    site.config.postgres.tables = ["recommendations", "runs"]
    site.publish("1")
    assert not_copied() == {}
    assert database.execute("SELECT cause, copy_error FROM runs").fetchall() == [(None, None)]
    database.execute("ALTER TABLE recommendations ADD CONSTRAINT small CHECK (item < 2)")
    for night in "23":
        with pytest.raises(WarehouseError, match="Failing row"), site.open().begin(night) as run:
            site.fill(run, item="987654321L")
            run.publish("Forced past the gate.")
    causes = not_copied()
    assert causes.keys() == {"2", "3"}
    assert all(text in causes["3"] for text in ("PostgreSQL failed", "small", "Forced past"))
    assert "987654321" not in str(site.open().log.entries)
    database.execute("ALTER TABLE recommendations DROP CONSTRAINT small")
    site.open().resume("3")
    assert not_copied() == {}
    assert site.open().published().cause == "Forced past the gate."


def elsewhere(site, folder, **changes):
    other = FolderSite(site.spark, {"path": str(folder)})
    other.config.postgres = site.config.postgres.model_copy(update=changes)
    return other


def test_the_tables_of_another_warehouse_are_left_alone(site, database, tmp_path):
    site.config.postgres.tables = ["recommendations"]
    site.publish("first")
    rival = elsewhere(site, tmp_path / "rival")
    with pytest.raises(WarehouseError, match="another warehouse"), rival.open().begin("rival"):
        pytest.fail("the run was not refused before its work")
    elsewhere(site, tmp_path / "neighbour", tables=["metrics"]).publish("neighbour")
    assert database.execute("SELECT run_id FROM recommendations").fetchall() == [("first",)] * 3
    site.publish("second")
    assert database.execute("SELECT run_id FROM metrics").fetchall() == [("neighbour",)]


def test_of_two_first_runs_at_once_only_one_gets_the_tables(site, database, tmp_path):
    rival = elsewhere(site, tmp_path / "rival")
    with pytest.raises(WarehouseError, match="another warehouse"), rival.open().begin("b") as run:
        rival.fill(run)
        site.publish("a")
        run.publish()
    assert database.execute("SELECT run_id FROM metrics").fetchall() == [("a",)]


def test_a_moved_warehouse_keeps_its_tables(site, database, tmp_path_factory):
    site.publish("1")
    database.execute("DELETE FROM metrics; COMMENT ON TABLE metrics IS 'Written by trustrec'")
    moved = shutil.move(site.config.warehouse.path, tmp_path_factory.mktemp("moved"))
    elsewhere(site, moved).publish("2")
    both = "SELECT run_id FROM metrics UNION ALL SELECT run_id FROM recommendations"
    assert database.execute(both).fetchall() == [("2",)] * 4


def test_a_rollback_to_a_damaged_run_leaves_the_copy_alone(site, database, tmp_path):
    site.publish("1")
    (file,) = tmp_path.glob("tables/recommendations/*/*/*.parquet")
    site.publish("2")
    file.write_bytes(b"")
    with pytest.raises(WarehouseError, match="damaged"):
        site.open().rollback()
    assert database.execute("SELECT run_id FROM recommendations").fetchall() == [("2",)] * 3


def test_a_table_of_someone_else_is_left_alone(site, database):
    database.execute("CREATE TABLE metrics AS SELECT 'mine' AS owner")
    with pytest.raises(WarehouseError, match="did not create"):
        site.publish("1")
    assert database.execute("SELECT * FROM metrics").fetchall() == [("mine",)]


def test_a_wrong_password_is_not_repeated(spark, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVING_PASSWORD", "hunter2")
    url = postgres.url.replace("@", ":${SERVING_PASSWORD}@")
    site = FolderSite(spark, {"path": str(tmp_path)}, postgres={"url": url})
    with pytest.raises(WarehouseError, match="authentication failed") as caught:
        site.publish("1")
    assert "hunter2" not in f"{caught.value} {site.open().history()}"
