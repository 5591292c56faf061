"""The solvers of docs/model.md in dense float64 NumPy, for the fast ones to be tested against.

`tables` holds q, w and, for ratings, y, cut to the columns in use. For ratings, column 0 is the
user's bias (q is 1 there) and column 1 the item's (z is 1 there, plus what the user adds).
"""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    ratings: np.ndarray  # users × items; 0 where unrated
    trust: np.ndarray  # users × users, divided by the mean weight
    weights: np.ndarray  # of each rating

    @property
    def rated(self):
        return self.ratings > 0

    @property
    def users(self):
        return np.flatnonzero(self.rated.any(axis=1))

    @property
    def standardised(self):
        given = self.ratings[self.rated]
        return (self.ratings - given.mean()) / given.std()


def shared_part(data, tables, user):
    """m = |I|^-½ Σ y + Σ t·w / √Σt"""
    items, t = data.rated[user], data.trust[user]
    y_term = tables["y"][items].sum(axis=0) / np.sqrt(items.sum()) if "y" in tables else 0
    return y_term + t @ tables["w"] / np.sqrt(t.sum() or 1)


def solve_user(data, tables, user, m, c, target, precision, free, trust_weight, floor=0.0):
    """The z = m + p that minimises the loss below, half of that loss, and its Hessian's diagonal.

    Σ c·(q·z − target)² + Σ floor·z² + Σ precision·p² + λ_t Σ (w·p − t)²
    """
    q, trusted = tables["q"], data.trust[user] > 0
    w, t = tables["w"][trusted], data.trust[user, trusted]
    hessian = q.T @ (c[:, None] * q) + np.diag(floor + precision) + trust_weight * w.T @ w
    slope = q.T @ (c * (target - q @ m)) - floor * m + trust_weight * w.T @ t
    p = np.zeros(len(m))
    p[free] = np.linalg.solve(hessian[np.ix_(free, free)], slope[free])
    z = m + p
    twice = c @ (q @ z - target) ** 2 + np.sum(floor * z**2) + precision @ p**2
    return z, (twice + trust_weight * np.sum((w @ p - t) ** 2)) / 2, np.diag(hessian)


def ridge_penalties(data, tables, penalty):
    """λ/2 · (n + 10) · |x|² for each shared row."""
    followers = data.trust[data.users].sum(axis=0)
    q = tables["q"][:, 1:] if "y" in tables else tables["q"]
    item_squares = (q**2).sum(axis=1) + (tables.get("y", 0 * q) ** 2).sum(axis=1)
    twice = (data.rated.sum(axis=0) + 10) @ item_squares + (followers + 10) @ (
        tables["w"] ** 2
    ).sum(axis=1)
    return penalty * twice / 2


def ridge_rating(data, tables, penalty, trust_weight):
    """The users' vectors, the loss without the shared rows' penalties, and those."""
    width, vectors, loss = tables["q"].shape[1], {}, 0
    for user in data.users:
        m = shared_part(data, tables, user) + np.eye(width)[1]
        precision = np.full(width, penalty * (data.rated[user].sum() + 10))
        fit = data.rated[user] * data.weights[user], data.standardised[user]
        free = np.arange(width) != 1
        vectors[user], part, _ = solve_user(
            data, tables, user, m, *fit, precision, free, trust_weight
        )
        loss += part
    return vectors, loss, ridge_penalties(data, tables, penalty)


def ranking(data, tables, penalty, trust_weight):
    """The same for the ranking objective, with or without `penalty`."""
    lengths, votes, given = data.rated.sum(axis=1), data.rated.sum(axis=0), data.ratings[data.rated]
    a, b = lengths @ lengths / len(given), votes @ votes / len(given)
    alpha = 3 / np.sqrt(min(1, a * b / len(given)))
    automatic = 0.5 * (np.sqrt(a) + np.sqrt(b)) * (1 + alpha) ** 0.75
    strength = (data.ratings - 1 + 0.3 * 4) / (given.mean() - 1 + 0.3 * 4)
    width, vectors, loss = tables["q"].shape[1], {}, 0
    for user in data.users:
        on_p = automatic if penalty is None else penalty * (1 + alpha) * (lengths[user] + 10)
        c = 1 + alpha * strength[user] * data.weights[user] * data.rated[user]
        m, free = shared_part(data, tables, user), np.ones(width, bool)
        fit = c, 1.0 * data.rated[user], np.full(width, on_p)
        vectors[user], part, _ = solve_user(data, tables, user, m, *fit, free, trust_weight)
        loss += part
    if penalty is not None:
        return vectors, loss, ridge_penalties(data, tables, penalty * (1 + alpha))
    on_q = automatic * (votes / b) ** 0.6 @ (tables["q"] ** 2).sum(axis=1)
    return vectors, loss, (on_q + 5 * automatic * np.sum(tables["w"] ** 2)) / 2


class Posterior(NamedTuple):
    vectors: dict
    loss: float  # the negative evidence lower bound, without the terms of the shared rows' priors
    prior_terms: float
    squared_error: float  # expected, over all ratings
    curvature: np.ndarray  # of the loss in each cell of q


def bayes_rating(data, tables, variance, noise, bias_precision, precisions, means, trust_weight):
    """Each user's best Gaussian, given that of q (`tables["q"]`, `variance`) and the priors."""
    q, width = tables["q"], tables["q"].shape[1]
    on_p = np.r_[bias_precision, 25, np.ones(width - 2)]
    vectors, loss, squared_error, curvature = {}, 0, 0, np.zeros_like(q)
    for user in data.users:
        m, r = shared_part(data, tables, user) + np.eye(width)[1], data.standardised[user]
        c, free = noise * data.rated[user] * data.weights[user], np.ones(width, bool)
        z, part, diagonal = solve_user(
            data, tables, user, m, c, r, on_p, free, trust_weight, c @ variance
        )
        vectors[user], s = z, 1 / diagonal  # p's posterior variance
        loss += part - np.log(s * on_p).sum() / 2
        squared_error += c / noise @ ((q @ z - r) ** 2 + variance @ z**2 + (q**2 + variance) @ s)
        curvature += np.outer(c, z**2 + s)
    loss -= data.rated.sum() * np.log(noise) / 2
    ratios = (variance * precisions)[:, 1:]
    on_q = np.sum((precisions * (q - means) ** 2)[:, 1:] + ratios - np.log(ratios) - 1)
    on_others = 5 * np.sum(tables["y"] ** 2) + 5 * np.sum(tables["w"] ** 2)
    return Posterior(vectors, loss, (on_q + on_others) / 2, squared_error, curvature)


def newton_direction(gradient, mean_sum, square_sum, weight, penalty, damping):
    """For one item: the curvature Σ c·z·zᵀ, as its mean's outer product plus a diagonal."""
    diagonal = penalty + damping * (square_sum - 0.999 * mean_sum**2 / weight)
    return np.linalg.solve(np.outer(mean_sum, mean_sum) / weight + np.diag(diagonal), gradient)
