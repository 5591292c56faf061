"""A top-k heap for each query of a batch: the best candidates so far.

A candidate is one int64 key, its score above and its inverted id below, so that keys order by
score and break ties by id. A heap starts full of `EMPTY`, and its first key is its least.
"""

from typing import Any, NamedTuple

import numpy as np

from trustrec_spark.numerics.item_index import ItemIndex
from trustrec_spark.numerics.jit import inner

_LOW_BITS = 0xFFFFFFFF
EMPTY = (-0x7F800001 << 32) | 0  # a score of minus infinity, and item -1


class Lists(NamedTuple):
    items: np.ndarray  # one row a query, best first, padded with -1
    scores: np.ndarray


def heaps_for(queries: int, index: ItemIndex, n: int) -> np.ndarray:
    """For n candidates each, or as many as the index allows."""
    return np.full((queries, min(n, index.room)), EMPTY, np.int64)


def lists_of(heaps: np.ndarray) -> Lists:
    keys = np.sort(heaps, axis=1)[:, ::-1]
    ordered = (keys >> 32).astype(np.int32)
    scores = (ordered ^ ((ordered >> 31) & 0x7FFFFFFF)).view(np.float32)
    items = (_LOW_BITS - (keys & _LOW_BITS)).astype(np.int32)
    return Lists(items, np.where(items < 0, np.float32(0), scores))


@inner
def key_of(score: np.float32, item: int) -> Any:
    bits: Any = np.int64(np.float32(score).view(np.int32))
    bits = 0 if bits == -(1 << 31) else bits  # -0.0 must tie with 0.0
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (_LOW_BITS - np.int64(item))


@inner
def item_of(key: int) -> np.int32:
    return np.int32(_LOW_BITS - (key & _LOW_BITS))


@inner
def threshold_of(heaps: np.ndarray, row: int) -> np.float32:
    """The score that a candidate must reach."""
    ordered = heaps[row, 0] >> 32
    return np.int32(ordered ^ ((ordered >> 31) & 0x7FFFFFFF)).view(np.float32)


@inner
def replace_at(heaps: np.ndarray, row: int, at: int, key: int) -> None:
    """Put the key in place of a lesser one."""
    size = heaps.shape[1]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heaps[row, min(child + 1, size - 1)] < heaps[row, child]
        if heaps[row, child] >= key:
            break
        heaps[row, at], at = heaps[row, child], child
    heaps[row, at] = key


@inner
def offer(heaps: np.ndarray, row: int, item: int, score: np.float32, index: ItemIndex) -> None:
    """Where the item's category is at its cap, the item competes with that category's least."""
    key, rival = key_of(score, item), 0
    if index.cap and index.categories[item] >= 0:
        members, least = 0, 0
        for at in range(heaps.shape[1]):
            other = item_of(heaps[row, at])
            if other >= 0 and index.categories[other] == index.categories[item]:
                least = at if members == 0 or heaps[row, at] < heaps[row, least] else least
                members += 1
        rival = least if members >= index.cap else 0
    if key > heaps[row, rival]:
        replace_at(heaps, row, rival, key)
