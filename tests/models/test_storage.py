import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from pyspark.sql import functions as F

from tests.memory import lists_of
from trustrec_spark import TrustSVD, TrustSVDModel, WeightedRating, WeightedRatingModel
from trustrec_spark.errors import InputError

STORED = Path(__file__).parent / "stored"


def test_an_overwrite_that_dies_keeps_the_old_model(frame, tmp_path, monkeypatch):
    path = str(tmp_path / "a folder")
    old, new = (
        TrustSVD(maxIter=1, rank=2).fit(frame([(1, item, 0.7), (2, item + 1, 0.9)]))
        for item in (1, 5)
    )
    old.save(path)
    with pytest.raises(FileExistsError):
        new.save(path)
    facts, tables = new._contents()
    tables["checkpoint"] = tables["checkpoint"].where(F.raise_error("the disk is full").isNull())
    with monkeypatch.context() as patch:
        patch.setattr(new, "_contents", lambda: (facts, tables))
        with pytest.raises(Exception, match="the disk is full"):
            new.write().overwrite().save(path)
    assert sorted(TrustSVDModel.load(path).lists(1).collect()) == sorted(old.lists(1).collect())
    new.write().overwrite().save(path)
    assert {row["item"] for row in TrustSVDModel.load(path).lists(1).collect()} == {5, 6}
    with pytest.raises(InputError, match="TrustSVDModel, not a WeightedRatingModel"):
        WeightedRatingModel.load(path)


def test_an_estimator_keeps_its_params_and_trust(frame, tmp_path):
    TrustSVD(trust=frame([(1, 2)], "truster long, trustee long"), rank=3).save(str(tmp_path / "e"))
    loaded = TrustSVD.load(str(tmp_path / "e"))
    assert (loaded.getRank(), loaded.getRegParam(), loaded.trust.collect()) == (3, None, [(1, 2)])


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_model_still_opens(spark, name):
    """Never rewrite the folder of a released format. make_stored.py writes that of the next."""
    expected = json.loads((STORED / f"{name}.json").read_text())
    found = sorted(TrustSVDModel.load(str(STORED / name)).lists(2).collect())
    assert [list(row[:3]) for row in found] == [row[:3] for row in expected]
    assert [x for row in found for x in row[3:5]] == pytest.approx(
        [x for row in expected for x in row[3:5]], abs=1e-4
    )


def test_a_model_of_format_1_is_saved_again_and_starts_a_fit(spark, tmp_path):
    old = TrustSVDModel.load(str(STORED / "format-1"))
    old.save(tmp_path)
    lists = lists_of(old, 2)
    assert_frame_equal(lists_of(TrustSVDModel.load(tmp_path), 2), lists)
    assert not lists.reason_items[lists.reason == "popular"].map(len).any()
    assert_frame_equal(lists_of(TrustSVD(warmStart=old, maxIter=0).fitPacked(old._data), 2), lists)
    new = TrustSVD(warmStart=old, maxIter=2).fitPacked(old._data)
    assert new.checkpoint.blend is None and len(lists_of(new, 2)) == len(lists)


def stored_users(path):
    """Everyone named in any Parquet file below the path."""
    tables = [pq.read_table(file).to_pydict() for file in path.rglob("*.parquet")]
    return {user for table in tables for user in table.get("user", table.get("truster", []))}


def test_an_overwrite_leaves_nothing_of_earlier_saves(frame, tmp_path):
    trust = frame([(7, 1)], "truster long, trustee long")
    TrustSVD(trust=trust, maxIter=1, rank=2).fit(frame([(1, 1, 3.0), (8, 2, 4.0)])).save(tmp_path)
    for left in ("data-0/trust", "data-0/ratings/_temporary/0"):  # by a killed save
        (tmp_path / left).mkdir(parents=True)
        pq.write_table(pa.table({"user": [9]}), tmp_path / left / "part.parquet")
    assert stored_users(tmp_path) == {1, 7, 8, 9}

    WeightedRating().fit(frame([(1, 1, 3.0), (2, 2, 4.0)])).write().overwrite().save(tmp_path)

    assert stored_users(tmp_path) == {1, 2}
    assert WeightedRatingModel.load(tmp_path).summary.users == 2


def test_an_overwrite_by_another_class_may_die_while_it_replaces_the_metadata(tmp_path, spark):
    TrustSVD().save(tmp_path)
    WeightedRating(minVotes=7).write().overwrite().save(tmp_path)
    shutil.rmtree(tmp_path / "metadata")
    assert WeightedRating.load(tmp_path).getMinVotes() == 7


def test_a_loaded_model_overwrites_its_own_path_and_stays_usable(frame, tmp_path):
    path = str(tmp_path / "a folder")
    WeightedRating(numUserBlocks=2).fit(frame([(1, 1, 3.0), (2, 2, 4.0)])).save(path)
    model = WeightedRatingModel.load(path)
    for _ in range(2):
        model.write().overwrite().save(path)
    for each in (model, WeightedRatingModel.load(path)):
        assert sorted(row[:3] for row in each.lists(1).collect()) == [(1, 1, 2), (2, 1, 1)]


def test_a_loaded_estimator_overwrites_its_own_path_and_stays_usable(frame, tmp_path):
    path = str(tmp_path / "a folder")
    TrustSVD(trust=frame([(1, 2)], "truster long, trustee long"), rank=3).save(path)
    loaded = TrustSVD.load(path)
    loaded.onRound = print
    loaded.write().overwrite().save(path)
    assert (loaded.getRank(), loaded.onRound, loaded.trust.collect()) == (3, print, [(1, 2)])


@pytest.mark.skipif("TRUSTREC_TEST_REMOTE" in os.environ, reason="looks into the JVM")
def test_a_missing_path_logs_no_exception(spark, tmp_path):
    java = spark._jvm
    logging, log = java.org.apache.logging.log4j, java.java.io.StringWriter()
    appender = logging.core.appender.WriterAppender.createAppender(
        None, None, log, "t", False, True
    )
    appender.start()
    logging.LogManager.getRootLogger().addAppender(appender)
    try:
        with pytest.raises(InputError, match="no saved model"):
            TrustSVD.load(tmp_path / "a")
        TrustSVD().save(tmp_path / "b")
        TrustSVD().write().overwrite().save(tmp_path / "c")
        logging.LogManager.getRootLogger().error("the log is read")
    finally:
        logging.LogManager.getRootLogger().removeAppender(appender)
    assert "the log is read" in log.toString() and "Exception" not in log.toString()
