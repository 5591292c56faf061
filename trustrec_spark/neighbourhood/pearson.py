"""Pearson neighbourhoods. Written for rows and columns: users and items, or the other way round.

No similarity is stored. A row's similarities to all others are added up through the transposed
matrix, used for all of that row's targets, and forgotten, so memory is one vector per task.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.jit import inner, kernel

# Rounding leaves uncorrelated rows a similarity near zero, of either sign.
_LEAST_SIMILARITY = 1e-7


class Side(NamedTuple):
    rows: CSR
    columns: CSR  # the transpose
    means: np.ndarray  # of each row


class Estimates(NamedTuple):
    """Both are 0 for a target without neighbours."""

    offsets: np.ndarray  # Σ s·(r − mean) / Σ s, to be added to the row's own mean
    confidences: np.ndarray  # Σ s² / Σ s


def side_of(rows: CSR, columns: CSR) -> Side:
    return Side(rows, columns, rows.row_sums(rows.values) / np.maximum(rows.lengths, 1))


def estimate_pairs(side: Side, rows: np.ndarray, columns: np.ndarray, k: int) -> Estimates:
    """For each (row, column); -1 is one that the matrix lacks."""
    known = np.flatnonzero((rows >= 0) & (columns >= 0))
    order = known[np.argsort(rows[known], kind="stable")]
    anchors, starts, counts = np.unique(rows[order], return_index=True, return_counts=True)
    result = np.zeros((2, len(rows)), np.float32)
    result[:, order] = _run(side, anchors, starts, counts, columns[order], k)
    return Estimates(*result)


def estimate_grid(side: Side, rows: np.ndarray, columns: np.ndarray, k: int) -> Estimates:
    """For each of `rows` with each of `columns`, as matrices."""
    result = _run(side, rows, np.zeros(len(rows)), np.full(len(rows), len(columns)), columns, k)
    return Estimates(*result.reshape(2, len(rows), len(columns)))


def _run(
    side: Side,
    anchors: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    targets: np.ndarray,
    k: int,
) -> np.ndarray:
    # One set of types, so that the kernel is compiled once.
    anchors, starts, counts, targets = (
        array.astype(np.int64) for array in (anchors, starts, counts, targets)
    )
    return _estimate(side, anchors, starts, counts, targets, min(k, len(side.means)))


@kernel
def _estimate(
    side: Side,
    anchors: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    targets: np.ndarray,
    k: int,
) -> np.ndarray:
    size = len(side.means)
    result = np.zeros((2, counts.sum()), np.float32)
    sums, similarities = np.zeros((size, 4)), np.zeros(size, np.float32)
    met = np.empty(size + 1, np.int32)
    nearest, nearest_at = np.empty(k, np.float32), np.empty(k, np.int64)
    done = 0
    for index in range(len(anchors)):
        similar = _similarities(side, anchors[index], sums, met, similarities)
        for at in range(counts[index] if similar else 0):
            column = targets[starts[index] + at]
            found = _nearest(side.columns, column, similarities, nearest, nearest_at)
            total = squares = offset = 0.0
            for place in range(found):
                weight, entry = np.float64(nearest[place]), nearest_at[place]
                total += weight
                squares += weight * weight
                offset += weight * (
                    side.columns.values[entry] - side.means[side.columns.columns[entry]]
                )
            if found:
                result[0, done + at], result[1, done + at] = offset / total, squares / total
        done += counts[index]
        for at in range(similar):
            similarities[met[at]] = 0
    return result


@inner
def _similarities(
    side: Side, row: int, sums: np.ndarray, met: np.ndarray, similarities: np.ndarray
) -> int:
    """Fill in the row's positive similarities, list those rows in `met`, and count them."""
    rows, columns, means = side
    length = rows.starts[row + 1] - rows.starts[row]
    count = 0
    for at in range(rows.starts[row], rows.starts[row + 1] if length > 1 else 0):
        column, own = rows.columns[at], rows.values[at] - means[row]
        for entry in range(columns.starts[column], columns.starts[column + 1]):
            other = np.uint32(columns.columns[entry])  # unsigned: no test for a negative index
            theirs = columns.values[entry] - means[other]
            met[count] = other
            count += sums[other, 0] == 0
            sums[other, 0] += 1
            sums[other, 1] += own * theirs
            sums[other, 2] += own * own
            sums[other, 3] += theirs * theirs
    similar = 0
    for at in range(count):
        other = met[at]
        shared, product = sums[other, 0], sums[other, 1]
        if shared >= 2 and product > 0 and other != row:
            pearson = product / np.sqrt(sums[other, 2] * sums[other, 3])
            if pearson > _LEAST_SIMILARITY:
                their_length = rows.starts[other + 1] - rows.starts[other]
                # In float32, so that equal similarities tie whatever their last bits.
                similarities[other] = pearson * 2 * shared / (length + their_length)
                met[similar] = other
                similar += 1
        for term in range(4):
            sums[other, term] = 0
    return similar


@inner
def _nearest(
    columns: CSR,
    column: int,
    similarities: np.ndarray,
    nearest: np.ndarray,
    nearest_at: np.ndarray,
) -> int:
    """The most similar rows that have this column, best first; among equals, the lower id."""
    found, least = 0, np.float32(0)
    for entry in range(columns.starts[column], columns.starts[column + 1]):
        similarity = similarities[np.uint32(columns.columns[entry])]
        if similarity > least:
            found = min(found + 1, len(nearest))
            place = found - 1
            while place and nearest[place - 1] < similarity:
                nearest[place], nearest_at[place] = nearest[place - 1], nearest_at[place - 1]
                place -= 1
            nearest[place], nearest_at[place] = similarity, entry
            if found == len(nearest):
                least = nearest[found - 1]
    return found
