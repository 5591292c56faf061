"""Candidates, as a CSR matrix of queries × items: finding, scoring and cutting them."""

from collections.abc import Iterable

import numpy as np

from trustrec_spark.numerics.csr import CSR, entries_of, starts_of
from trustrec_spark.numerics.item_index import ItemIndex
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.scores import SparseScores
from trustrec_spark.numerics.top_k import Lists, heaps_for, lists_of, offer, threshold_of

_TINY = np.float32(1e-30)  # keeps the sum of a touched item above zero


def union_of(nominees: Iterable[np.ndarray]) -> CSR:
    """The distinct items in each row of these tables, which are padded with -1."""
    items = np.sort(np.hstack(list(nominees)), axis=1)
    is_new = items >= 0
    is_new[:, 1:] &= items[:, 1:] != items[:, :-1]
    columns = items[is_new]
    return CSR(starts_of(is_new.sum(axis=1)), columns, np.zeros(len(columns), np.float32))


def best_candidates(candidates: CSR, index: ItemIndex, n: int) -> Lists:
    """The n of each row with the highest values, within the index's cap for each category."""
    heaps = heaps_for(len(candidates.lengths), index, n)
    if heaps.size:
        _cut(candidates, index, heaps)
    return lists_of(heaps)


def best_sparse(
    sparse: SparseScores, scale: np.ndarray, index: ItemIndex, n: int, excluded: CSR
) -> Lists:
    """The n best by sparse · scale, of those items in the index that score above zero."""
    heaps = heaps_for(len(sparse.links.lengths), index, n)
    if heaps.size:
        _search(sparse, scale * (index.positions >= 0), index, excluded, heaps)
    return lists_of(heaps)


@kernel
def sparse_scores_at(sparse: SparseScores, candidates: CSR, items: int) -> np.ndarray:
    """`links @ targets` for each candidate."""
    links, targets = sparse
    scores = np.zeros(len(candidates.columns), np.float32)
    sums = np.zeros(items, np.float32)  # those of other items pile up, unread
    for query in range(len(candidates.starts) - 1):
        first, end = candidates.starts[query], candidates.starts[query + 1]
        for at in range(first, end):
            sums[candidates.columns[at]] = 0
        for link in range(links.starts[query], links.starts[query + 1]):
            target, weight = links.columns[link], links.values[link]
            if weight:
                for at in entries_of(targets, target):
                    sums[np.uint32(targets.columns[at])] += weight * targets.values[at]
        for at in range(first, end):
            scores[at] = sums[candidates.columns[at]]
    return scores


@kernel
def row_products(queries: CSR, rows: CSR, candidates: CSR, width: int) -> np.ndarray:
    """queries[query] · rows[item] for each candidate."""
    scores, dense = np.zeros(len(candidates.columns), np.float32), np.zeros(width, np.float32)
    for query in range(len(candidates.starts) - 1):
        for at in range(queries.starts[query], queries.starts[query + 1]):
            dense[queries.columns[at]] = queries.values[at]
        for pair in range(candidates.starts[query], candidates.starts[query + 1]):
            total = np.float32(0)
            for at in entries_of(rows, candidates.columns[pair]):
                total += dense[np.uint32(rows.columns[at])] * rows.values[at]
            scores[pair] = total
        for at in range(queries.starts[query], queries.starts[query + 1]):
            dense[queries.columns[at]] = 0
    return scores


@kernel
def _cut(candidates: CSR, index: ItemIndex, heaps: np.ndarray) -> None:
    for query in range(len(heaps)):
        for at in range(candidates.starts[query], candidates.starts[query + 1]):
            if candidates.values[at] >= threshold_of(heaps, query):
                offer(heaps, query, candidates.columns[at], candidates.values[at], index)


@kernel
def _search(
    sparse: SparseScores, scale: np.ndarray, index: ItemIndex, excluded: CSR, heaps: np.ndarray
) -> None:
    links, targets = sparse
    sums, touched = np.zeros(len(scale), np.float32), np.empty(len(scale) + 1, np.uint32)
    for query in range(len(heaps)):
        count = np.uint64(0)
        for link in range(links.starts[query], links.starts[query + 1]):
            target, weight = links.columns[link], links.values[link]
            if weight:
                for at in entries_of(targets, target):
                    item = np.uint32(targets.columns[at])
                    touched[count] = item
                    count += np.uint64(sums[item] == 0)
                    sums[item] += weight * targets.values[at] + _TINY
        if count:
            for at in entries_of(excluded, query):
                sums[excluded.columns[at]] = 0
        least = _TINY
        for item in touched[:count]:
            score, sums[item] = sums[item] * scale[item], 0
            if score >= least:
                offer(heaps, query, item, score, index)
                least = max(threshold_of(heaps, query), _TINY)
