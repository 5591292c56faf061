import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from trustrec_spark.ranking import ranker_fitting
from trustrec_spark.ranking.ranker_fitting import Examples, best_weights
from trustrec_spark.signals.signal import Term

SIZE = 12
TERMS = [Term(name, (0.5, 0.0), optional=True) for name in ("strong", "weak", "noise")]
PRIOR, TRUTH = np.array([[0.5, 0, 0]] * 3, "f4"), np.array([[2, 1, 0], [-0.5, 0, 0.8], [0, 0, 0]])


def scores_of(examples, weights):
    contexts = [np.ones_like(examples.rarity), np.repeat(examples.lengths, SIZE), examples.rarity]
    return ((examples.features @ weights) * np.transpose(contexts)).sum(axis=1).reshape(-1, SIZE)


def drawn(users, seed=0):
    """Each user picks one candidate by the softmax of the true weights."""
    rng = np.random.default_rng(seed)
    lengths, rarity, features = (
        rng.normal(0, 0.6, shape).astype("f4") for shape in (users, users * SIZE, (users * SIZE, 3))
    )
    examples = Examples(np.full(users, SIZE), lengths, rarity, features, None)
    picks = (scores_of(examples, TRUTH) + rng.gumbel(size=(users, SIZE))).argmax(axis=1)
    return examples._replace(gains=(np.eye(SIZE)[picks] * rng.uniform(0.5, 1, (users, 1))).ravel())


@pytest.mark.parametrize("users", [1, 200])
def test_the_fit_equals_a_plain_minimisation(users):
    examples, deviations = drawn(users), ranker_fitting._deviations(PRIOR[:, :1])

    def loss(flat):
        weights = flat.reshape(3, 3)
        chances = log_softmax(scores_of(examples, weights), axis=1).ravel()
        return (((weights - PRIOR) / deviations) ** 2).sum() / 2 - examples.gains @ chances

    expected = minimize(loss, np.zeros(9)).x.reshape(3, 3)
    np.testing.assert_allclose(best_weights(examples, TERMS, PRIOR), expected, atol=2e-3)


def test_a_few_users_move_the_weights_little_and_switch_nothing_off():
    found = np.array([best_weights(drawn(2, seed), TERMS, PRIOR) for seed in range(20)])
    assert np.abs(found - PRIOR).mean() < 0.2 and found[:, :, 0].all()
    assert (best_weights(drawn(0), TERMS, PRIOR) == PRIOR).all()


def test_many_users_find_the_weights_and_switch_off_noise():
    examples = drawn(6000)
    found = best_weights(examples, TERMS, PRIOR)
    np.testing.assert_allclose(found, TRUTH, atol=0.15)
    assert not found[2].any()
    needed = [*TERMS[:2], TERMS[2]._replace(optional=False)]
    assert best_weights(examples, needed, PRIOR)[2].all()


def test_a_fixed_term_and_an_absent_one_keep_their_defaults():
    examples = drawn(500)
    examples.features[:, 2] = 0
    found = best_weights(
        examples, [TERMS[0], Term("fixed", (0.5, 0), learned=False), TERMS[2]], PRIOR
    )
    np.testing.assert_allclose(found[1:], PRIOR[1:], atol=1e-4)
    assert found[0, 0] > 1.5
