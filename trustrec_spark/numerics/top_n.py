"""Exact top-N: multiply a tile, keep what beats the threshold, stop when nothing else can.

BLAS rounds differently at a tile's edge, and the index's basis rounds too. So a tile only
filters: what comes near the threshold is scored again by `dot`, and lists never depend on tiling.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.numerics.csr import CSR, empty_csr, position_in
from trustrec_spark.numerics.item_index import ItemIndex, norms_of
from trustrec_spark.numerics.jit import inner, kernel
from trustrec_spark.numerics.scores import Queries, SparseScores
from trustrec_spark.numerics.simd import dot
from trustrec_spark.numerics.top_k import (
    EMPTY,
    Lists,
    heaps_for,
    item_of,
    lists_of,
    offer,
    threshold_of,
)

_QUERY_BATCH = 256  # queries in a tile
_TILE = 256  # items in a tile
_RUN = 32  # scores that are tested against the threshold at once
_ROUNDING = 3e-5  # relative to the norms
_MARK = np.float32(1e-30)  # marks an item as a candidate without changing its score


class _Search(NamedTuple):
    vectors: np.ndarray
    transformed: np.ndarray
    norms: np.ndarray
    slacks: np.ndarray
    excluded: CSR
    sparse: SparseScores
    item_scale: np.ndarray


def top_n(queries: Queries, index: ItemIndex, n: int, excluded: CSR) -> Lists:
    """The n best items for each query, best first, without the items of its row of `excluded`."""
    vectors, sparse, item_scale = queries
    heaps = heaps_for(len(vectors), index, n)
    if heaps.size:
        transformed = vectors @ index.query_basis
        slacks = norms_of(vectors) * np.float32(_ROUNDING * index.longest)
        sparse = sparse or SparseScores(empty_csr(len(vectors)), empty_csr(0))
        scale = np.ones(len(index.vectors), np.float32) if item_scale is None else item_scale
        norms = norms_of(transformed)
        _fill(_Search(vectors, transformed, norms, slacks, excluded, sparse, scale), index, heaps)
    return lists_of(heaps)


@kernel
def _fill(search: _Search, index: ItemIndex, best: np.ndarray) -> None:
    width = search.transformed.shape[1]
    batch, tile = (
        np.empty((_QUERY_BATCH, width), np.float32),
        np.empty(_QUERY_BATCH * _TILE, np.float32),
    )
    active = np.empty(_QUERY_BATCH, np.int64)
    extras = np.zeros(len(index.positions), np.float32)
    raised = np.empty(len(extras) + 1, np.int32)
    for first in range(0, len(search.transformed), _QUERY_BATCH):
        size = remaining = min(_QUERY_BATCH, len(search.transformed) - first)
        for query in range(first, first + size):
            active[query - first] = query
        for start in range(0, len(index.items), _TILE):
            still = 0
            for at in range(remaining):
                query = active[at]
                if _may_reach(search, query, index.norms[start], 0.0, best):
                    if start == 0 or still != at:
                        active[still] = query
                        for f in range(width):
                            batch[still, f] = search.transformed[query, f]
                    still += 1
            remaining = still
            if remaining == 0:
                break
            items = index.transformed[start : start + _TILE]
            scores = tile[: remaining * len(items)].reshape(remaining, len(items))
            np.dot(batch[:remaining], items.T, scores)
            for at in range(remaining):
                _scan(search, active[at], scores[at], start, index, best)
        for row in range(size):
            _add_sparse(search, first + row, index, best, extras, raised)


@inner
def _may_reach(
    search: _Search, query: int, item_norm: float, extra: float, best: np.ndarray
) -> bool:
    """By Cauchy–Schwarz."""
    bound = search.norms[query] * item_norm + search.slacks[query] + extra
    return bound >= threshold_of(best, query)


@inner
def _reaches(scores: np.ndarray, threshold: float) -> bool:
    found = False
    for at in range(len(scores)):
        found |= scores[at] >= threshold
    return found


@inner
def _consider(
    search: _Search, query: int, item: int, extra: float, index: ItemIndex, best: np.ndarray
) -> None:
    score = dot(search.vectors, query, index.vectors, item) + np.float32(extra)
    if score >= threshold_of(best, query) and position_in(search.excluded, query, item) < 0:
        offer(best, query, item, score, index)


@inner
def _scan(
    search: _Search, query: int, scores: np.ndarray, start: int, index: ItemIndex, best: np.ndarray
) -> None:
    least = threshold_of(best, query) - search.slacks[query]
    if not _reaches(scores, least):
        return
    for run in range(0, len(scores), _RUN):
        if _reaches(scores[run : run + _RUN], least):
            for at in range(run, min(run + _RUN, len(scores))):
                if scores[at] >= least:
                    _consider(search, query, index.items[start + at], 0.0, index, best)
                    least = threshold_of(best, query) - search.slacks[query]


@inner
def _add_sparse(
    search: _Search,
    query: int,
    index: ItemIndex,
    best: np.ndarray,
    extras: np.ndarray,
    raised: np.ndarray,
) -> None:
    """Sparse scores only raise items, so the list lies within the dense list and those items."""
    links, targets = search.sparse
    if links.starts[query] == links.starts[query + 1]:
        return
    count = 0
    for at in range(best.shape[1]):
        if best[query, at] != EMPTY:
            raised[count], best[query, at] = item_of(best[query, at]), EMPTY
            extras[raised[count]] = _MARK
            count += 1
    for link in range(links.starts[query], links.starts[query + 1]):
        target, weight = links.columns[link], links.values[link]
        for at in range(targets.starts[target], targets.starts[target + 1]):
            item = targets.columns[at]
            raised[count] = item
            count += extras[item] == 0
            extras[item] = max(extras[item] + weight * targets.values[at], _MARK)
    for item in raised[:count]:
        position, extra = index.positions[item], extras[item] * (extras[item] > _MARK)
        extras[item], extra = 0, extra * search.item_scale[item]
        if position >= 0 and _may_reach(search, query, index.norms[position], extra * 1.001, best):
            _consider(search, query, item, extra, index, best)
