"""How much popularity and trust count in a list, chosen on a slice of the training rows.

    score = liking · (a·q·z + b·q·(tilt∘z) + c·popularity + d·q·m_w + e·friends) − dislike

`tilt` favours the strong factors, as a higher penalty would; `m_w` is the w term; `friends` counts
the trusted users who have the item. Users with a history and newcomers each get their own a to e.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels.lanes import pad_columns

FACTORS, TILT, POPULARITY, W_TERM, FRIENDS = range(5)
WITH_HISTORY, NEWCOMER = range(2)
# Where there is too little to learn from.
DEFAULT_BLEND = np.array([[1.0, 0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.15, 1.0, 0.3]])
# Picks the candidates to learn from, so it gives every term a say.
SEARCH_BLEND = np.array([[1.0, 0.0, 0.02, 0.0, 0.02], DEFAULT_BLEND[NEWCOMER]])
# The trust weights are never negative: top-N relies on that, and reasons would make no sense.
_LOWEST = np.array([[1.0, -np.inf, -np.inf, 0.0, 0.0], [0.0, 0.0, 0.02, 0.0, 0.0]])
_SOFTNESS = 0.03
_PRIOR = 15.0  # a change of one standard deviation must gain this many users' worth of NDCG
_DISLIKE = 0.5


class Probes(NamedTuple):
    """Candidates that proved right, each compared with all the candidates of its user."""

    gaps: np.ndarray  # hits × candidates × features: a rival's feature less the hit's
    rivals: np.ndarray  # hits × candidates: false for the hit itself and for padding
    worth: np.ndarray  # one over the ideal DCG of the hit's user
    segments: np.ndarray


def item_vectors(q: np.ndarray, votes: np.ndarray, liking: np.ndarray) -> np.ndarray:
    popularity = (votes / max(votes.max(), 1)).astype(np.float32)
    liked = np.column_stack([q, popularity]) * liking[:, None]
    return pad_columns(np.column_stack([liked, -_DISLIKE * (1 - liking)]))


def factor_weights(blend: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """What multiplies each column of z, for each row of `blend`."""
    tilt = np.sqrt(eigenvalues / max(eigenvalues.max(), 1e-30))
    return (blend[:, [FACTORS]] + blend[:, [TILT]] * tilt).astype(np.float32)


def user_vectors(
    z: np.ndarray,
    w_term: np.ndarray,
    blend: np.ndarray,
    segments: np.ndarray,
    eigenvalues: np.ndarray,
) -> np.ndarray:
    """Vectors whose product with `item_vectors` is the score, all but its `friends` part."""
    weights = blend.astype(np.float32)[segments]
    factors = z * factor_weights(blend, eigenvalues)[segments] + w_term * weights[:, [W_TERM]]
    return pad_columns(np.column_stack([factors, weights[:, POPULARITY], np.ones(len(z), "f4")]))


def probes_of(
    features: np.ndarray,
    listed: np.ndarray,
    hits: np.ndarray,
    held: np.ndarray,
    segments: np.ndarray,
) -> Probes:
    """`features` is users × candidates × features; `held` counts each user's hidden items."""
    users, places = np.nonzero(hits)
    rivals = listed[users]
    rivals[np.arange(len(users)), places] = False
    ideal = np.cumsum(1 / np.log2(np.arange(2, 12)))[np.minimum(held[users], 10) - 1]
    gaps = (features[users] - features[users, places][:, None]) * rivals[:, :, None]
    return Probes(gaps.astype(np.float32), rivals, 1 / ideal, segments[users])


def fit_blend(probes: Probes, tilt: bool) -> np.ndarray:
    """The weights that maximise a smooth NDCG, held towards the default."""
    blend = DEFAULT_BLEND.copy()
    for segment in (WITH_HISTORY, NEWCOMER):
        free = [POPULARITY, W_TERM, FRIENDS] + [TILT] * (tilt and segment == WITH_HISTORY)
        chosen = Probes(*(part[probes.segments == segment] for part in probes))
        if chosen.rivals.any():
            blend[segment] = _fit_segment(chosen, blend[segment], _LOWEST[segment], free)
    return blend


def _fit_segment(
    probes: Probes, start: np.ndarray, lowest: np.ndarray, free: list[int]
) -> np.ndarray:
    from scipy.optimize import minimize  # slow to import, and workers never need it

    gaps = probes.gaps.reshape(-1, len(start))
    covariance = (gaps.T @ gaps).astype(np.float64) / probes.rivals.sum()
    spread = np.sqrt(start @ covariance @ start)
    deviations = np.sqrt(np.diag(covariance))
    free = [feature for feature in free if deviations[feature] > 1e-6 * spread]
    if not free or not spread > 0:
        return start
    units = np.zeros((len(free), len(start)))
    units[np.arange(len(free)), free] = spread / deviations[free]

    def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start + change @ units
        variance = weights @ covariance @ weights + 1e-12 * spread**2
        sharpness = 1 / (_SOFTNESS * np.sqrt(variance))
        leads = (gaps @ (weights * sharpness / 2).astype(np.float32)).reshape(probes.rivals.shape)
        ahead = (np.tanh(leads) + 1) / 2 * probes.rivals  # the logistic function
        ranks = ahead.sum(axis=1)
        gains = probes.worth / np.log2(2 + ranks) / (1 + (ranks / 12) ** 2)
        slopes = gains * (1 / ((2 + ranks) * np.log(2 + ranks)) + 2 * ranks / (144 + ranks**2))
        pull = sharpness * ((ahead * (1 - ahead) * slopes[:, None].astype("f4")).ravel() @ gaps)
        pull -= (pull @ weights) * (covariance @ weights) / variance
        return _PRIOR * change @ change - gains.sum(), 2 * _PRIOR * change + units @ pull

    bounds = [((lowest[f] - start[f]) * deviations[f] / spread, None) for f in free]
    found = minimize(
        cost, np.zeros(len(free)), jac=True, bounds=bounds, options={"maxiter": 25, "ftol": 1e-5}
    )
    return np.maximum(start + found.x @ units, lowest)
