"""Each item's strongest neighbours, built in parallel with bounded work and memory.

An entry of a history is an anchor for its item, and sees a window of the same history on either
side. Blocks send each anchor's window to the shard of its item, and the shard adds up that item's
row. Windows bound the cost of a huge user, and sampling the anchors bounds that of a huge item.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.clock import Clock
from trustrec_spark.data.recency import recency_of
from trustrec_spark.numerics.csr import CSR, from_scipy, starts_of
from trustrec_spark.numerics.jit import inner, kernel
from trustrec_spark.numerics.sampling import uniform
from trustrec_spark.numerics.top_k import EMPTY, key_of, lists_of, replace_at

_NEIGHBOURS = 20, 100  # for each item: the fewest and the most
_EDGES = 1_500_000  # in a graph; that sets the number of neighbours between those bounds
_WINDOW, _NEXT_WINDOW = 100, 8  # entries on either side
_ANCHORS, _FEWEST_ANCHORS = 1_000_000, 40  # in all; but any item may keep this many
_ANCHORS_PER_SHARD = 500_000
_SHRINKAGE = 2  # added to an item's count, so that one shared user is no strong link
_NEXT_HALF_LIFE, _NEXT_FLOOR = 0.2, 0.05  # old rows say less about what follows now
_LATER, _TIED, _EARLIER = 1.0, 0.7, 0.4


class _Plan(NamedTuple):
    shards: int  # item i belongs to shard i % shards
    neighbours: int
    sampled: np.ndarray  # of each item, the share of the entries that are anchors
    scale: np.ndarray  # of each item: (count + shrinkage)^-½
    clock: Clock


class _Windows(NamedTuple):
    """Pieces of histories, latest first, and the anchors within them."""

    items: np.ndarray
    places: np.ndarray  # see `Recency`
    spans: np.ndarray  # for each anchor: the window's start, the anchor, and the window's end
    weights: np.ndarray  # for each anchor: in `together`, and in `next`


def item_graphs(data: PackedRatings) -> tuple[CSR, CSR]:
    """`together` and `next`, as items × items."""
    counts, size = data.activity.positives, len(data.catalog)
    most = _most_anchors(counts)
    anchors, used = np.minimum(counts, most).sum(), int(np.sum(counts >= _SHRINKAGE))
    plan = _Plan(
        shards=max(min(data.blocks.count, 200), int(anchors // _ANCHORS_PER_SHARD) + 1),
        neighbours=int(np.clip(_EDGES // max(used, 1), *_NEIGHBOURS)),
        sampled=np.minimum(most / np.maximum(counts, 1), 1).astype(np.float32),
        scale=((counts + _SHRINKAGE) ** -0.5).astype(np.float32),
        clock=data.statistics.clock,
    )
    edges = 2 * int(np.count_nonzero(counts)) * min(plan.neighbours, size)
    shards = data.blocks.exchange(_send, _combine, plan, plan.shards, 12 * edges)
    together, following = (
        from_scipy(csr_matrix((values, (rows, columns)), (size, size)))
        for parts in zip(*shards, strict=True)
        for rows, columns, values in [map(np.concatenate, zip(*parts, strict=True))]
    )
    return together, following


def _most_anchors(counts: np.ndarray) -> float:
    """The limit for each item at which all items have about `_ANCHORS`."""
    ascending = np.sort(counts).astype(float)
    totals = np.cumsum(ascending) + ascending * np.arange(len(counts))[::-1]
    return max(float(np.interp(_ANCHORS, totals, ascending)), _FEWEST_ANCHORS)


def _send(block: Block, plan: _Plan) -> Iterator[_Windows]:
    history = block.history
    assert history.scale
    if not (is_liked := history.scale.liking(history.values) > 0.5).all():
        history = history.where(is_liked)
    recency = recency_of(history, block.keys, bool(plan.clock))
    ordered = history.matrix._replace(columns=history.items[recency.order])
    anchors, users = _anchors(ordered, block.keys, plan.sampled)
    starts, ends = ordered.starts[users], ordered.starts[users + 1]
    spans = np.column_stack(
        [np.maximum(starts, anchors - _WINDOW), anchors, np.minimum(ends, anchors + _WINDOW + 1)]
    )
    weights = np.zeros((len(anchors), 2), np.float32)
    weights[:, 0] = (ends - starts) ** -0.5
    if plan.clock and history.times is not None:
        ticks = plan.clock.ticks(history.times[recency.order[anchors]])
        weights[:, 1] = plan.clock.decay(_NEXT_HALF_LIFE)[ticks] + _NEXT_FLOOR
    homes = ordered.columns[anchors] % plan.shards
    for shard in range(plan.shards):
        theirs = np.flatnonzero(homes == shard)
        entries, moved = _covered(spans[theirs], len(ordered.columns))
        # Only differences between near places count, and those survive wrapping around.
        places = recency.places[entries].astype(np.int8)
        yield _Windows(ordered.columns[entries], places, moved, weights[theirs])


def _combine(parts: list[_Windows], plan: _Plan) -> list[tuple[np.ndarray, ...]]:
    """The rows, columns and values of this shard's part of both graphs."""
    offsets = starts_of(np.array([len(part.items) for part in parts]))
    moved = (p._replace(spans=p.spans + at) for p, at in zip(parts, offsets, strict=False))
    windows = _Windows(*map(np.concatenate, zip(*moved, strict=True)))
    owners = windows.items[windows.spans[:, 1]]
    order = np.argsort(owners)
    items, counts = np.unique(owners, return_counts=True)
    windows = windows._replace(spans=windows.spans[order], weights=windows.weights[order])
    graphs: list[tuple[np.ndarray, ...]] = []
    for is_next in (False, True):
        heaps = np.full((len(items), plan.neighbours), EMPTY)
        if plan.clock or not is_next:
            _find_strongest(windows, starts_of(counts), is_next, plan.scale, heaps)
        best = lists_of(heaps)
        found = best.scores > 0
        rows, columns, values = items[np.nonzero(found)[0]], best.items[found], best.scores[found]
        graphs.append((rows, columns, values * plan.scale[rows] / plan.sampled[rows]))
    return graphs


