"""The blend weights that maximise a smooth NDCG on hidden items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustrec_spark.ranking.blend import NEWCOMER, WITH_HISTORY, BlendWeights
from trustrec_spark.signals.signal import Term

_SOFTNESS = 0.03  # of a comparison between two scores, in standard deviations of their difference
_PRIOR = 15.0  # a change of one standard deviation must gain this many users' worth of NDCG
_LIST_LENGTH = 10
_FADING_RANK = 12  # a hit's gain is halved here, as a smooth stand-in for the end of the list
_ITERATIONS, _TOLERANCE = 25, 1e-5


class Comparisons(NamedTuple):
    """Each candidate that the user had hidden (a hit), against all of that user's candidates."""

    differences: np.ndarray  # hits × candidates × terms: the candidate's score less the hit's
    is_other: np.ndarray  # hits × candidates: false for the hit itself and for padding
    gains: np.ndarray  # what the hit would add to its user's NDCG at rank 1
    segments: np.ndarray

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        listed: np.ndarray,
        hits: np.ndarray,
        hidden: np.ndarray,
        segments: np.ndarray,
    ) -> "Comparisons":
        """`features` is users × candidates × terms; `hidden` counts each user's hidden items."""
        users, places = np.nonzero(hits)
        is_other = listed[users]
        is_other[np.arange(len(users)), places] = False
        ideals = np.cumsum(1 / np.log2(np.arange(_LIST_LENGTH) + 2))
        ideal = ideals[np.minimum(hidden[users], _LIST_LENGTH) - 1]
        differences = (features[users] - features[users, places][:, None]) * is_other[:, :, None]
        return cls(differences.astype(np.float32), is_other, 1 / ideal, segments[users])


def best_weights(comparisons: Comparisons, terms: Sequence[Term]) -> BlendWeights:
    """A penalty holds the weights near the terms' defaults, so that few users cannot overfit."""
    weights = np.array([term.default for term in terms], float)
    for segment in (WITH_HISTORY, NEWCOMER):
        theirs = Comparisons(*(part[comparisons.segments == segment] for part in comparisons))
        learned = np.array([term.learned[segment] for term in terms])
        lowest = np.array([term.lowest[segment] for term in terms])
        if theirs.is_other.any():
            weights[:, segment] = _maximise(theirs, weights[:, segment], lowest, learned)
    return {
        term.name: (first, second)
        for term, (first, second) in zip(terms, weights.tolist(), strict=True)
    }


def _maximise(
    comparisons: Comparisons, start: np.ndarray, lowest: np.ndarray, learned: np.ndarray
) -> np.ndarray:
    from scipy.optimize import minimize  # slow to import, and workers never need it

    is_other = comparisons.is_other
    differences = comparisons.differences.reshape(-1, len(start))
    covariance = (differences.T @ differences).astype(np.float64) / is_other.sum()
    spread, deviations = np.sqrt(start @ covariance @ start), np.sqrt(np.diag(covariance))
    free = np.flatnonzero(learned & (deviations > 1e-6 * spread))  # not those that never differ
    if not len(free) or not spread > 0:
        return start
    # A change of 1 adds a term with the spread of the default score, whatever the term's own scale.
    units = np.zeros((len(free), len(start)))
    units[np.arange(len(free)), free] = spread / deviations[free]

    def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start + change @ units
        variance = weights @ covariance @ weights + 1e-12 * spread**2
        sharpness = 1 / (_SOFTNESS * np.sqrt(variance))
        leads = (differences @ (weights * sharpness / 2).astype(np.float32)).reshape(is_other.shape)
        ahead = (np.tanh(leads) + 1) / 2 * is_other  # the logistic function
        ranks = ahead.sum(axis=1)  # from 0
        gains = comparisons.gains / np.log2(2 + ranks) / (1 + (ranks / _FADING_RANK) ** 2)
        # Minus the derivative of each gain's logarithm in its rank.
        slopes = 1 / ((2 + ranks) * np.log(2 + ranks)) + 2 * ranks / (_FADING_RANK**2 + ranks**2)
        per_pair = ahead * (1 - ahead) * (gains * slopes)[:, None].astype(np.float32)
        gradient = sharpness * (per_pair.ravel() @ differences)
        # `sharpness` depends on the weights too, so that scaling all of them changes nothing.
        gradient -= (gradient @ weights) * (covariance @ weights) / variance
        return _PRIOR * change @ change - gains.sum(), 2 * _PRIOR * change + units @ gradient

    bounds = [((lowest[f] - start[f]) * deviations[f] / spread, None) for f in free]
    options = {"maxiter": _ITERATIONS, "ftol": _TOLERANCE}
    found = minimize(cost, np.zeros(len(free)), jac=True, bounds=bounds, options=options)
    return np.maximum(start + found.x @ units, lowest)
