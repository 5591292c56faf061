import uuid
from pathlib import Path

import pytest

from tests.warehouse.contract import CatalogContract, Site
from trustrec_spark.errors import ConfigError, WarehouseError

pytestmark = pytest.mark.platform


def fresh(spark, catalog, **warehouse):
    return Site(spark, {"schema": f"{catalog}.recs_{uuid.uuid4().hex}", **warehouse})


class TestParquetInAHiveMetastore(CatalogContract):
    @pytest.fixture
    def site(self, spark):
        return fresh(spark, "spark_catalog", format="parquet")

    def test_a_long_lived_reader_sees_each_new_run(self, site):
        reader = Site(site.spark.newSession(), {"schema": site.config.warehouse.schema_name})
        for night in "12":
            site.publish(night)
            assert reader.shown() == night

    def test_an_unreadable_log_file_is_replaced(self, site):
        site.publish("1")
        log = site.spark.table(f"{site.config.warehouse.schema_name}.trustrec_log")
        file = Path(max(log.inputFiles()).removeprefix("file:"))
        file.write_bytes(b"PAR1")
        site.open().resume("1")
        assert site.shown() == "1"


class TestDelta(CatalogContract):
    @pytest.fixture
    def site(self, spark):
        return fresh(spark, "spark_catalog")

    def test_a_rollback_to_a_run_with_an_empty_file_is_refused(self, site):
        site.publish("1")
        (file,) = site.open().read("recommendations").inputFiles()
        site.publish("2")
        Path(file.removeprefix("file:")).write_bytes(b"")
        with pytest.raises(WarehouseError, match="Run 1 is damaged"):
            site.open().rollback()
        assert site.shown() == "2"

    def test_a_table_that_never_reached_the_metastore_is_adopted(self, site, lake):
        schema = site.config.warehouse.schema_name
        site.spark.sql(f"CREATE SCHEMA {schema}")
        folder = f"{lake['spark.sql.warehouse.dir']}/{schema.split('.')[1]}.db/trustrec_log"
        site.spark.sql(
            f"CREATE TABLE delta.`{folder}` (position bigint, kind string, run_key string, "
            "publishes boolean, record string) USING delta "
            "TBLPROPERTIES ('trustrec.layout' = '1', 'trustrec.format' = 'delta')"
        )
        site.publish("1")
        assert site.shown() == "1"
        with pytest.raises(ConfigError, match="holds delta tables"):
            Site(site.spark, {"schema": schema, "format": "parquet"}).open().history()


class TestIceberg(CatalogContract):
    @pytest.fixture
    def site(self, spark):
        return fresh(spark, "ice")

    def test_a_schema_name_is_never_read_as_sql(self, spark):
        site = Site(spark, {"schema": "ice.it's `my` recs; --"})
        site.publish("1")
        assert spark.table("ice.`it's ``my`` recs; --`.metrics").first().run_id == "1"


class TestIcebergWithoutViews(CatalogContract):
    @pytest.fixture
    def site(self, spark):
        return fresh(spark, "ice_files")
