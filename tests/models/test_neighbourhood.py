"""UPCC, IPCC and WSRec against a dense, plain statement of their formulas."""

import numpy as np
import pandas as pd
import pytest

from trustrec_spark import IPCC, UPCC, WSRec
from trustrec_spark.errors import InputError
from trustrec_spark.neighbourhood import scorer

K, BLEND = 3, 0.3


def one_side(matrix):
    """Predictions and confidences for every cell, from the rows' neighbourhoods."""
    has, means = ~np.isnan(matrix), np.nanmean(matrix, axis=1)
    centred = matrix - means[:, None]
    similarity = np.zeros((len(matrix), len(matrix)))
    for a, b in np.ndindex(similarity.shape):
        both = has[a] & has[b]
        x, y = centred[a, both], centred[b, both]
        if a != b and both.sum() >= 2 and x @ y > 1e-12:
            significance = 2 * both.sum() / (has[a].sum() + has[b].sum())
            similarity[a, b] = significance * (x @ y) / np.sqrt((x @ x) * (y @ y))
    predicted, confidence = np.zeros((2, *matrix.shape))
    for row, column in np.ndindex(matrix.shape):
        usable = np.flatnonzero(has[:, column] & (similarity[row] > 0))
        nearest = sorted(usable, key=lambda other: -round(similarity[row, other], 9))[:K]
        s = similarity[row, nearest]
        predicted[row, column] = means[row]
        if nearest:
            predicted[row, column] += s @ centred[nearest, column] / s.sum()
            confidence[row, column] = s @ s / s.sum()
    return predicted, confidence


def reference(matrix):
    upcc, con_u = one_side(matrix)
    ipcc, con_i = (result.T for result in one_side(matrix.T))
    total = BLEND * con_u + (1 - BLEND) * con_i
    share = np.divide(BLEND * con_u, total, out=np.full(matrix.shape, BLEND), where=total > 0)
    models = {UPCC: upcc, IPCC: ipcc, WSRec: share * upcc + (1 - share) * ipcc}
    return {
        kind: cells.clip(np.nanmin(matrix), np.nanmax(matrix)) for kind, cells in models.items()
    }


def frame_of(spark, matrix, cells):
    users, items = np.nonzero(cells)
    rows = pd.DataFrame({"user": users, "item": items, "rating": matrix[users, items]})
    return spark.createDataFrame(rows)


@pytest.fixture(scope="module")
def matrix():
    random = np.random.default_rng(0)
    ratings = random.integers(-2, 4, (40, 30)).astype(float)
    ratings[3] = 2  # a user without variance
    kept = (
        random.random(ratings.shape) < np.linspace(0.9, 0.03, 30) * np.linspace(1, 0.1, 40)[:, None]
    )
    kept[:, 0] = kept[0] = True
    return np.where(kept, ratings, np.nan)


@pytest.mark.parametrize(("kind", "blocks"), [(UPCC, 1), (IPCC, 1), (WSRec, 3)])
def test_predictions_and_lists_follow_the_formulas(spark, matrix, kind, blocks, monkeypatch):
    monkeypatch.setattr(scorer, "_SCORES_AT_ONCE", 200)  # several batches
    expected, seen = reference(matrix)[kind], ~np.isnan(matrix)
    extra = {"blend": BLEND} if kind is WSRec else {}
    model = kind(neighbours=K, numUserBlocks=blocks, **extra).fit(frame_of(spark, matrix, seen))

    cells = model.transform(frame_of(spark, matrix, np.ones(matrix.shape))).toPandas()
    np.testing.assert_allclose(cells.prediction, expected[cells.user, cells["item"]], atol=1e-5)
    assert len(cells) == matrix.size

    lists = model.lists(5).toPandas().sort_values("rank")
    for user in range(len(matrix)):
        listed = lists[lists.user == user]
        assert not seen[user, listed["item"]].any()
        best = np.sort(expected[user, ~seen[user]])[::-1][:5]
        np.testing.assert_allclose(expected[user, listed["item"]], best, atol=1e-5)


def test_without_overlap_or_variance_the_means_stand_in(spark):
    ratings = spark.createDataFrame(
        [("a", "x", 4.0), ("a", "y", 4.0), ("b", "z", 1.0)],
        "user string, item string, rating double",
    )
    pairs = [("a", "z"), ("a", "new"), ("new", "z"), ("new", "new")]
    model = WSRec(blend=0.25).fit(ratings)
    result = model.transform(spark.createDataFrame(pairs, "user string, item string")).collect()
    assert {row[:2]: row.prediction for row in result} == pytest.approx(
        dict(zip(pairs, [1.75, 4.0, 1.0, 3.0], strict=True))
    )


def test_too_many_ratings_are_refused(spark, matrix, monkeypatch):
    monkeypatch.setattr(scorer, "MOST_RATINGS", 100)
    with pytest.raises(InputError, match="at most 100 ratings"):
        UPCC().fit(frame_of(spark, matrix, ~np.isnan(matrix)))
