"""What docs/architecture.md promises to the author of a signal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.signals.sequel import Sequel
from trustrec_spark import TrustSVD, TrustSVDModel, signals

ITEMS = 400


@pytest.fixture
def added():
    before = list(signals.SIGNALS)
    signals.SIGNALS.append(Sequel)
    yield
    signals.SIGNALS[:] = before


@pytest.mark.parametrize("blocks", [None, 2])
def test_a_signal_is_weighed_listed_explained_and_saved(spark, added, tmp_path, blocks):
    # Each user has runs of four items in a row, which two factors cannot express.
    starts = np.random.default_rng(0).integers(0, ITEMS - 3, (300, 3))
    rows = [(u, s + n, 97 + n) for u, own in enumerate(starts) for s in own for n in range(4)]
    rows += [(999, ITEMS - 1, 5000)]
    events = spark.createDataFrame(pd.DataFrame(rows, columns=["user", "item", "timestamp"]))
    items = spark.range(ITEMS + 1).selectExpr("id AS item", "id + 1 AS sequel")
    trust = spark.sql("SELECT 999L AS truster, 0L AS trustee")
    estimator = TrustSVD(
        ratingCol="", rank=2, maxIter=3, items=items, trust=trust, numUserBlocks=blocks
    )
    model = estimator.fit(events)
    assert model.summary.settings["ranking"]["weights"]["sequel"][0] > Sequel.terms[0].default[0]

    model.save(str(tmp_path / "model"))
    for each in (model, TrustSVDModel.load(str(tmp_path / "model"))):
        first = each.lists(1, reasons="counts").where("user = 999").first()
        assert first["item"] == ITEMS  # which no one has
        assert [reason["item"] for reason in first.reason_items] == [ITEMS - 1]
    assert model.itemRatings.where(f"item = {ITEMS}").isEmpty()
    folded = model.foldIn(spark.sql("SELECT 1000L AS user, 7L AS item, 5000 AS timestamp"))
    assert folded.lists(1).where("user = 1000").first()["item"] == 8


def test_a_view_may_be_a_lambda_and_its_weights_count_in_training(spark):
    rows = spark.range(200).selectExpr(
        "id % 20 user", "id % 23 item", "id % 5 rating", "id timestamp"
    )
    estimator = TrustSVD(objective="rating", numUserBlocks=2, maxIter=2)
    with estimator.packed(rows, keepTimes=True) as data:
        early = data.viewed(lambda b: replace(b, history=b.history.weighted(b.history.times < 100)))
        plain, weighted = (
            estimator.fitPacked(each).transform(rows).toPandas() for each in (data, early)
        )
    errors = [
        (each.prediction - each.rating)[each.timestamp >= 100].abs().mean()
        for each in (plain, weighted)
    ]
    assert errors[1] > errors[0]
