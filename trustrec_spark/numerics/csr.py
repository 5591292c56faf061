"""Matrices in compressed sparse row form, as tuples that Numba can read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from trustrec_spark.numerics.jit import inner, kernel


class CSR(NamedTuple):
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

    def to_scipy(self, width: int) -> scipy.sparse.csr_matrix:
        shape = (len(self.starts) - 1, width)
        return scipy.sparse.csr_matrix((self.values, self.columns, self.starts), shape=shape)

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """For each row, the float64 sum of one value, or one row of values, per entry."""
        sums = np.zeros((len(self.starts) - 1, *values.shape[1:]))
        filled = self.lengths > 0
        sums[filled] = np.add.reduceat(values, self.starts[:-1][filled], dtype=np.float64)
        return sums

    def found_in(self, other: "CSR") -> np.ndarray:
        """Marks the entries that the other matrix has too."""
        return _found_in(self, other)

    def normalised(self) -> "CSR":
        """With each row scaled to length 1, unless it is zero."""
        norms = np.sqrt(np.maximum(self.row_sums(self.values**2), 1e-30)).astype(np.float32)
        return self._replace(values=self.values / np.repeat(norms, self.lengths))

    def take(self, rows: np.ndarray) -> "CSR":
        """The given rows, in that order; -1 gives an empty row."""
        lengths = (self.starts[rows + 1] - self.starts[rows]) * (rows >= 0)
        starts = starts_of(lengths)
        positions = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return CSR(starts, self.columns[positions], self.values[positions])

    def where(self, kept: np.ndarray) -> "CSR":
        """The same rows with only the entries that `kept` marks."""
        positions = np.flatnonzero(kept)
        starts = np.searchsorted(positions, self.starts).astype(np.int64)
        return CSR(starts, self.columns[positions], self.values[positions])


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def empty_csr(count: int) -> CSR:
    return CSR(np.zeros(count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


def stacked(matrices: Sequence[CSR]) -> CSR:
    """One below the other."""
    lengths, columns, values = (
        np.concatenate([getattr(matrix, name) for matrix in matrices])
        for name in ("lengths", "columns", "values")
    )
    return CSR(starts_of(lengths), columns, values)


def from_scipy(matrix: scipy.sparse.spmatrix) -> CSR:
    csr = matrix.tocsr()
    csr.sort_indices()
    return CSR(
        csr.indptr.astype(np.int64),
        csr.indices.astype(np.int32, copy=False),
        csr.data.astype(np.float32, copy=False),
    )


@kernel
def csr_order(
    rows: np.ndarray, columns: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The starts of the rows, and the order that sorts entries by row and then by column.

    It is two counting sorts: by column, and then, stably, by row.
    """
    starts, column_starts = np.zeros(height + 1, np.int64), np.zeros(width + 1, np.int64)
    for at in range(len(rows)):
        starts[rows[at] + 1] += 1
        column_starts[columns[at] + 1] += 1
    starts, free = np.cumsum(starts), np.cumsum(column_starts)
    by_column, order = np.empty((len(rows), 2), np.int32), np.empty(len(rows), np.int32)
    for at in range(len(rows)):
        place = free[columns[at]]
        by_column[place, 0], by_column[place, 1] = rows[at], at
        free[columns[at]] += 1
    free = starts.copy()
    for place in range(len(rows)):
        order[free[by_column[place, 0]]] = by_column[place, 1]
        free[by_column[place, 0]] += 1
    return starts, order


@inner
def entries_of(rows: CSR, row: int) -> range:
    """Unsigned, so that indexing with them needs no test for a negative index."""
    return range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1]))


@kernel
def _found_in(rows: CSR, other: CSR) -> np.ndarray:
    found = np.empty(len(rows.columns), np.bool_)
    for row in range(len(rows.starts) - 1):
        for at in entries_of(rows, row):
            found[at] = position_in(other, row, rows.columns[at]) >= 0
    return found


@inner
def position_in(rows: CSR, row: int, column: int) -> int:
    """Where the row holds the column, or -1."""
    at, size = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
    while size > 1:
        half = size >> 1
        at += half * (rows.columns[at + half] <= column)
        size -= half
    return at if size == 1 and rows.columns[at] == column else -1
