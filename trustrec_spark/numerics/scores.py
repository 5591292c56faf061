"""Scores of given pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from trustrec_spark.numerics.csr import CSR, from_scipy, stacked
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


def summed(parts: Sequence[SparseScores]) -> SparseScores | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    links = [part.links.to_scipy(len(part.targets.lengths)) for part in parts]
    return SparseScores(
        from_scipy(scipy.sparse.hstack(links)), stacked([part.targets for part in parts])
    )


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


@kernel
def sparse_scores_at(sparse: SparseScores, listed: np.ndarray, items: int) -> np.ndarray:
    """The score of each query for the items in its row of `listed`."""
    links, targets = sparse
    sums = np.zeros((len(listed), listed.shape[1] + 1), np.float32)
    columns = np.zeros(items + 1, np.int32)  # items that are not listed add to column 0, unread
    for query in range(len(listed)):
        for place in range(listed.shape[1]):
            columns[listed[query, place]] = place + 1
        for link in range(links.starts[query], links.starts[query + 1]):
            target = links.columns[link]
            for at in range(targets.starts[target], targets.starts[target + 1]):
                sums[query, columns[targets.columns[at]]] += links.values[link] * targets.values[at]
        for item in listed[query]:
            columns[item] = 0
    return sums[:, 1:]
