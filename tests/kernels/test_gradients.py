"""The kernels against the loss of docs/model.md, written out densely in float64."""

from dataclasses import replace

import numpy as np
import pytest

from trustrec_spark import TrustSVD
from trustrec_spark.engine.factor_scoring import users_of
from trustrec_spark.kernels.factors import Settings
from trustrec_spark.kernels.ranking import RankingFactors
from trustrec_spark.kernels.rating import RatingFactors
from trustrec_spark.kernels.totals import added, block_totals
from trustrec_spark.kernels.users import GRADIENT, Y_GRADIENT

RANK, PENALTY, TRUST_WEIGHT = 3, 0.05, 0.7


@pytest.fixture(autouse=True)
def exact_user_solves(monkeypatch):
    monkeypatch.setattr("trustrec_spark.kernels.totals.TRAINING_TOLERANCE", 1e-12)


def least_squares(*terms):
    """The minimum over x of ½ Σ weight·(rows·x − target)²."""
    rows = np.vstack([np.sqrt(np.reshape(weight, (-1, 1))) * a for weight, a, _ in terms])
    targets = np.concatenate([np.sqrt(weight) * target for weight, _, target in terms])
    return np.sum((rows @ np.linalg.lstsq(rows, targets, rcond=None)[0] - targets) ** 2) / 2


def documented_loss(tiny, tables, confidence=None):
    """Without and with the shared rows' penalties; each p and b_u is at its optimum."""
    ratings, trust, _ = tiny
    rated, given = ratings > 0, ratings[ratings > 0]
    trust = trust / trust[trust > 0].mean()
    ranking = confidence is not None
    penalty = PENALTY * (1 + confidence) if ranking else PENALTY
    factors = slice(0, RANK) if ranking else slice(2, 2 + RANK)
    q, w = tables["q"][:, factors], tables["w"][:, factors]
    y = np.zeros_like(q) if ranking else tables["y"][:, factors]
    item_bias = np.zeros(len(q)) if ranking else tables["q"][:, 1]
    loss = 0
    for user in np.flatnonzero(rated.any(axis=1)):
        items, trusted = rated[user], trust[user] > 0
        shared = y[items].sum(axis=0) / np.sqrt(items.sum()) + trust[user] @ w / np.sqrt(
            trust[user].sum()
        )
        if ranking:
            strength = (ratings[user] - 1 + 0.3 * 4) / (given.mean() - 1 + 0.3 * 4)
            fit = (1 + confidence * strength * items, q, items - q @ shared)
        else:
            standard = (ratings[user, items] - given.mean()) / given.std()
            fit = (
                1.0,
                np.c_[np.ones(len(q)), q][items],
                standard - (item_bias + q @ shared)[items],
            )
        size = fit[1].shape[1]
        own_w = w[trusted] if ranking else np.c_[np.zeros(trusted.sum()), w[trusted]]
        loss += least_squares(
            fit,
            (TRUST_WEIGHT, own_w, trust[user, trusted]),
            (penalty * (items.sum() + 10), np.eye(size), np.zeros(size)),
        )
    item_squares = (q**2 + y**2).sum(axis=1) + item_bias**2
    followers = trust[rated.any(axis=1)].sum(axis=0)
    penalties = (rated.sum(axis=0) + 10) @ item_squares + (followers + 10) @ (w**2).sum(axis=1)
    return loss, loss + penalty * penalties / 2


def finite_differences(loss, tables, name, columns):
    gradient = np.zeros_like(tables[name])
    for row in range(len(gradient)):
        for column in columns:
            change = np.zeros_like(gradient)
            change[row, column] = 1e-5
            above, below = (loss(tables | {name: tables[name] + s * change}) for s in (1, -1))
            gradient[row, column] = (above - below) / 2e-5
    return gradient


def free_columns(factors):
    if factors.name == "ranking":
        return {"q": range(RANK), "w": range(RANK)}
    return {"q": range(1, 2 + RANK), "y": range(2, 2 + RANK), "w": range(2, 2 + RANK)}


def tables_of(factors):
    return {name: getattr(factors, name).astype(float) for name in free_columns(factors)}


@pytest.mark.parametrize("kind", [RatingFactors, RankingFactors])
def test_loss_and_gradients_match_the_documented_loss(tiny, kind):
    data, rng = tiny[2], np.random.default_rng(0)
    factors = kind.start(data.profile, len(data.trustee_ids), Settings(RANK, PENALTY, TRUST_WEIGHT))
    for name, columns in free_columns(factors).items():
        table = getattr(factors, name).copy()
        table[:, columns] = rng.normal(0, 0.5, (len(table), len(columns)))
        factors = replace(factors, **{name: table})
    confidence = getattr(factors, "confidence", None)
    if confidence:
        factors = factors._rotated()
    users, _ = users_of(data.blocks.blocks[0], factors, data.trustee_ids)
    parts = block_totals(users, factors.terms())
    totals = {name: added(None, part) for name, part in parts.items()}

    tables, width = tables_of(factors), factors.q.shape[1]
    whole = documented_loss(tiny, tables, confidence)[1]
    per = (
        (data.profile.ratings + totals["item_weights"].sum()) / 2
        if confidence
        else data.profile.ratings
    )
    assert factors.loss(totals, data.profile) == pytest.approx(whole / per, rel=1e-4)

    bands = totals["items"].reshape(len(factors.q), -1, width)
    descents = {"q": bands[:, GRADIENT], "w": totals["trustees"][:, :width]}
    if confidence:
        descents["q"] = descents["q"] - factors.q @ totals["gramian"]
    else:
        descents["y"] = bands[:, Y_GRADIENT]
    for name, columns in free_columns(factors).items():
        expected = finite_differences(
            lambda t: documented_loss(tiny, t, confidence)[0], tables, name, columns
        )
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(
            -descents[name][:, columns], expected[:, columns], rtol=2e-3, atol=2e-3
        )


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_training_ends_where_the_documented_loss_is_flat(tiny, objective):
    estimator = TrustSVD(
        objective=objective,
        rank=RANK,
        regParam=PENALTY,
        trustRegParam=TRUST_WEIGHT,
        maxIter=600,
        tol=0,
    )
    factors = estimator.fitPacked(tiny[2]).checkpoint.factors[objective]
    confidence, tables = getattr(factors, "confidence", None), tables_of(factors)
    for name, columns in free_columns(factors).items():
        data_term, whole = (
            np.abs(
                finite_differences(
                    lambda t, part=part: documented_loss(tiny, t, confidence)[part],
                    tables,
                    name,
                    columns,
                )
            ).max()
            for part in (0, 1)
        )
        assert whole < 0.1 * data_term, name
