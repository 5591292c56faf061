"""Running the user solver on a block: for a round's sums, or for the users' vectors."""

import numpy as np

from trustrec_spark.numerics.partial_sums import Part, whole
from trustrec_spark.numerics.simd import aligned_zeros
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.user_solver import ItemSide, Sums, UserRows, sweep, workspace

Totals = dict[str, np.ndarray]  # the blocks' parts added up, by the names in `block_totals`


def _touched(columns: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in use, and each row's place among them."""
    used = np.zeros(height, bool)
    used[columns] = True
    return np.flatnonzero(used), np.cumsum(used, dtype=np.int32) - np.int32(1)


def _sums(slots: np.ndarray, items: int, users: int, side: ItemSide) -> Sums:
    """Zeros for the sums of that many items. Empty `slots` turn summing off, as in serving."""
    width, training = side.q.shape[1], len(slots) > 0
    return Sums(
        slots,
        items=aligned_zeros((items, (4 if len(side.y) else 3) * width)),
        item_weights=np.zeros(items, np.float32),
        trustees=np.zeros((len(side.w) * training, width + 2), np.float32),
        variances=np.zeros((users if len(side.q_variance) else 0, width), np.float32),
        loss=np.zeros(3 * training),
    )


def block_totals(users: UserRows, side: ItemSide) -> dict[str, Part]:
    """Fit the users, and sum their loss and gradients for the rows that they touch."""
    (height, width), counts = side.q.shape, users.history.lengths
    items, slots = _touched(users.history.columns, height)
    sums = _sums(slots, len(items), len(counts), side)
    vectors = np.zeros((len(counts), width), np.float32)
    sweep(users, side, workspace(users, width), constants.TRAINING_TOLERANCE, sums, vectors)
    trustees = np.flatnonzero(sums.trustees[:, -1])
    logs = np.log(sums.variances + (sums.variances == 0))
    return {
        "items": Part(height, items, sums.items),
        "item_weights": Part(height, items, sums.item_weights[:, None]),
        "trustees": Part(len(side.w), trustees, sums.trustees[trustees]),
        "gramian": whole((vectors.T @ vectors).astype(np.float64)),
        "variances": whole(np.stack([a.sum(axis=0, dtype=float) for a in (sums.variances, logs)])),
        "loss": whole(sums.loss),
        "counts": whole(np.array([np.count_nonzero(counts), counts.sum()], np.float64)),
    }


def user_vectors(users: UserRows, side: ItemSide) -> np.ndarray:
    """Each user's z, given the item side."""
    width = side.q.shape[1]
    vectors = np.zeros((len(users.history.starts) - 1, width), np.float32)
    no_sums = _sums(np.zeros(0, np.int32), 0, 0, side)
    sweep(users, side, workspace(users, width), constants.SERVING_TOLERANCE, no_sums, vectors)
    return vectors
