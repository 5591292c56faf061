"""Scores of given pairs."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.simd import dot


class SparseScores(NamedTuple):
    """Scores that are zero for most items: the product `links @ targets`. None may be negative."""

    links: CSR  # queries × sources, such as a user's own items or trusted users
    targets: CSR  # sources × items


class Queries(NamedTuple):
    """A query's score for an item is vectors[query] · the item's vector + sparse · item_scale."""

    vectors: np.ndarray  # float32, padded to whole lanes
    sparse: SparseScores | None = None
    item_scale: np.ndarray | None = None  # float32, from 0 to 1; None stands for ones


@kernel
def _pair_up(
    left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    scores = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        scores[at] = dot(left, rows[at], right, columns[at] + len(right) * (columns[at] < 0))
    return scores


def paired_scores(
    queries: np.ndarray, rows: np.ndarray, items: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """queries[row] · items[column] for each pair; column -1 is the last item."""
    return _pair_up(queries, rows.astype(np.int32), items, columns.astype(np.int32))
