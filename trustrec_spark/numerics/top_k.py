"""A top-k buffer for each query of a batch: the best candidates so far.

A candidate is one int64, its score above and its inverted id below, so that sorting candidates
orders by score and breaks ties by id.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.numerics.item_index import ItemIndex
from trustrec_spark.numerics.jit import inner, kernel

_LOW_BITS = 0xFFFFFFFF


class TopK(NamedTuple):
    keys: np.ndarray
    sizes: np.ndarray
    in_order: np.ndarray  # how many of the keys are already in order
    thresholds: np.ndarray
    taken: np.ndarray  # per category
    bits: np.ndarray  # one float32, and the same memory as an int32
    bits_as_int: np.ndarray


def top_k_for(queries: int, n: int, categories: int) -> TopK:
    keys, bits = np.zeros((queries, 2 * n + 8), np.int64), np.zeros(1, np.float32)
    sizes, in_order = np.zeros((2, queries), np.int64)
    thresholds, taken = np.zeros(queries, np.float32), np.zeros(categories + 1, np.int32)
    return TopK(keys, sizes, in_order, thresholds, taken, bits, bits.view(np.int32))


@inner
def score_of(key: int, best: TopK) -> float:
    ordered = key >> 32
    best.bits_as_int[0] = ordered ^ ((ordered >> 31) & 0x7FFFFFFF)
    return best.bits[0]


@inner
def item_of(key: int) -> int:
    return _LOW_BITS - (key & _LOW_BITS)


@kernel
def _sort_descending(keys: np.ndarray, in_order: int) -> None:
    """Shell sort; a short, half-sorted buffer gets only its last pass, an insertion sort."""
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
def compact(row: int, n: int, index: ItemIndex, best: TopK) -> None:
    """Keep the best n that the cap admits, and raise the threshold to the last of them."""
    keys = best.keys[row, : best.sizes[row]]
    _sort_descending(keys, best.in_order[row])
    kept = min(n, len(keys))
    if index.cap:
        kept = 0
        for key in keys:
            group = index.categories[item_of(key)] + 1
            if kept < n and (group == 0 or best.taken[group] < index.cap):
                best.taken[group] += 1
                keys[kept] = key
                kept += 1
        for at in range(kept):
            best.taken[index.categories[item_of(keys[at])] + 1] = 0
    best.sizes[row] = best.in_order[row] = kept
    if kept == n:
        best.thresholds[row] = score_of(keys[n - 1], best)


@inner
def push(row: int, item: int, score: np.float32, best: TopK) -> None:
    best.bits[0] = score if score != 0 else 0.0  # -0.0 must tie with 0.0
    bits = np.int64(best.bits_as_int[0])
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    best.keys[row, best.sizes[row]] = (ordered << 32) | (_LOW_BITS - item)
    best.sizes[row] += 1
