"""A run reads one version of each input, whatever happens to the source."""

import shutil

import pandas as pd
import pytest
from pyspark.sql import functions as F

from trustrec_spark.config.loading import parse_config
from trustrec_spark.distributed.platform import is_connect
from trustrec_spark.errors import InputError
from trustrec_spark.inputs import load as loading
from trustrec_spark.inputs.load import load_inputs

FIRST, SECOND = [(1, 10, 5.0), (2, 10, 3.0)], [(1, 10, 3.0), (2, 10, 5.0)]


def rows(frame):
    return sorted(map(tuple, frame.select("*").collect()))  # a new plan, so no result is reused


def writer(spark, ratings, mode="overwrite"):
    frame = spark.createDataFrame(ratings, "user long, item long, rating double")
    return frame.coalesce(1).write.mode(mode)


def write_file(path, ratings):
    frame = pd.DataFrame(ratings, columns=["user", "item", "rating"])
    (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)


def opened(spark, **source):
    return load_inputs(spark, parse_config({"ratings": source}))


def lose_cache(spark, inputs):
    """What a lost executor does: the blocks go, and the plan stays."""
    if is_connect(spark):
        if any("trustrec_scratch" in file for file in inputs.ratings.inputFiles()):
            pytest.skip("a staged table is not lost")
        return spark.catalog.clearCache()
    blocks = spark.sparkContext._jsc.sc().env().blockManager().master()
    for rdd in spark.sparkContext._jsc.getPersistentRDDs():
        blocks.removeRdd(rdd, True)


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_a_folder_that_the_same_session_writes_and_then_is_deleted(spark, tmp_path, kind):
    path = str(tmp_path / "r")
    writer(spark, FIRST).save(path, kind)
    with opened(spark, path=path) as inputs:
        for mode in ("append", "overwrite"):
            writer(spark, SECOND, mode).save(path, kind)
            assert rows(inputs.ratings) == FIRST
        shutil.rmtree(path)
        assert rows(inputs.ratings) == FIRST
        inputs.require_unchanged()


@pytest.mark.parametrize("name", ["snapshot_table", "snapshot_view"])
def test_a_table_that_is_overwritten_and_dropped(spark, name):
    writer(spark, FIRST).saveAsTable("snapshot_table")
    spark.sql("CREATE VIEW snapshot_view AS SELECT *, NULL AS timestamp FROM snapshot_table")
    with opened(spark, table=name) as inputs:
        writer(spark, SECOND).insertInto("snapshot_table", overwrite=True)
        assert rows(inputs.ratings) == FIRST
        spark.sql("DROP VIEW snapshot_view")
        spark.sql("DROP TABLE snapshot_table")
        assert rows(inputs.ratings) == FIRST
        inputs.require_unchanged()


def test_each_run_has_its_own_snapshot_and_releases_it(spark, tmp_path):
    def kept():
        cached = () if is_connect(spark) else spark.sparkContext._jsc.getPersistentRDDs()
        return set(cached) | {table.name for table in spark.catalog.listTables()}

    before = kept()
    write_file(path := tmp_path / "r.parquet", FIRST)
    with opened(spark, path=str(path)) as first:
        write_file(path, SECOND)
        with opened(spark, path=str(path)) as second:
            assert (rows(first.ratings), rows(second.ratings)) == (FIRST, SECOND)
    assert kept() <= before


@pytest.mark.parametrize("name", ["r.parquet", "r.csv"])
def test_a_lost_cache_fails_only_if_the_input_changed(spark, tmp_path, name):
    write_file(path := tmp_path / name, FIRST)
    with opened(spark, path=str(path)) as inputs:
        lose_cache(spark, inputs)
        inputs.require_unchanged()
        write_file(path, SECOND)  # the same size, counts and mean
        lose_cache(spark, inputs)
        with pytest.raises(InputError, match=r"\[ratings\] changed during the run"):
            inputs.require_unchanged()


def test_a_lost_cache_of_a_deleted_file_names_the_input(spark, tmp_path):
    write_file(path := tmp_path / "r.parquet", FIRST)
    changed = pytest.raises(InputError, match=r"\[ratings\] changed during the run")
    with changed, opened(spark, path=str(path)) as inputs:
        lose_cache(spark, inputs)
        path.unlink()
        rows(inputs.ratings)


def test_a_file_replaced_between_two_passes_is_read_again(spark, tmp_path, monkeypatch):
    write_file(path := tmp_path / "r.csv", FIRST)
    versions, clean = [[("ann", 10, 1.0)]], loading.clean

    def replace_then_clean(*arguments):
        if versions:
            write_file(path, versions.pop())
        return clean(*arguments)

    monkeypatch.setattr(loading, "clean", replace_then_clean)
    with opened(spark, path=str(path)) as inputs:
        assert rows(inputs.ratings) == [("ann", 10, 1.0)]
    versions += [FIRST, SECOND, FIRST]
    with pytest.raises(InputError, match="kept changing"), opened(spark, path=str(path)):
        pass


@pytest.mark.parametrize(("kind", "part"), [("parquet", "a.parquet"), ("orc", "000001_0")])
def test_a_part_of_no_bytes_is_named(spark, tmp_path, kind, part):
    folder = tmp_path / "my ratings"
    writer(spark, FIRST).partitionBy("item").saveAsTable(f"parts_{kind}", kind, path=str(folder))
    (folder / "item=10" / part).touch()
    for source in ({"path": str(folder)}, {"table": f"parts_{kind}"}):
        with pytest.raises(InputError, match=f"0 bytes.*item=10/{part}"), opened(spark, **source):
            pass
    spark.sql(f"DROP TABLE parts_{kind}")


@pytest.mark.parametrize(
    ("kind", "empty"), [("csv", "a.csv"), ("json", "a.json"), ("parquet", "_DONE")]
)
def test_empty_text_parts_and_markers_are_fine(spark, tmp_path, kind, empty):
    writer(spark, FIRST).save(str(tmp_path), kind)
    (tmp_path / empty).touch()
    with opened(spark, path=str(tmp_path)) as inputs:
        assert rows(inputs.ratings) == FIRST


def test_trust_before_a_time_is_merged_from_the_earlier_rows(load):
    ratings = "user,item,rating\n1,10,5\n2,10,3\n"
    edges = "1,2,1,2020-01-01\n1,2,3,2022-01-01\n2,1,-1,2022-01-01\n1,3,1,2022-01-01\n"
    earlier = F.year("timestamp") < 2021
    inputs = load(ratings=ratings, trust=(edges, {"mutual": True}))
    assert rows(inputs.trust) == [(1, 2, 2.0), (1, 3, 1.0), (3, 1, 1.0)]
    assert rows(inputs.trust_where(earlier)) == [(1, 2, 1.0), (2, 1, 1.0)]
    assert rows(inputs.trust_where(F.year("timestamp") < 2000)) == []
    undated = load(ratings=ratings, trust="1,2\n")
    assert undated.trust_where(earlier) is undated.trust
