"""The weights under which a softmax over each user's candidates best predicts the hidden items.

The loss is convex, so the result depends on no starting point. A Gaussian prior holds the weights
near their defaults, so that a few users move them little.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from trustrec_spark.numerics.csr import starts_of
from trustrec_spark.signals.signal import Term

_PRIOR = 0.4, 1.0  # a weight's standard deviation: a fixed part, and a share of its default
_MOST_STEPS, _TOLERANCE = 20, 1e-3
# A term is switched off where this many users show that it gains each of them less than so much.
_ENOUGH_USERS, _LEAST_GAIN = 300, 0.001


class Examples(NamedTuple):
    """Users who have a hidden item among their candidates."""

    sizes: np.ndarray  # for each user, the number of candidates
    lengths: np.ndarray  # for each user, the context of the history's length
    rarity: np.ndarray  # for each candidate, as are the others
    features: np.ndarray  # candidates × terms
    gains: np.ndarray  # what a hidden item would add to its user's NDCG at rank 1; else 0

    def take(self, users: np.ndarray) -> "Examples":
        sizes = self.sizes[users]
        starts = starts_of(self.sizes)[users] - starts_of(sizes)[:-1]
        pairs = np.repeat(starts, sizes) + np.arange(sizes.sum())
        return Examples(sizes, self.lengths[users], *(part[pairs] for part in self[2:]))


def best_weights(examples: Examples, terms: Sequence[Term], prior: np.ndarray) -> np.ndarray:
    """`prior` and the result are terms × 3. A term that is zero throughout keeps its prior."""
    used = np.flatnonzero(examples.features.any(axis=0)).tolist()
    weights = prior.astype(float)
    if not used:
        return prior
    softmax = _Softmax(examples._replace(features=examples.features[:, used]))
    deviations = np.array([terms[at].learned for at in used]) * _deviations(weights[used, 0])
    precision = 1 / (np.repeat(deviations, 3) ** 2 + 1e-9)
    found, curvature = softmax.fit(weights[used].ravel(), precision)
    if (users := examples.gains.sum()) >= _ENOUGH_USERS:
        optional = [place for place, at in enumerate(used) if terms[at].optional]
        found = _pruned(found, np.linalg.inv(curvature), optional, _LEAST_GAIN * users)
    weights[used] = found.reshape(-1, 3)
    return weights.astype(np.float32)


def _deviations(defaults: np.ndarray) -> np.ndarray:
    return np.hypot(_PRIOR[0], _PRIOR[1] * defaults)


class _Softmax:
    def __init__(self, examples: Examples) -> None:
        sizes, features = examples.sizes, examples.features
        self._sizes, self._starts = sizes, starts_of(sizes)
        self._inputs = np.empty((*features.shape, 3), np.float32)
        contexts: Any = 1, np.repeat(examples.lengths, sizes)[:, None], examples.rarity[:, None]
        for place, context in enumerate(contexts):
            np.multiply(features, context, out=self._inputs[:, :, place])
        self._inputs = self._inputs.reshape(len(features), -1)
        # Centring changes no probability, and keeps float32 sums accurate.
        means = self._by_user(np.repeat(1 / sizes, sizes).astype(np.float32)) @ self._inputs
        self._inputs -= np.repeat(means, sizes, axis=0)
        self._totals = np.add.reduceat(examples.gains, self._starts[:-1]).astype(np.float32)
        hits = np.flatnonzero(examples.gains)
        self._observed = examples.gains[hits].astype(float) @ self._inputs[hits]

    def fit(self, prior: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton's method. Returns the weights, and the Hessian there."""
        weights = prior
        loss, chances = self._loss(weights)
        for _ in range(_MOST_STEPS):
            means = self._by_user(chances) @ self._inputs
            spread = self._inputs * np.sqrt(chances * np.repeat(self._totals, self._sizes))[:, None]
            hessian = spread.T @ spread - (means.T * self._totals) @ means + np.diag(precision)
            gradient = self._totals @ means.astype(float) - self._observed
            gradient += precision * (weights - prior)
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step < _TOLERANCE:
                return weights - step, hessian
            for _ in range(10):
                new, chances = self._loss(weights - step)
                new += precision @ (weights - step - prior) ** 2 / 2
                if new <= loss + _TOLERANCE:
                    break
                step /= 2
            weights, loss = weights - step, new
        return weights, hessian

    def _loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Without the prior; and each candidate's probability."""
        scores, firsts = self._inputs @ weights.astype(np.float32), self._starts[:-1]
        highest = np.maximum.reduceat(scores, firsts)
        odds = np.exp(scores - np.repeat(highest, self._sizes))
        sums = np.add.reduceat(odds, firsts)
        loss = self._totals @ (np.log(sums.astype(float)) + highest) - self._observed @ weights
        return float(loss), odds / np.repeat(sums, self._sizes)

    def _by_user(self, values: np.ndarray) -> csr_matrix:
        return csr_matrix((values, np.arange(len(values)), self._starts))


def _pruned(
    weights: np.ndarray, covariance: np.ndarray, optional: list[int], least: float
) -> np.ndarray:
    """Switch off the weakest term while that costs less than `least`, and let the others make up
    for it. Both follow from the loss's quadratic approximation at its minimum."""
    left, dropped = [slice(3 * term, 3 * term + 3) for term in optional], []
    while left:
        costs = [weights[s] @ np.linalg.solve(covariance[s, s], weights[s]) / 2 for s in left]
        if min(costs) >= least:
            break
        dropped.append(weakest := left.pop(int(np.argmin(costs))))
        shift = covariance[:, weakest] @ np.linalg.inv(covariance[weakest, weakest])
        weights, covariance = (x - shift @ x[weakest] for x in (weights, covariance))
    for term in dropped:
        weights[term] = 0
    return weights
