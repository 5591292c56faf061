import csv

import pandas as pd
import pytest

from trustrec_spark.columns import name_parts
from trustrec_spark.errors import ConfigError, WarehouseError
from trustrec_spark.warehouse.export import export

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=2"]
PLAIN = ["007", "7", "-5", "Ёлка 東京", 'say "a, b"\nnext', "a=b", ""]


@pytest.fixture
def lists(spark):
    rows = [(-(2**40), rank, item, [item]) for rank, item in enumerate(FORMULAS + PLAIN)]
    schema = "user long, rank int, item string, `my.reasons` array<string>"
    return spark.createDataFrame(rows[::-1], schema)


def test_csv_keeps_formulas_as_text_and_numbers_as_they_are(lists, tmp_path):
    assert export(lists, tmp_path / "lists.CSV") == len(FORMULAS + PLAIN)
    with (tmp_path / "lists.CSV").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["item"] for row in rows] == [f"'{text}" for text in FORMULAS] + PLAIN
    assert {row["user"] for row in rows} == {str(-(2**40))}
    assert rows[0]["my.reasons"] == '["=1+1"]'


def test_parquet_keeps_every_value(lists, tmp_path):
    export(lists, tmp_path / "lists.parquet")
    assert pd.read_parquet(tmp_path / "lists.parquet")["item"].tolist() == FORMULAS + PLAIN


def test_an_empty_table_still_has_its_header(lists, tmp_path):
    assert export(lists.limit(0), tmp_path / "empty.csv") == 0
    assert list(pd.read_csv(tmp_path / "empty.csv")) == lists.columns


def test_runs_can_be_exported_in_both_forms(site, tmp_path):
    site.publish("1")
    for name, read in (("runs.csv", pd.read_csv), ("runs.parquet", pd.read_parquet)):
        export(site.open().read("runs"), tmp_path / name)
        assert read(tmp_path / name)["status"].tolist() == ["published"]
    with pytest.raises(WarehouseError, match="Tables: metrics, recommendations, runs"):
        site.open().read("metrics; DROP TABLE runs")


def test_a_failed_export_leaves_the_old_file(spark, tmp_path):
    file = tmp_path / "lists.csv"
    file.write_text("old")
    with pytest.raises(Exception, match="broken"):
        export(spark.sql("SELECT CAST(raise_error('broken') AS string) AS item"), file)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("lists.csv", "old")]


@pytest.mark.parametrize("name", ["lists.xlsx", "missing/lists.csv"])
def test_a_wrong_target_is_named(lists, tmp_path, name):
    with pytest.raises(ConfigError, match="Cannot export"):
        export(lists, tmp_path / name)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("main.my recs", ["main", "my recs"]),
        ("`a.b`.`c``d`", ["a.b", "c`d"]),
        ("x`; DROP SCHEMA y", ["x`; DROP SCHEMA y"]),
    ],
)
def test_schema_names_are_names(name, parts):
    assert name_parts(name) == parts
