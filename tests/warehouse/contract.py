"""What every kind of warehouse must do. Subclasses provide the `site` fixture."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.errors import WarehouseError
from trustrec_spark.warehouse.views import reader_views
from trustrec_spark.warehouse.warehouse import Warehouse


class Site:
    """A warehouse as a job and a reader meet it."""

    def __init__(self, spark, warehouse, **sections):
        self.spark = spark
        self.config = parse_config({"ratings": {"path": "-"}, "warehouse": warehouse, **sections})

    def open(self):
        return Warehouse(self.spark, self.config)

    def fill(self, run, item="1L", more=""):
        lists = self.spark.sql(f"SELECT id AS user, {item} AS item {more} FROM range(0, 3, 1, 1)")
        run.write("recommendations", lists)
        run.write("metrics", self.spark.sql("SELECT 'ndcg' AS metric, 0.5D AS value"))

    def publish(self, run_id, **columns):
        with self.open().begin(run_id) as run:
            self.fill(run, **columns)
            run.publish()

    def sql(self, name):
        return f"SELECT * FROM {self.config.warehouse.schema_name}.{name}"

    def rows(self, name):
        return self.spark.sql(self.sql(name)).collect()

    def shown(self):
        """The one whole run that the reader sees in both tables."""
        lists, metrics = self.rows("recommendations"), self.rows("metrics")
        assert (sorted(row.user for row in lists), len(metrics)) == ([0, 1, 2], 1)
        (run_id,) = {row.run_id for row in lists + metrics}
        return run_id

    def stored(self):
        warehouse = self.open()
        table = warehouse.published().tables["recommendations"]
        query = f"SELECT DISTINCT run_id FROM {warehouse._store.relation(table)}"
        return {row.run_id for row in self.spark.sql(query).collect()}

    def statuses(self):
        return [(run.run_id, run.status) for run in self.open().history()]


class FolderSite(Site):
    """A session of the tests has no embedded catalog, so this runs the views' SQL itself."""

    def sql(self, name):
        warehouse = self.open()
        return reader_views(warehouse._store, warehouse.log)[name]


class Contract:
    def test_nights_of_publishing_failing_and_rolling_back(self, site, caplog):
        site.config.warehouse.keep_runs = 2
        site.publish("it's `1`")
        with site.open().begin("2") as run:
            site.fill(run)
            assert site.shown() == "it's `1`"
            run.record.input_counts["ratings"] = 7
            run.publish()

        with pytest.raises(Exception, match="disk full"), site.open().begin("3") as run:
            run.write("metrics", site.spark.sql("SELECT 'ndcg' AS metric, 0.1D AS value"))
            item = "CASE WHEN id < 3 THEN id ELSE CAST(raise_error('disk full') AS bigint) END"
            halfway = site.spark.sql(f"SELECT id AS user, {item} AS item FROM range(0, 4, 1, 2)")
            run.write("recommendations", halfway)
        assert site.shown() == "2"

        assert site.open().rollback().run_id == "it's `1`"
        assert site.shown() == "it's `1`"
        with site.open().begin("4") as run:
            site.fill(run)
            run.record.started_at += timedelta(weeks=1)  # so that this run also vacuums
            run.publish()
        assert "not cleared" not in caplog.text
        assert site.stored() == {"it's `1`", "4"}  # the good run outlives the one rolled back

        runs = {row.run_id: row for row in site.rows("runs")}
        assert {name: (row.status, row.serving, row.kept) for name, row in runs.items()} == {
            "it's `1`": ("published", False, True),
            "2": ("rolled_back", False, False),
            "3": ("failed", False, False),
            "4": ("published", True, True),
        }
        assert "disk full" in runs["3"].cause and "\tat " not in runs["3"].cause
        assert runs["2"].input_counts == {"ratings": 7}
        assert runs["2"].started_at < runs["2"].finished_at

    def test_ids_change_type_and_columns_come_and_go(self, site):
        site.publish("numbers", item="1099511627776L")
        site.publish("text", item="'007'", more=", array(named_struct('a-b', 1)) AS `odd``one`")
        row = site.rows("recommendations")[0]
        assert (row.item, row["odd`one"][0]["a-b"], row.run_id) == ("007", 1, "text")
        site.open().rollback()
        row = site.rows("recommendations")[0]
        assert (row.item, row.__fields__) == (2**40, ["user", "item", "run_id"])

    def test_two_runs_at_once_keep_their_rows_apart(self, site):
        with site.open().begin("a") as a, site.open().begin("b") as b:
            with ThreadPoolExecutor() as pool:
                list(pool.map(site.fill, [a, b], ["1L", "2L"]))
            b.publish()
            assert site.shown() == "b"
            a.publish()
        assert [(row.item, row.run_id) for row in site.rows("recommendations")] == [(1, "a")] * 3


class CatalogContract(Contract):
    def test_a_table_of_someone_else_is_left_alone(self, site):
        schema = site.config.warehouse.schema_name
        site.spark.sql(f"CREATE SCHEMA {schema}")
        site.spark.sql("SELECT 'mine' AS owner").write.saveAsTable(f"{schema}.recommendations")
        with pytest.raises(WarehouseError, match="did not create"):
            site.publish("1")
        assert site.rows("recommendations")[0].owner == "mine"
