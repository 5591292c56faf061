"""The user side of a round, for both objectives.

A user's vector is z = m + p. The part m = offset + |I|^-½ Σ y + |T|^-½ Σ w comes from shared rows;
p is the user's own, and is solved afresh each time, so blocks hold no state. Twice the user's loss:

    Σ_i [(c_i + base)·(target_i − q_i·z)² − base·(q_i·z)²]     the user's ratings
    + Σ_f (floor_f·z_f² + precision_f·p_f²)
    + λ_t Σ_v (t_v − w_v·p)²                                    the trust matrix

For ranking, `base` is 1 and `floor` is the diagonal Gramian of q, which adds every unobserved
pair as a zero. For ratings, `base` is 0 and `floor` carries the posterior variance of q.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.jit import inner, kernel
from trustrec_spark.numerics.simd import (
    LANES,
    add_to,
    aligned_zeros,
    dot,
    load,
    prefetch,
    splat,
    store,
    total,
)
from trustrec_spark.trustsvd import constants

_CACHE_LINE = 16  # floats
_LOOK_AHEAD, _LOOK_AHEAD_IN_SUMS = 6, 3  # how many entries ahead rows are prefetched

# Rows of ItemSide.columns, each with one number per factor. OFFSET is the constant part of m, and
# FREE is 1 where p may differ from zero.
FLOOR, PRECISION, OFFSET, FREE = range(4)
# Rows of Workspace.vectors: p, m, z, the user's `floor`, the diagonal of Σ c·q·qᵀ, the penalty on
# p, the posterior variance of p, and minus the gradient in m. Then the solver's own.
OWN, SHARED, VECTOR, QUADRATIC, DIAGONAL, PENALTY, VARIANCE, SHARED_GRADIENT = range(8)
_INVERSE, _RESIDUAL, _DIRECTION, _PRODUCT = range(8, 12)
# Bands of an item's row of sums. Curvature is Σ c·z², and the mean Σ c·z.
GRADIENT, MEAN, CURVATURE, Y_GRADIENT = range(4)
# Entries of Sums.loss.
MISFIT, USER_PENALTY, TRUST_MISFIT = range(3)


class Response(NamedTuple):
    """How an objective turns a value into a confidence and a target."""

    bounds: tuple[float, float]  # the value is clipped to these first
    confidence: tuple[float, float]  # intercept and slope of a line in the value
    target: tuple[float, float]  # intercept and slope of a line in the value
    threshold: float = -np.inf  # up to this value, the target is 0
    damped: bool = False  # whether the confidence is linear in value^¼ instead


class ItemSide(NamedTuple):
    """What the driver broadcasts. A table that an objective does not use has no rows."""

    q: np.ndarray
    q_variance: np.ndarray
    y: np.ndarray
    w: np.ndarray
    columns: np.ndarray
    response: Response
    base: float
    trust_weight: float  # λ_t
    per_rating: bool  # whether `precision` is multiplied by the user's number of ratings


class UserRows(NamedTuple):
    history: CSR  # items and values
    weights: np.ndarray  # multiply each entry's confidence; empty if all are 1
    trust: CSR  # rows of w, and t
    links: np.ndarray  # for each trust entry, its share of the w term: t / √Σt


class Sums(NamedTuple):
    """What a block adds up for the driver."""

    slots: np.ndarray  # an item's row in `items`, so that untouched items take no room
    items: np.ndarray
    item_weights: np.ndarray  # Σ c
    trustees: np.ndarray  # per row of w: the gradient, then a bound on the curvature, then Σ t
    variances: np.ndarray  # per user, the posterior variance of p
    loss: np.ndarray


class Workspace(NamedTuple):
    rows: np.ndarray  # one user's q and w rows side by side, so the iterations stay in cache
    weights: np.ndarray
    residuals: np.ndarray  # each row's weighted residual, were its prediction zero
    vectors: np.ndarray


def workspace(users: UserRows, width: int) -> Workspace:
    longest = int((users.history.lengths + users.trust.lengths).max(initial=0))
    shapes = (longest, width), (longest,), (longest,), (12, width)
    return Workspace(*map(aligned_zeros, shapes))


@inner
def _confidence_and_target(value: float, response: Response) -> tuple[float, float]:
    value = min(max(value, response.bounds[0]), response.bounds[1])
    level = np.sqrt(np.sqrt(np.float32(value))) if response.damped else value
    target = response.target[0] + response.target[1] * value if value > response.threshold else 0.0
    return response.confidence[0] + response.confidence[1] * level, target


@inner
def _gather(users: UserRows, user: int, side: ItemSide, work: Workspace) -> int:
    """Copy the user's rows in, and set m, the floor and the penalty. Returns the row count."""
    history, trust, v = users.history, users.trust, work.vectors
    first, count = history.starts[user], history.starts[user + 1] - history.starts[user]
    width = v.shape[1]
    penalty_scale = splat(count + constants.SPARE_RATINGS if side.per_rating else 1)
    for f in range(0, width, LANES):
        store(v, SHARED, f, load(side.columns, OFFSET, f))
        store(v, QUADRATIC, f, load(side.columns, FLOOR, f) * splat(min(count, 1)))
        store(v, PENALTY, f, load(side.columns, PRECISION, f) * penalty_scale)
    y_share = splat(1 / np.sqrt(max(count, 1)))
    for n in range(count):
        item, rating = history.columns[first + n], history.values[first + n]
        coming = history.columns[min(first + n + _LOOK_AHEAD, len(history.columns) - 1)]
        weight, target = _confidence_and_target(rating, side.response)
        if len(users.weights):
            weight *= users.weights[first + n]
        work.weights[n] = weight
        work.residuals[n] = (weight + side.base) * target
        for f in range(0, width, LANES):
            prefetch(side.q, coming, f)
            store(work.rows, n, f, load(side.q, item, f))
        if len(side.q_variance):
            for f in range(0, width, LANES):
                prefetch(side.q_variance, coming, f)
                add_to(v, QUADRATIC, f, splat(weight) * load(side.q_variance, item, f))
        if len(side.y):
            for f in range(0, width, LANES):
                prefetch(side.y, coming, f)
                add_to(v, SHARED, f, y_share * load(side.y, item, f))
    size = count
    for at in range(trust.starts[user], trust.starts[user + 1]):
        for f in range(0, width, LANES):
            w = load(side.w, trust.columns[at], f)
            add_to(v, SHARED, f, splat(users.links[at]) * w)
            store(work.rows, size, f, w)
        if side.trust_weight > 0 and count:
            work.weights[size] = side.trust_weight
            work.residuals[size] = side.trust_weight * trust.values[at]
            size += 1
    return size


