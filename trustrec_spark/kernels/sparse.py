"""Ragged rows in compressed sparse row form."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from trustrec_spark.kernels.jit import inner, kernel


class Rows(NamedTuple):
    """Row r owns positions starts[r] to starts[r + 1] of `columns` (ascending) and `values`."""

    starts: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray  # float32

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), self.lengths)

    def matrix(self, width: int) -> scipy.sparse.csr_matrix:
        shape = (len(self.starts) - 1, width)
        return scipy.sparse.csr_matrix((self.values, self.columns, self.starts), shape=shape)

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """For each row, the float64 sum of one value per entry."""
        sums = np.zeros(len(self.starts) - 1)
        filled = self.lengths > 0
        sums[filled] = np.add.reduceat(values, self.starts[:-1][filled], dtype=np.float64)
        return sums

    def take(self, rows: np.ndarray) -> "Rows":
        """The given rows, in that order; -1 gives an empty row."""
        lengths = np.append(self.lengths, 0)[rows]
        starts = starts_of(lengths)
        positions = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return Rows(starts, self.columns[positions], self.values[positions])

    def where(self, kept: np.ndarray) -> "Rows":
        """The same rows with only the entries that `kept` marks."""
        positions = np.flatnonzero(kept)
        starts = np.searchsorted(positions, self.starts).astype(np.int64)
        return Rows(starts, self.columns[positions], self.values[positions])


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def empty_rows(count: int) -> Rows:
    return Rows(np.zeros(count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


def from_matrix(matrix: scipy.sparse.spmatrix) -> Rows:
    csr = matrix.tocsr()
    csr.sort_indices()
    return Rows(
        csr.indptr.astype(np.int64),
        csr.indices.astype(np.int32, copy=False),
        csr.data.astype(np.float32, copy=False),
    )


def from_entries(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> Rows:
    """Entries in any order; the values of a repeated (row, column) are averaged."""
    summed = scipy.sparse.csr_matrix((values, (rows, columns)), shape=shape, dtype=np.float32)
    if summed.nnz < len(values):
        # SciPy adds repeats up, so an imaginary 1 on each entry counts them.
        summed = scipy.sparse.csr_matrix(
            (values.astype(complex) + 1j, (rows, columns)), shape=shape
        )
        summed.data = summed.data.real / summed.data.imag
    return from_matrix(summed)


@inner
def _uniform(key: np.uint64) -> float:
    """SplitMix64's finaliser, as a number in [0, 1)."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((key ^ (key >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def draws(keys: np.ndarray, salt: int) -> np.ndarray:
    """A repeatable number in [0, 1) for each uint64 key."""
    result = np.empty(len(keys))
    for at in range(len(keys)):
        result[at] = _uniform(keys[at] + np.uint64(salt) * np.uint64(0x9E3779B97F4A7C15))
    return result


@kernel
def thinned(rows: Rows, keys: np.ndarray, hidden_share: np.ndarray, keep_hidden: bool) -> Rows:
    """Hide a share of each row's entries, picked by a hash of the row's key and the column."""
    starts = np.zeros(len(rows.starts), np.int64)
    columns = np.empty(len(rows.columns), np.int32)
    values = np.empty(len(rows.columns), np.float32)
    size = 0
    for row in range(len(keys)):
        share = hidden_share[row]
        is_left_out = share >= 1 and not keep_hidden  # as most rows of a mini-batch are
        for at in range(rows.starts[row], 0 if is_left_out else rows.starts[row + 1]):
            hidden = share > 0 and _uniform(keys[row] + np.uint64(rows.columns[at])) < share
            if hidden == keep_hidden:
                columns[size], values[size] = rows.columns[at], rows.values[at]
                size += 1
        starts[row + 1] = size
    return Rows(starts, columns[:size], values[:size])


@inner
def position_in(rows: Rows, row: int, column: int) -> int:
    """Where the row holds the column, or -1."""
    at, size = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
    while size > 1:
        half = size >> 1
        at += half * (rows.columns[at + half] <= column)
        size -= half
    return at if size == 1 and rows.columns[at] == column else -1
