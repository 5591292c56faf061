"""The fast solvers against their dense twins in reference.py."""

from dataclasses import replace

import numpy as np
import pytest

from tests.tiny import only_block
from tests.trustsvd import reference
from trustrec_spark import TrustSVD
from trustrec_spark.numerics.partial_sums import added
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Pace, Settings, newton_directions
from trustrec_spark.trustsvd.gradients import block_totals, user_vectors
from trustrec_spark.trustsvd.rating_bayes import BayesRatingFactors
from trustrec_spark.trustsvd.starts import factors_class
from trustrec_spark.trustsvd.user_solver import GRADIENT, Y_GRADIENT

RANK, TRUST_WEIGHT = 3, 0.7
every_solver = pytest.mark.parametrize(
    ("objective", "penalty"), [(o, p) for o in ("rating", "ranking") for p in (None, 0.05)]
)


@pytest.fixture(autouse=True)
def exact_user_solves(monkeypatch):
    monkeypatch.setattr(constants, "TRAINING_TOLERANCE", 1e-12)


def dense(tiny, weights=1.0):
    ratings, trust, _ = tiny
    return reference.Data(
        ratings, trust / trust[trust > 0].mean(), weights * np.ones(ratings.shape)
    )


def learned_columns(factors):
    if factors.name == "ranking":
        return {"q": range(RANK), "w": range(RANK)}
    return {"q": range(1, 2 + RANK), "y": range(2, 2 + RANK), "w": range(2, 2 + RANK)}


def cut(factors, table):
    return table[..., : RANK + 2 * (factors.name == "rating")].astype(float)


def tables_of(factors):
    return {name: cut(factors, getattr(factors, name)) for name in learned_columns(factors)}


def twin(data, factors, tables=None):
    """The vectors, the loss without the shared rows' penalties, those, and for Bayes more."""
    tables = tables or tables_of(factors)
    if not isinstance(factors, BayesRatingFactors):
        solver = reference.ranking if factors.name == "ranking" else reference.ridge_rating
        return solver(data, tables, factors.penalty, factors.trust_weight)
    trend = cut(factors, factors.trend)
    means = trend[0] + np.outer(np.log(data.rated.sum(axis=0)) - 1, trend[1])
    priors = (
        factors.noise_precision,
        factors.bias_precision,
        cut(factors, factors.precisions),
        means,
    )
    variance = cut(factors, factors.q_variance)
    return reference.bayes_rating(data, tables, variance, *priors, factors.trust_weight)


def gradients(data, factors, loss):
    """By finite differences of `loss(twin)`."""
    tables, found = tables_of(factors), {}
    for name, columns in learned_columns(factors).items():
        found[name] = np.zeros((len(tables[name]), len(columns)))
        for row, place in np.ndindex(found[name].shape):
            change = np.zeros_like(tables[name])
            change[row, columns[place]] = 1e-5
            above, below = (
                loss(twin(data, factors, tables | {name: tables[name] + sign * change}))
                for sign in (1, -1)
            )
            found[name][row, place] = (above - below) / 2e-5
    return found


def random_factors(packed, objective, penalty):
    rng, settings = np.random.default_rng(0), Settings(RANK, penalty, TRUST_WEIGHT)
    factors = factors_class(objective, penalty).start(
        packed.statistics, len(packed.trustee_ids), settings
    )
    cells = learned_columns(factors)
    if isinstance(factors, BayesRatingFactors):
        cells |= {"q_variance": cells["q"], "trend": cells["q"]}
    for name, columns in cells.items():
        table = getattr(factors, name).copy()
        values = rng.normal(0, 0.5, (len(table), len(columns)))
        table[:, columns] = 0.01 + values**2 / 5 if name == "q_variance" else values
        factors = replace(factors, **{name: table})
    return factors.rotated() if objective == "ranking" else factors


def totals_of(packed, factors):
    users, _ = factors.user_rows(only_block(packed), packed.trustee_ids)
    parts = block_totals(users, factors.item_side())
    return {name: added(None, part) for name, part in parts.items()}, user_vectors(
        users, factors.item_side()
    )