@inner
def _conjugate_gradients(work: Workspace, size: int, tolerance: float) -> None:
    """Solve for p, preconditioned by the diagonal, until the squared residual has fallen enough."""
    v, width = work.vectors, work.vectors.shape[1]
    goal = previous = np.float32(0)
    for iteration in range(constants.MOST_SOLVER_ITERATIONS):
        squares = splat(0.0)
        for f in range(0, width, LANES):
            squares = squares + load(v, _RESIDUAL, f) * load(v, _RESIDUAL, f) * load(v, _INVERSE, f)
        remaining = total(squares)
        if iteration == 0:
            goal = np.float32(tolerance * remaining + 1e-20)
        if not remaining > goal:
            return
        kept = splat(remaining / previous if iteration else 0.0)
        previous = remaining
        for f in range(0, width, LANES):
            direction = load(v, _RESIDUAL, f) * load(v, _INVERSE, f) + kept * load(v, _DIRECTION, f)
            store(v, _DIRECTION, f, direction)
            store(v, _PRODUCT, f, (load(v, QUADRATIC, f) + load(v, PENALTY, f)) * direction)
        for n in range(size):
            along = splat(work.weights[n] * dot(work.rows, n, v, _DIRECTION))
            for f in range(0, width, LANES):
                add_to(v, _PRODUCT, f, along * load(work.rows, n, f))
        length = remaining / dot(v, _DIRECTION, v, _PRODUCT)
        for f in range(0, width, LANES):
            add_to(v, OWN, f, splat(length) * load(v, _DIRECTION, f))
            add_to(v, _RESIDUAL, f, splat(-length) * load(v, _PRODUCT, f))


@inner
def solve(users: UserRows, user: int, side: ItemSide, work: Workspace, tolerance: float) -> int:
    """Fit one user, leaving the vectors in the workspace. Returns the number of rows there."""
    size = _gather(users, user, side, work)
    count = users.history.starts[user + 1] - users.history.starts[user]
    v, width = work.vectors, work.vectors.shape[1]
    for f in range(0, width, LANES):
        store(v, OWN, f, splat(0.0))
        store(v, _DIRECTION, f, splat(0.0))
        store(v, DIAGONAL, f, splat(0.0))
        store(v, _RESIDUAL, f, splat(-1.0) * load(v, QUADRATIC, f) * load(v, SHARED, f))
    for n in range(size):
        start = dot(work.rows, n, v, SHARED) if n < count else np.float32(0)
        residual, weight = (
            splat(work.residuals[n] - work.weights[n] * start),
            splat(work.weights[n]),
        )
        for f in range(0, width, LANES):
            row = load(work.rows, n, f)
            add_to(v, _RESIDUAL, f, residual * row)
            add_to(v, DIAGONAL, f, weight * row * row)
    uncertain = splat(min(len(side.q_variance), 1))
    for f in range(0, width, LANES):
        diagonal = load(v, DIAGONAL, f) + load(v, QUADRATIC, f) + load(v, PENALTY, f)
        inverse = load(side.columns, FREE, f) / diagonal
        store(v, _INVERSE, f, inverse)
        store(v, VARIANCE, f, inverse * uncertain)
    _conjugate_gradients(work, size, tolerance)
    for f in range(0, width, LANES):
        store(v, VECTOR, f, load(v, SHARED, f) + load(v, OWN, f))
    return size


