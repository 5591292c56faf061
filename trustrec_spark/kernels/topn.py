"""Exact top-N: multiply a tile, keep what beats the threshold, stop when nothing else can.

BLAS rounds differently at a tile's edge, and the catalogue's basis rounds too. So a tile only
nominates: what comes near the threshold is scored again by `dot`, and lists never depend on tiling.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels.catalogue import Catalogue, norms_of
from trustrec_spark.kernels.jit import inner, kernel
from trustrec_spark.kernels.lanes import dot
from trustrec_spark.kernels.pool import Pool, item_of, offer, pool_for, score_of, settle
from trustrec_spark.kernels.scores import Bonus
from trustrec_spark.kernels.sparse import Rows, empty_rows, position_in

_STRIP = 256  # queries in a tile
_TILE = 256  # items in a tile
_RUN = 32  # scores that are tested against the threshold at once
_ROUNDING = 3e-5  # relative to the norms
_NOTED = np.float32(1e-30)


class Lists(NamedTuple):
    items: np.ndarray  # one row a query, padded with -1
    scores: np.ndarray


class _Search(NamedTuple):
    n: int
    vectors: np.ndarray
    turned: np.ndarray
    norms: np.ndarray
    slacks: np.ndarray
    excluded: Rows
    bonus: Bonus


def top_n(
    queries: np.ndarray, catalogue: Catalogue, n: int, excluded: Rows, bonus: Bonus | None = None
) -> Lists:
    """The n best items for each query, best first, without the items of its row of `excluded`."""
    group_sizes = np.bincount(catalogue.categories[catalogue.items] + 1, minlength=1)
    n = int(min(n, group_sizes[0] + np.minimum(group_sizes[1:], catalogue.cap).sum()))
    shape = (len(queries), n)
    lists = Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    if n:
        turned = queries @ catalogue.query_basis
        slacks = norms_of(queries) * np.float32(_ROUNDING * catalogue.longest)
        bonus = bonus or Bonus(empty_rows(len(queries)), empty_rows(0))
        search = _Search(n, queries, turned, norms_of(turned), slacks, excluded, bonus)
        _fill(search, catalogue, pool_for(min(_STRIP, len(queries)), n, len(group_sizes)), lists)
    return lists


@kernel
def _fill(search: _Search, catalogue: Catalogue, pool: Pool, lists: Lists) -> None:
    width = search.turned.shape[1]
    strip, tile = np.empty((_STRIP, width), np.float32), np.empty(_STRIP * _TILE, np.float32)
    active = np.empty(_STRIP, np.int64)
    extras = np.zeros(len(catalogue.positions), np.float32)
    raised = np.empty(len(extras) + 1, np.int32)
    for first in range(0, len(search.turned), _STRIP):
        size = remaining = min(_STRIP, len(search.turned) - first)
        for query in range(first, first + size):
            row = query - first
            active[row], pool.sizes[row], pool.settled[row] = query, 0, 0
            pool.thresholds[row] = -np.inf
        for start in range(0, len(catalogue.items), _TILE):
            still = 0
            for at in range(remaining):
                query = active[at]
                if _may_reach(search, query, catalogue.norms[start], 0.0, pool):
                    if start == 0 or still != at:
                        active[still] = query
                        for f in range(width):
                            strip[still, f] = search.turned[query, f]
                    still += 1
            remaining = still
            if remaining == 0:
                break
            items = catalogue.turned[start : start + _TILE]
            scores = tile[: remaining * len(items)].reshape(remaining, len(items))
            np.dot(strip[:remaining], items.T, scores)
            for at in range(remaining):
                _scan(search, active[at], scores[at], start, catalogue, pool)
        for row in range(size):
            _add_bonus(search, first + row, catalogue, pool, extras, raised)
            for at in range(pool.sizes[row]):
                lists.items[first + row, at] = item_of(pool.keys[row, at])
                lists.scores[first + row, at] = score_of(pool.keys[row, at], pool)


@inner
def _may_reach(search: _Search, query: int, item_norm: float, extra: float, pool: Pool) -> bool:
    """By Cauchy–Schwarz."""
    bound = search.norms[query] * item_norm + search.slacks[query] + extra
    return bound >= pool.thresholds[query % _STRIP]


@inner
def _reaches(scores: np.ndarray, threshold: float) -> bool:
    found = False
    for at in range(len(scores)):
        found |= scores[at] >= threshold
    return found


@inner
def _consider(
    search: _Search, query: int, item: int, extra: float, catalogue: Catalogue, pool: Pool
) -> None:
    row, score = (
        query % _STRIP,
        dot(search.vectors, query, catalogue.vectors, item) + np.float32(extra),
    )
    if score >= pool.thresholds[row] and position_in(search.excluded, query, item) < 0:
        offer(row, item, score, pool)
        if pool.sizes[row] == pool.keys.shape[1]:
            settle(row, search.n, catalogue, pool)


@inner
def _scan(
    search: _Search, query: int, scores: np.ndarray, start: int, catalogue: Catalogue, pool: Pool
) -> None:
    row, slack = query % _STRIP, search.slacks[query]
    if not _reaches(scores, pool.thresholds[row] - slack):
        return
    for run in range(0, len(scores), _RUN):
        if _reaches(scores[run : run + _RUN], pool.thresholds[row] - slack):
            for at in range(run, min(run + _RUN, len(scores))):
                if scores[at] >= pool.thresholds[row] - slack:
                    _consider(search, query, catalogue.items[start + at], 0.0, catalogue, pool)
    settle(row, search.n, catalogue, pool)


@inner
def _add_bonus(
    search: _Search,
    query: int,
    catalogue: Catalogue,
    pool: Pool,
    extras: np.ndarray,
    raised: np.ndarray,
) -> None:
    """A bonus only raises scores, so the list lies within the plain one and the raised items."""
    (links, shelves), row = search.bonus, query % _STRIP
    if links.starts[query] == links.starts[query + 1]:
        return
    count = pool.sizes[row]
    for at in range(count):
        raised[at] = item_of(pool.keys[row, at])
        extras[raised[at]] = _NOTED
    for link in range(links.starts[query], links.starts[query + 1]):
        shelf, weight = links.columns[link], links.values[link]
        for at in range(shelves.starts[shelf], shelves.starts[shelf + 1]):
            item = shelves.columns[at]
            raised[count] = item
            count += extras[item] == 0
            extras[item] = max(extras[item] + weight * shelves.values[at], _NOTED)
    pool.sizes[row] = pool.settled[row] = 0
    for item in raised[:count]:
        position, extra = catalogue.positions[item], extras[item] * (extras[item] > _NOTED)
        extras[item] = 0
        if position >= 0 and _may_reach(
            search, query, catalogue.norms[position], extra * 1.001, pool
        ):
            _consider(search, query, item, extra, catalogue, pool)
    settle(row, search.n, catalogue, pool)
