"""A factor score, split into what each of the user's items and trusted users gave.

Where p is at its optimum, its gradient is zero, and so, column by column,

    z = (penalty·m + Σ_rows residual·row) / (floor + penalty)

over the user's rows of q and w. That is linear in the rows, and m is a sum over them too.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.simd import LANES, dot, load, splat, store
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Factors
from trustrec_spark.trustsvd.user_solver import (
    FREE,
    OWN,
    PENALTY,
    QUADRATIC,
    VECTOR,
    ItemSide,
    UserRows,
    Workspace,
    solve,
    workspace,
)

# For one listed item, three vectors. A row of q, y or w times its vector is what that row gave.
_ON_ROWS, _ON_SHARED, _ON_W = range(3)


class Contributions(NamedTuple):
    """What each entry of the users' histories, and each of their edges, gave to each listed item.

    Both have a column for each place in a list. Signals add to them.
    """

    items: np.ndarray
    trustees: np.ndarray


class FactorScore(NamedTuple):
    """slopes[user, place] · items[i] · (z_weights[user]∘z + w_weights[user] · the w term of z)"""

    items: np.ndarray
    slopes: np.ndarray
    z_weights: np.ndarray
    w_weights: np.ndarray


def attribute(
    factors: Factors,
    trustee_ids: pa.Array,
    score: FactorScore,
    block: Block,
    listed: np.ndarray,
    into: Contributions,
) -> None:
    """`listed` holds rows of `score.items`, or -1."""
    users, (has_row, edges) = factors.user_rows(block, trustee_ids)
    entries = np.arange(len(block.history.items)) if has_row is None else np.flatnonzero(has_row)
    work, tolerance = workspace(users, factors.width), constants.SERVING_TOLERANCE
    _attribute(users, entries, edges, factors.item_side(), work, tolerance, score, listed, into)


@kernel
def _attribute(
    users: UserRows,
    entries: np.ndarray,
    edges: np.ndarray,
    side: ItemSide,
    work: Workspace,
    tolerance: float,
    score: FactorScore,
    listed: np.ndarray,
    into: Contributions,
) -> None:
    history, trust, v = users.history, users.trust, work.vectors
    multipliers = np.zeros((3, v.shape[1]), np.float32)
    for user in range(len(listed)):
        size = solve(users, user, side, work, tolerance)
        first, count = history.starts[user], history.starts[user + 1] - history.starts[user]
        for n in range(size):  # from the residuals at zero to those at the optimum
            work.residuals[n] -= work.weights[n] * dot(
                work.rows, n, v, VECTOR if n < count else OWN
            )
        for place in range(listed.shape[1]):
            item = listed[user, place]
            if item < 0:
                continue
            for f in range(0, v.shape[1], LANES):
                row = load(score.items, item, f) * splat(score.slopes[user, place])
                quadratic = load(v, QUADRATIC, f)
                on_z = row * load(score.z_weights, user, f)
                on_rows = on_z * load(side.columns, FREE, f) / (quadratic + load(v, PENALTY, f))
                on_shared = on_z - on_rows * quadratic
                store(multipliers, _ON_ROWS, f, on_rows)
                store(multipliers, _ON_SHARED, f, on_shared)
                store(multipliers, _ON_W, f, on_shared + row * splat(score.w_weights[user]))
            for n in range(count):
                part = work.residuals[n] * dot(work.rows, n, multipliers, _ON_ROWS)
                if len(side.y):
                    source = history.columns[first + n]
                    part += dot(side.y, source, multipliers, _ON_SHARED) / np.sqrt(count)
                into.items[entries[first + n], place] += part
            for n in range(trust.starts[user + 1] - trust.starts[user]):
                at = trust.starts[user] + n
                part = users.links[at] * dot(side.w, trust.columns[at], multipliers, _ON_W)
                if count + n < size:
                    part += work.residuals[count + n] * dot(
                        work.rows, count + n, multipliers, _ON_ROWS
                    )
                into.trustees[edges[at], place] += part
