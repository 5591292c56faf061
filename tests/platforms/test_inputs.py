"""Inputs from real catalogs and a real database."""

import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.load import load_inputs

pytestmark = pytest.mark.platform

ROWS = [(1, "007", 4.5), (2, "7", 3.0)]


def ratings_from(spark, **source):
    with load_inputs(spark, parse_config({"ratings": source})) as inputs:
        return sorted(map(tuple, inputs.ratings.collect()))


@pytest.fixture
def frame(spark):
    return spark.createDataFrame(ROWS, "user long, item string, rating double").coalesce(1)


@pytest.mark.parametrize(
    ("catalog", "kind"), [("spark_catalog", "hive"), ("spark_catalog", "delta"), ("ice", "iceberg")]
)
def test_a_table_by_its_three_part_name(spark, frame, catalog, kind):
    spark.sql(f"CREATE SCHEMA IF NOT EXISTS {catalog}.sources")
    frame.write.format(kind).saveAsTable(name := f"{catalog}.sources.{kind}_ratings")
    assert ratings_from(spark, table=name) == ROWS


def test_a_delta_folder_is_not_read_as_plain_parquet(spark, frame, tmp_path):
    for rows in (frame, frame.where("user = 1")):
        rows.write.format("delta").mode("overwrite").save(str(tmp_path / "ratings"))
    assert ratings_from(spark, path=str(tmp_path / "ratings")) == ROWS[:1]


def test_a_database_table_a_query_and_a_wrong_password(spark, postgres, monkeypatch):
    with postgres.connect() as database:
        database.execute(
            'CREATE TABLE "My ""ratings""" ("user id" numeric(20), item varchar(9), rating numeric)'
        )
        database.execute("""INSERT INTO "My ""ratings""\" VALUES (1, '007', 4.5), (2, '7', 3)""")
    monkeypatch.setenv("SOURCE_PASSWORD", postgres.password)
    jdbc = {"url": postgres.jdbc_url, "user": postgres.user, "password": "${SOURCE_PASSWORD}"}
    table = {"jdbc": jdbc | {"table": 'public.My "ratings"'}, "columns": {"user": "user id"}}
    query = {"query": "SELECT 1 AS user, '007' AS item, 4.5 AS rating"}
    assert ratings_from(spark, **table) == ROWS
    assert ratings_from(spark, jdbc=jdbc | query) == ROWS[:1]

    monkeypatch.setenv("SOURCE_PASSWORD", "not-the-password")
    with pytest.raises(InputError, match=r"^\[ratings\] .*authentication failed[^\n]*$") as error:
        ratings_from(spark, **table)
    assert "not-the-password" not in str(error.value)


@pytest.mark.parametrize("kind", ["hive", "delta", "iceberg"])
def test_a_table_keeps_its_snapshot(spark, frame, kind):
    catalog = "ice_files" if kind == "iceberg" else "spark_catalog"
    spark.sql(f"CREATE SCHEMA IF NOT EXISTS {catalog}.sources")
    frame.write.format(kind).saveAsTable(name := f"{catalog}.sources.changing_{kind}")
    with load_inputs(spark, parse_config({"ratings": {"table": name}})) as inputs:
        spark.sql(f"INSERT OVERWRITE {name} VALUES (3, 'x', 1.0)")
        assert sorted(map(tuple, inputs.ratings.collect())) == ROWS
        inputs.require_unchanged()


def test_a_delta_folder_keeps_its_snapshot(spark, frame, tmp_path):
    frame.write.save(path := str(tmp_path / "ratings"), "delta")
    with load_inputs(spark, parse_config({"ratings": {"path": path}})) as inputs:
        frame.write.save(path, "delta", "append")
        assert sorted(map(tuple, inputs.ratings.collect())) == ROWS
        inputs.require_unchanged()


def test_a_part_of_no_bytes_below_a_hive_table(spark, frame, tmp_path):
    spark.sql(
        "CREATE TABLE cut_short (user long, item string, rating double) "
        f"STORED AS PARQUET LOCATION '{tmp_path}'"
    )
    frame.write.insertInto("cut_short")
    (tmp_path / "000001_0").touch()
    with pytest.raises(InputError, match=r"0 bytes.*000001_0"):
        ratings_from(spark, table="cut_short")