@every_solver
@pytest.mark.parametrize("weighted", [False, True])
def test_vectors_loss_and_gradients(tiny, objective, penalty, weighted):
    weights = np.random.default_rng(1).uniform(0.2, 2, tiny[0].shape) if weighted else 1.0
    data, packed = dense(tiny, weights), tiny[2]
    if weighted:
        given = data.weights[data.rated]
        packed = packed.viewed(lambda block: replace(block, history=block.history.weighted(given)))
    factors = random_factors(packed, objective, penalty)
    totals, vectors = totals_of(packed, factors)

    expected, loss, penalties = twin(data, factors)[:3]
    np.testing.assert_allclose(cut(factors, vectors)[data.users], [*expected.values()], atol=2e-3)
    per = data.rated.sum()
    per = (per + totals["item_weights"].sum()) / 2 if objective == "ranking" else per
    assert factors.loss(totals, packed.statistics) == pytest.approx(
        (loss + penalties) / per, rel=1e-4
    )

    bands = totals["items"].reshape(len(factors.q), -1, factors.width)
    descents = {"q": bands[:, GRADIENT], "w": totals["trustees"][:, : factors.width]}
    if objective == "ranking":
        descents["q"] = descents["q"] - factors.q @ totals["gramian"]
    else:
        descents["y"] = bands[:, Y_GRADIENT]
    if isinstance(
        factors, BayesRatingFactors
    ):  # w's own step leaves out its effect on p's variance
        factors = replace(factors, trust_weight=0.0)
        descents["w"] = totals_of(packed, factors)[0]["trustees"][:, : factors.width]
        wanted = gradients(
            data, replace(factors, trust_weight=TRUST_WEIGHT), lambda found: found[1]
        )
        wanted["w"] = gradients(data, factors, lambda found: found[1])["w"]
    else:
        wanted = gradients(data, factors, lambda found: found[1])
    for name, columns in learned_columns(factors).items():
        assert np.abs(wanted[name]).max() > 0.1
        np.testing.assert_allclose(-descents[name][:, columns], wanted[name], rtol=2e-3, atol=2e-3)


def test_a_round_of_variational_bayes_updates_variances_noise_and_priors(tiny):
    data, packed = dense(tiny), tiny[2]
    factors = replace(random_factors(packed, "rating", None), trust_weight=0.0)
    before = twin(data, factors)

    after = factors.stepped(totals_of(packed, factors)[0], packed.statistics, Pace(0.8, 0.5))

    variance = 1 / (before.curvature + cut(factors, factors.precisions))
    np.testing.assert_allclose(cut(after, after.q_variance)[:, 1:], variance[:, 1:], rtol=1e-3)
    noise = (data.rated.sum() + 1) / (before.squared_error + 1)
    assert after.noise_precision == pytest.approx(noise, rel=1e-3)
    apart = cut(after, after.q - after.prior_means(packed.statistics.votes))
    prior_variance = (apart**2 + variance).mean(axis=0)
    np.testing.assert_allclose(1 / cut(after, after.precisions)[2:], prior_variance[2:], rtol=1e-3)


@pytest.mark.parametrize(
    ("objective", "penalty", "trust_weight"),
    [
        ("rating", None, 0.0),
        ("rating", 0.05, TRUST_WEIGHT),
        ("ranking", 0.05, TRUST_WEIGHT),
        ("ranking", None, None),
        pytest.param(
            *("ranking", None, 0.0),
            marks=pytest.mark.xfail(
                strict=True, reason="balancing takes z for p; see docs/model.md"
            ),
        ),
    ],
)
def test_training_ends_where_the_loss_is_flat(tiny, objective, penalty, trust_weight):
    """A `trust_weight` of None stands for no graph."""
    data, packed = dense(tiny), tiny[2]
    if trust_weight is None:
        data, packed = data._replace(trust=data.trust[:, :0]), packed.without_trust()
    settings = {"rank": RANK, "regParam": penalty, "trustRegParam": trust_weight}
    model = TrustSVD(objective=objective, maxIter=600, tol=0, **settings).fitPacked(packed)
    factors = model.checkpoint.factors[objective]
    of_errors = gradients(data, factors, lambda found: found[1])
    of_all = gradients(data, factors, lambda found: found[1] + found[2])
    for name in of_all:
        left, before = (np.abs(each[name]).max(initial=0) for each in (of_all, of_errors))
        assert left < 0.1 * before + 1e-4, name


def test_the_newton_step_solves_its_system():
    rng = np.random.default_rng(0)
    z, c = rng.normal(1, 1, (7, 16)), rng.uniform(1, 3, 7)
    gradient, decay, columns = rng.normal(size=16), rng.normal(size=16), rng.uniform(1, 2, (2, 16))
    sums = np.r_[gradient, c @ z, c @ z**2][None]
    arrays = (np.array(each, "f4") for each in (sums, [[c.sum()]], [decay], [3.0], columns))
    penalty = 3 * columns[0] + columns[1]
    expected = reference.newton_direction(gradient - decay, c @ z, c @ z**2, c.sum(), penalty, 2.0)
    np.testing.assert_allclose(newton_directions(*arrays, 2.0)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("first", "second"), [(None, 0.05), (0.05, None)])
def test_a_warm_start_may_set_or_unset_the_penalty(tiny, first, second):
    earlier = TrustSVD(rank=RANK, regParam=first).fitPacked(tiny[2])
    cold, warm = (
        TrustSVD(rank=RANK, regParam=second, warmStart=start, tol=0, maxIter=150).fitPacked(tiny[2])
        for start in (None, earlier)
    )
    losses = [{each.objective: each.loss for each in m.summary.rounds} for m in (cold, warm)]
    assert losses[1] == pytest.approx(losses[0], abs=0.05)
