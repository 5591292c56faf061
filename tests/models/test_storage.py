import json
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from trustrec_spark import TrustSVD, TrustSVDModel, WeightedRatingModel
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


def test_a_model_stored_in_format_1_still_opens(spark):
    """Never rewrite this folder: a later format adds one of its own."""
    expected = json.loads((STORED / "format-1.json").read_text())
    found = sorted(TrustSVDModel.load(str(STORED / "format-1")).lists(2).collect())
    assert [list(row[:3]) for row in found] == [row[:3] for row in expected]
    assert [x for row in found for x in row[3:5]] == pytest.approx(
        [x for row in expected for x in row[3:5]], abs=1e-4
    )