@inner
def _add_item_sums(users: UserRows, user: int, side: ItemSide, work: Workspace, sums: Sums) -> None:
    history, v, width = users.history, work.vectors, work.vectors.shape[1]
    first, count = history.starts[user], history.starts[user + 1] - history.starts[user]
    y_share, misfit = splat(1 / np.sqrt(count)), 0.0
    for n in range(count):
        slot = sums.slots[history.columns[first + n]]
        coming = sums.slots[
            history.columns[min(first + n + _LOOK_AHEAD_IN_SUMS, len(history.columns) - 1)]
        ]
        for f in range(0, sums.items.shape[1], _CACHE_LINE):
            prefetch(sums.items, coming, f)
        predicted, weight = dot(work.rows, n, v, VECTOR), work.weights[n]
        _, target = _confidence_and_target(history.values[first + n], side.response)
        misfit += (weight + side.base) * (target - predicted) ** 2 - side.base * predicted**2
        sums.item_weights[slot] += weight
        residual, c = splat(work.residuals[n] - weight * predicted), splat(weight)
        for f in range(0, width, LANES):
            z, variance = load(v, VECTOR, f), c * load(v, VARIANCE, f)
            add_to(
                sums.items,
                slot,
                GRADIENT * width + f,
                residual * z - variance * load(work.rows, n, f),
            )
            add_to(sums.items, slot, MEAN * width + f, c * z)
            add_to(sums.items, slot, CURVATURE * width + f, c * z * z + variance)
        if len(side.y):
            for f in range(0, width, LANES):
                y_gradient = y_share * load(v, SHARED_GRADIENT, f)
                add_to(sums.items, slot, Y_GRADIENT * width + f, y_gradient)
    sums.loss[MISFIT] += misfit


@inner
def _add_user_sums(user: int, side: ItemSide, work: Workspace, sums: Sums) -> None:
    v, misfit = work.vectors, splat(0.0)
    for f in range(0, v.shape[1], LANES):
        z, quadratic, variance = load(v, VECTOR, f), load(v, QUADRATIC, f), load(v, VARIANCE, f)
        misfit = misfit + quadratic * z * z + (load(v, DIAGONAL, f) + quadratic) * variance
        # At p's optimum, the ratings' gradient in m equals that of the penalty on p.
        store(v, SHARED_GRADIENT, f, load(v, PENALTY, f) * load(v, OWN, f))
        if len(side.q_variance):
            store(sums.variances, user, f, variance)
    sums.loss[MISFIT] += total(misfit)
    sums.loss[USER_PENALTY] += dot(v, SHARED_GRADIENT, v, OWN)


@inner
def _add_trust_sums(
    users: UserRows, user: int, side: ItemSide, work: Workspace, sums: Sums
) -> None:
    trust, v, width = users.trust, work.vectors, work.vectors.shape[1]
    edges = range(trust.starts[user], trust.starts[user + 1])
    if side.trust_weight > 0:
        curvature = side.trust_weight * dot(v, OWN, v, OWN)
        for at in edges:
            row = trust.columns[at]
            error = trust.values[at] - dot(side.w, row, v, OWN)
            sums.loss[TRUST_MISFIT] += side.trust_weight * error**2
            sums.trustees[row, width] += curvature
            for f in range(0, width, LANES):
                add_to(sums.trustees, row, f, splat(side.trust_weight * error) * load(v, OWN, f))
                add_to(
                    v, SHARED_GRADIENT, f, splat(-side.trust_weight * error) * load(side.w, row, f)
                )
    for at in edges:
        row = trust.columns[at]
        for f in range(0, width, LANES):
            add_to(sums.trustees, row, f, splat(users.links[at]) * load(v, SHARED_GRADIENT, f))
        # All of a user's w move at once, so each link counts times the sum of the links.
        sums.trustees[row, width] += trust.values[at] * v[PENALTY, width - 1]
        sums.trustees[row, width + 1] += trust.values[at]


@kernel
def sweep(
    users: UserRows,
    side: ItemSide,
    work: Workspace,
    tolerance: float,
    sums: Sums,
    vectors: np.ndarray,
) -> None:
    """Write each user's z to `vectors`. With room in `sums`, also add up minus the gradients."""
    training = len(sums.loss) > 0
    for user in range(len(vectors)):
        if training and users.history.starts[user + 1] == users.history.starts[user]:
            continue
        solve(users, user, side, work, tolerance)
        for f in range(0, vectors.shape[1], LANES):
            store(vectors, user, f, load(work.vectors, VECTOR, f))
        if training:
            _add_user_sums(user, side, work, sums)
            _add_trust_sums(users, user, side, work, sums)
            _add_item_sums(users, user, side, work, sums)
