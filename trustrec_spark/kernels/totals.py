"""What one block sends back from a round, and how the blocks' parts add up."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels.jit import kernel
from trustrec_spark.kernels.lanes import aligned_zeros
from trustrec_spark.kernels.users import Sums, Terms, Users, sweep, workspace

TRAINING_TOLERANCE = 1e-3  # of a user's solve: the fall of the squared residual
_SERVING_TOLERANCE = 1e-7


class Part(NamedTuple):
    """Some rows of a table that has `height` rows in all."""

    height: int
    rows: np.ndarray  # ascending
    values: np.ndarray


Totals = dict[str, np.ndarray]


def whole(values: np.ndarray) -> Part:
    table = np.atleast_2d(values)
    return Part(len(table), np.arange(len(table)), table)


@kernel
def _add_rows(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(rows)):
        target, source = table[rows[at]], values[at]
        for f in range(len(source)):
            target[f] += source[f]


def added(table: np.ndarray | None, part: Part) -> np.ndarray:
    """The whole table with the part added, in place. Without a table, the part's may be reused."""
    height, rows, values = part
    if table is None:
        if len(rows) == height:
            return values
        table = np.zeros((height, values.shape[1]), values.dtype)
    _add_rows(table, rows, values)
    return table


def merged(first: Part, second: Part) -> Part:
    """The sum, still with only the touched rows. The first part's array may be reused for it."""
    rows, values = np.union1d(first.rows, second.rows), first.values
    if len(rows) > len(first.rows):
        values = np.zeros((len(rows), values.shape[1]), values.dtype)
        values[np.searchsorted(rows, first.rows)] = first.values
    _add_rows(values, np.searchsorted(rows, second.rows), second.values)
    return Part(first.height, rows, values)


def _touched(columns: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in use, and each row's place among them."""
    used = np.zeros(height, bool)
    used[columns] = True
    return np.flatnonzero(used), np.cumsum(used, dtype=np.int32) - np.int32(1)


def _sums(slots: np.ndarray, items: int, users: int, terms: Terms) -> Sums:
    """Room for that many touched items; without slots, for no sums at all."""
    width, training = terms.q.shape[1], len(slots) > 0
    return Sums(
        slots,
        items=aligned_zeros((items, (4 if len(terms.y) else 3) * width)),
        item_weights=np.zeros(items, np.float32),
        trustees=np.zeros((len(terms.w) * training, width + 2), np.float32),
        variances=np.zeros((users if len(terms.q_variance) else 0, width), np.float32),
        loss=np.zeros(3 * training),
    )


def block_totals(users: Users, terms: Terms) -> dict[str, Part]:
    """Fit the users, and sum their loss and gradients for the rows that they touch."""
    (height, width), counts = terms.q.shape, users.history.lengths
    items, slots = _touched(users.history.columns, height)
    sums = _sums(slots, len(items), len(counts), terms)
    vectors = np.zeros((len(counts), width), np.float32)
    sweep(users, terms, workspace(users, width), TRAINING_TOLERANCE, sums, vectors)
    trustees = np.flatnonzero(sums.trustees[:, -1])
    logs = np.log(sums.variances + (sums.variances == 0))
    return {
        "items": Part(height, items, sums.items),
        "item_weights": Part(height, items, sums.item_weights[:, None]),
        "trustees": Part(len(terms.w), trustees, sums.trustees[trustees]),
        "gramian": whole((vectors.T @ vectors).astype(np.float64)),
        "variances": whole(np.stack([a.sum(axis=0, dtype=float) for a in (sums.variances, logs)])),
        "loss": whole(sums.loss),
        "counts": whole(np.array([np.count_nonzero(counts), counts.sum()], np.float64)),
    }


def user_vectors(users: Users, terms: Terms) -> np.ndarray:
    """Each user's z, given the item side."""
    width = terms.q.shape[1]
    vectors = np.zeros((len(users.history.starts) - 1, width), np.float32)
    no_sums = _sums(np.zeros(0, np.int32), 0, 0, terms)
    sweep(users, terms, workspace(users, width), _SERVING_TOLERANCE, no_sums, vectors)
    return vectors