@kernel
def _anchors(ordered: CSR, keys: np.ndarray, sampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sampled entries, and their users."""
    found, count = np.empty((2, len(ordered.columns) + 1), np.int32), 0
    for user in range(len(keys)):
        for at in range(ordered.starts[user], ordered.starts[user + 1]):
            item = ordered.columns[at]
            found[0, count], found[1, count] = at, user
            count += uniform(keys[user] - np.uint64(item) - np.uint64(1)) < sampled[item]
    return found[0, :count], found[1, :count]


@kernel
def _covered(spans: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries that lie in any of these ascending spans, and the spans among only those."""
    entries, moved, count, done = np.empty(size, np.int32), np.empty_like(spans), 0, 0
    for anchor in range(len(spans)):
        for at in range(max(done, spans[anchor, 0]), spans[anchor, 2]):
            entries[count] = at
            count += 1
        done = spans[anchor, 2]
        for part in range(3):
            moved[anchor, part] = spans[anchor, part] + count - done
    return entries[:count], moved


@inner
def _closeness(windows: _Windows, anchor: int, other: int) -> float:
    gap = np.int8(windows.places[anchor] - windows.places[other])
    return (_LATER if gap > 0 else _TIED if gap == 0 else _EARLIER) / (1 + abs(gap) / 2)


@kernel
def _find_strongest(
    windows: _Windows, starts: np.ndarray, is_next: bool, scale: np.ndarray, best: np.ndarray
) -> None:
    """Fill a heap for each run of anchors, which are those of one item.

    The sums are float64, so that the order of the anchors does not show in a float32.
    """
    sums, touched = np.zeros(len(scale)), np.empty(len(scale) + 1, np.uint32)
    for row in range(len(best)):
        count = np.uint64(0)
        for anchor in range(starts[row], starts[row + 1]):
            start, own, end = windows.spans[anchor]
            weight = np.float64(windows.weights[anchor, np.int64(is_next)])
            if is_next:
                start, end = max(start, own - _NEXT_WINDOW), min(end, own + _NEXT_WINDOW + 1)
            for at in range(np.uint64(start), np.uint64(end)):
                item = np.uint32(windows.items[at])
                touched[count] = item
                count += np.uint64(sums[item] == 0)
                sums[item] += weight * _closeness(windows, own, at) if is_next else weight
        sums[windows.items[windows.spans[starts[row], 1]]] = 0  # no item is its own neighbour
        for item in touched[:count]:
            key, sums[item] = key_of(np.float32(sums[item] * scale[item]), item), 0
            if key > best[row, 0]:
                replace_at(best, row, 0, key)
