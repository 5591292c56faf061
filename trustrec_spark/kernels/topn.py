"""Exact top-N: multiply a tile, keep what beats the threshold, stop when nothing else can.

A candidate is one int64, its score above and its inverted id below, so that sorting candidates
orders by score and breaks ties by id.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels.jit import inner, kernel
from trustrec_spark.kernels.lanes import dot
from trustrec_spark.kernels.sparse import Rows, empty_rows, position_in

_STRIP = 256  # queries in a tile
_TILE = 512  # items in a tile
_RUN = 64  # scores that are tested against the threshold at once
# BLAS rounds a product differently at a tile's edge. Whatever comes this close to the threshold,
# relative to the norms, is scored again by `dot`, so that a list never depends on the tiling.
_ROUNDING = np.float32(1e-5)
_LOW_BITS = 0xFFFFFFFF


class Catalogue(NamedTuple):
    """The items that may be listed, longest vector first."""

    vectors: np.ndarray
    norms: np.ndarray
    items: np.ndarray  # the item at each position
    positions: np.ndarray  # the position of each item, or -1
    categories: np.ndarray  # of each item, or -1
    cap: int  # per category


class Bonus(NamedTuple):
    """A sparse score on top of the dot product: links @ shelves. Never negative."""

    links: Rows
    shelves: Rows


class Lists(NamedTuple):
    items: np.ndarray  # one row a query, padded with -1
    scores: np.ndarray


class _Pool(NamedTuple):
    """The candidates of a strip of queries."""

    keys: np.ndarray
    sizes: np.ndarray
    settled: np.ndarray  # how many of the keys are already in order
    thresholds: np.ndarray
    taken: np.ndarray  # per category
    bits: np.ndarray  # one float32, and the same memory as an int32
    bits_as_int: np.ndarray


def catalogue_of(
    vectors: np.ndarray,
    allowed: np.ndarray | None = None,
    categories: np.ndarray | None = None,
    cap: int | None = None,
) -> Catalogue:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    items = np.arange(len(vectors)) if allowed is None else np.flatnonzero(allowed)
    items = items[np.argsort(-norms[items], kind="stable")].astype(np.int32)
    positions = np.full(len(vectors), -1, np.int32)
    positions[items] = np.arange(len(items))
    groups = np.full(len(vectors), -1) if categories is None else categories
    return Catalogue(vectors[items], norms[items], items, positions, groups.astype("i4"), cap or 0)


def top_n(
    queries: np.ndarray, catalogue: Catalogue, n: int, excluded: Rows, bonus: Bonus | None = None
) -> Lists:
    """The n best items for each query, best first, without the items of its row of `excluded`."""
    group_sizes = np.bincount(catalogue.categories[catalogue.items] + 1, minlength=1)
    n = int(min(n, group_sizes[0] + np.minimum(group_sizes[1:], catalogue.cap).sum()))
    shape = (len(queries), n)
    lists = Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    if n:
        bits = np.zeros(1, np.float32)
        pool = _Pool(
            np.zeros((_STRIP, 2 * n + 8), np.int64),
            *np.zeros((2, _STRIP), np.int64),
            *(np.zeros(_STRIP, np.float32), np.zeros(len(group_sizes), np.int32)),
            *(bits, bits.view(np.int32)),
        )
        bonus = bonus or Bonus(empty_rows(len(queries)), empty_rows(0))
        _fill(queries, catalogue, excluded, bonus, pool, lists)
    return lists


@inner
def _score_of(key: int, pool: _Pool) -> float:
    ordered = key >> 32
    pool.bits_as_int[0] = ordered ^ ((ordered >> 31) & 0x7FFFFFFF)
    return pool.bits[0]


@inner
def _item_of(key: int) -> int:
    return _LOW_BITS - (key & _LOW_BITS)


@kernel
def _sort_descending(keys: np.ndarray, in_order: int) -> None:
    """Shell sort, whose last pass is an insertion sort: all that a short, half-sorted pool needs."""
    gap = max((len(keys) - in_order) // 32, 1)
    while gap:
        for at in range(in_order if gap == 1 and len(keys) - in_order < 64 else gap, len(keys)):
            key = keys[at]
            while at >= gap and keys[at - gap] < key:
                keys[at] = keys[at - gap]
                at -= gap
            keys[at] = key
        gap, in_order = (0 if gap == 1 else max(gap * 4 // 9, 1)), 0


@inner
def _settle(row: int, n: int, catalogue: Catalogue, pool: _Pool) -> None:
    """Keep the best n that the cap admits, and raise the threshold to the last of them."""
    keys = pool.keys[row, : pool.sizes[row]]
    _sort_descending(keys, pool.settled[row])
    kept = min(n, len(keys))
    if catalogue.cap:
        kept = 0
        for key in keys:
            group = catalogue.categories[_item_of(key)] + 1
            if kept < n and (group == 0 or pool.taken[group] < catalogue.cap):
                pool.taken[group] += 1
                keys[kept] = key
                kept += 1
        for at in range(kept):
            pool.taken[catalogue.categories[_item_of(keys[at])] + 1] = 0
    pool.sizes[row] = pool.settled[row] = kept
    if kept == n:
        pool.thresholds[row] = _score_of(keys[n - 1], pool)


@inner
def _add(row: int, item: int, score: float, pool: _Pool) -> bool:
    """Returns whether the pool is full."""
    if score >= pool.thresholds[row]:
        pool.bits[0] = score if score != 0 else 0.0  # -0.0 must tie with 0.0
        bits = np.int64(pool.bits_as_int[0])
        ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
        pool.keys[row, pool.sizes[row]] = (ordered << 32) | (_LOW_BITS - item)
        pool.sizes[row] += 1
    return pool.sizes[row] == pool.keys.shape[1]


@inner
def _reaches(scores: np.ndarray, threshold: float) -> bool:
    found = False
    for at in range(len(scores)):
        found |= scores[at] >= threshold
    return found


@kernel
def _fill(
    queries: np.ndarray,
    catalogue: Catalogue,
    excluded: Rows,
    bonus: Bonus,
    pool: _Pool,
    lists: Lists,
) -> None:
    n, width = lists.items.shape[1], queries.shape[1]
    strip, tile = np.empty((_STRIP, width), np.float32), np.empty(_STRIP * _TILE, np.float32)
    active, norms = np.empty(_STRIP, np.int64), np.empty(_STRIP, np.float32)
    extras = np.zeros(len(catalogue.positions), np.float32)
    raised = np.empty(len(extras) + n + 1, np.int32)
    for first in range(0, len(queries), _STRIP):
        size = remaining = min(_STRIP, len(queries) - first)
        for row in range(size):
            active[row], pool.sizes[row], pool.settled[row] = row, 0, 0
            pool.thresholds[row] = -np.inf
            norms[row] = np.sqrt(dot(queries, first + row, queries, first + row)) * (1 + _ROUNDING)
        for start in range(0, len(catalogue.items), _TILE):
            # By Cauchy–Schwarz no later item beats the product of the norms.
            still = 0
            for at in range(remaining):
                row = active[at]
                if norms[row] * catalogue.norms[start] >= pool.thresholds[row]:
                    if start == 0 or still != at:
                        active[still] = row
                        for f in range(width):
                            strip[still, f] = queries[first + row, f]
                    still += 1
            remaining = still
            if remaining == 0:
                break
            items = catalogue.vectors[start : start + _TILE]
            scores = tile[: remaining * len(items)].reshape(remaining, len(items))
            np.dot(strip[:remaining], items.T, scores)
            for at in range(remaining):
                row = active[at]
                slack = _ROUNDING * norms[row] * catalogue.norms[start]
                _scan(scores[at], start, slack, queries, first, row, n, catalogue, excluded, pool)
        for row in range(size):
            _add_bonus(
                queries, first, row, norms[row], n, catalogue, excluded, bonus, pool, extras, raised
            )
            for at in range(pool.sizes[row]):
                lists.items[first + row, at] = _item_of(pool.keys[row, at])
                lists.scores[first + row, at] = _score_of(pool.keys[row, at], pool)


@inner
def _scan(
    scores: np.ndarray,
    start: int,
    slack: float,
    queries: np.ndarray,
    first: int,
    row: int,
    n: int,
    catalogue: Catalogue,
    excluded: Rows,
    pool: _Pool,
) -> None:
    if not _reaches(scores, pool.thresholds[row] - slack):
        return
    for run in range(0, len(scores), _RUN):
        threshold = pool.thresholds[row] - slack
        if not _reaches(scores[run : run + _RUN], threshold):
            continue
        for at in range(run, min(run + _RUN, len(scores))):
            if (
                scores[at] >= threshold
                and position_in(excluded, first + row, catalogue.items[start + at]) < 0
            ):
                score = dot(queries, first + row, catalogue.vectors, start + at)
                if _add(row, catalogue.items[start + at], score, pool):
                    _settle(row, n, catalogue, pool)
                    threshold = pool.thresholds[row] - slack
    _settle(row, n, catalogue, pool)


@inner
def _add_bonus(
    queries: np.ndarray,
    first: int,
    row: int,
    norm: float,
    n: int,
    catalogue: Catalogue,
    excluded: Rows,
    bonus: Bonus,
    pool: _Pool,
    extras: np.ndarray,
    raised: np.ndarray,
) -> None:
    """A bonus only raises scores, so the final list lies within the plain one and the raised items."""
    links, shelves, query = bonus.links, bonus.shelves, first + row
    if links.starts[query] == links.starts[query + 1]:
        return
    count = pool.sizes[row]
    for at in range(count):
        raised[at] = _item_of(pool.keys[row, at])
        extras[raised[at]] = 1e-30  # marks it as noted
    for link in range(links.starts[query], links.starts[query + 1]):
        shelf, weight = links.columns[link], links.values[link]
        for at in range(shelves.starts[shelf], shelves.starts[shelf + 1]):
            item = shelves.columns[at]
            raised[count] = item
            count += extras[item] == 0
            extras[item] += weight * shelves.values[at] + np.float32(1e-30)
    pool.sizes[row] = pool.settled[row] = 0
    for at in range(count):
        item = raised[at]
        position, extra = catalogue.positions[item], extras[item]
        extras[item] = 0
        if position >= 0 and extra + norm * catalogue.norms[position] >= pool.thresholds[row]:
            score = dot(queries, query, catalogue.vectors, position) + extra
            if (
                score >= pool.thresholds[row]
                and position_in(excluded, query, item) < 0
                and _add(row, item, score, pool)
            ):
                _settle(row, n, catalogue, pool)
    _settle(row, n, catalogue, pool)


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
def bonus_at(bonus: Bonus, listed: np.ndarray, items: int) -> np.ndarray:
    """The bonus of each query for the items in its row of `listed`."""
    links, shelves = bonus
    sums = np.zeros((len(listed), listed.shape[1] + 1), np.float32)  # column 0 takes the unlisted
    columns = np.zeros(items + 1, np.int32)
    for query in range(len(listed)):
        for place in range(listed.shape[1]):
            columns[listed[query, place]] = place + 1
        for link in range(links.starts[query], links.starts[query + 1]):
            shelf = links.columns[link]
            for at in range(shelves.starts[shelf], shelves.starts[shelf + 1]):
                sums[query, columns[shelves.columns[at]]] += links.values[link] * shelves.values[at]
        for item in listed[query]:
            columns[item] = 0
    return sums[:, 1:]
