"""Repeatable samples, which depend on hashes of ids and never on the order of the rows."""

import numpy as np

from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.jit import inner, kernel


@inner
def uniform(key: np.uint64) -> float:
    """SplitMix64's finaliser, as a number in [0, 1)."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((key ^ (key >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def draws(keys: np.ndarray, salt: int) -> np.ndarray:
    """A repeatable number in [0, 1) for each uint64 key."""
    result = np.empty(len(keys))
    for at in range(len(keys)):
        result[at] = uniform(keys[at] + np.uint64(salt) * np.uint64(0x9E3779B97F4A7C15))
    return result


@kernel
def thinned(rows: CSR, keys: np.ndarray, hidden_share: np.ndarray, keep_hidden: bool) -> CSR:
    """Hide a share of each row's entries, picked by a hash of the row's key and the column."""
    starts = np.zeros(len(rows.starts), np.int64)
    columns = np.empty(len(rows.columns), np.int32)
    values = np.empty_like(rows.values)
    size = 0
    for row in range(len(keys)):
        share = hidden_share[row]
        is_left_out = share >= 1 and not keep_hidden  # as most rows of a mini-batch are
        for at in range(rows.starts[row], 0 if is_left_out else rows.starts[row + 1]):
            hidden = share > 0 and uniform(keys[row] + np.uint64(rows.columns[at])) < share
            if hidden == keep_hidden:
                columns[size], values[size] = rows.columns[at], rows.values[at]
                size += 1
        starts[row + 1] = size
    return CSR(starts, columns[:size], values[:size])
