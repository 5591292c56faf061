"""What users did with items: one entry for each (user, item) pair."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trustrec_spark.data.scale import Scale
from trustrec_spark.numerics.csr import CSR, csr_order, starts_of
from trustrec_spark.numerics.sampling import thinned

_OPTIONAL = ("weights", "times", "counts")


@dataclass(frozen=True)
class Interactions:
    """A sparse matrix of values, with further arrays that have one number for each of its entries.

    An array that would say nothing is None, so that plain ratings take eight bytes each.
    """

    matrix: CSR  # users × positions in the catalogue
    weights: np.ndarray | None = None  # multiply each entry's confidence in training
    times: np.ndarray | None = None  # of the pair's latest row in epoch seconds; -inf if unknown
    counts: np.ndarray | None = None  # how many rows the pair had
    earlier: CSR | None = None  # a row for each entry: the pair's earlier times, ascending
    scale: Scale | None = None  # the kind of feedback; known once all blocks have been counted

    @classmethod
    def from_rows(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, int],
        times: np.ndarray | None = None,
        counts: np.ndarray | None = None,
    ) -> "Interactions":
        """From rows in any order. A repeated pair takes its latest value, or the mean on a tie."""
        starts, order = csr_order(users, items, *shape)
        items, values = items[order], values[order].astype(np.float32, copy=False)
        times = None if times is None else np.nan_to_num(times[order], nan=-np.inf)
        is_first = np.ones(len(items) + 1, bool)
        is_first[1:-1] = items[1:] != items[:-1]
        is_first[starts] = True
        if is_first.all() and (counts is None or counts.max(initial=1) == 1):
            return cls(CSR(starts, items, values), times=times)

        bounds = np.flatnonzero(is_first)
        firsts, rows, is_latest = bounds[:-1], np.diff(bounds), np.ones(len(items))
        earlier = None
        if times is not None:
            latest = np.maximum.reduceat(times, firsts)
            is_latest = 1.0 * (times == np.repeat(latest, rows))
            earlier, times = _earlier(times, is_latest, rows), latest
        means = np.add.reduceat(values * is_latest, firsts) / np.add.reduceat(is_latest, firsts)
        counts = rows if counts is None else np.add.reduceat(counts[order], firsts)
        if earlier is not None:  # the row that held the count of all may have been replaced
            counts = np.maximum(counts, earlier.lengths + 1)
        matrix = CSR(np.searchsorted(firsts, starts), items[firsts], means.astype(np.float32))
        return cls(matrix, times=times, counts=counts.astype(np.int32), earlier=earlier)

    @property
    def items(self) -> np.ndarray:
        return self.matrix.columns

    @property
    def values(self) -> np.ndarray:
        return self.matrix.values

    @property
    def lengths(self) -> np.ndarray:
        """Each user's number of entries."""
        return self.matrix.lengths

    @property
    def first_times(self) -> np.ndarray:
        """Of each pair's first row."""
        assert self.times is not None
        if self.earlier is None:
            return self.times
        firsts = np.append(self.earlier.values, 0)[self.earlier.starts[:-1]]
        return np.where(self.earlier.lengths > 0, firsts, self.times)

    def liked(self) -> CSR:
        """The entries that are no dislike."""
        assert self.scale
        return self.matrix.where(self.scale.liking(self.values) > 0.5)

    def positive(self) -> CSR:
        """The entries that show interest, as even a low rating does."""
        assert self.scale
        return self.matrix.where(self.values > self.scale.threshold)

    def weighted(self, factors: np.ndarray) -> "Interactions":
        """With each entry's weight multiplied by its factor."""
        weights = factors if self.weights is None else self.weights * factors
        return replace(self, weights=weights.astype(np.float32))

    def take(self, users: np.ndarray) -> "Interactions":
        """Those users, in that order; -1 gives one without entries."""
        return self._selected(lambda matrix: matrix.take(users))

    def thinned(self, keys: np.ndarray, shares: np.ndarray, hidden: bool = False) -> "Interactions":
        """Without a share of each user's entries or, if `hidden`, only those."""
        return self._selected(lambda matrix: thinned(matrix, keys, shares, hidden))

    def where(self, kept: np.ndarray) -> "Interactions":
        """Only the entries that `kept` marks."""
        return self._selected(lambda matrix: matrix.where(kept))

    def before(self, time: float) -> "Interactions":
        """As they were just before that time, though a pair keeps its latest value."""
        if not len(self.items):  # a block without rows has no times either
            return self
        seen = self.where(self.first_times < time)
        if seen.earlier is None:
            return seen
        assert seen.times is not None and seen.counts is not None
        earlier, is_cut = seen.earlier.where(seen.earlier.values < time), seen.times >= time
        lasts, times = earlier.starts[1:][is_cut] - 1, seen.times.copy()
        times[is_cut] = earlier.values[lasts]
        stays = np.ones(len(earlier.values), bool)
        stays[lasts] = False
        earlier = earlier.where(stays)
        counts = seen.counts * ((earlier.lengths + 1) / (seen.earlier.lengths + 1))
        return replace(seen, times=times, earlier=earlier, counts=np.ceil(counts).astype(np.int32))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Those of the further arrays that are there."""
        return {name: array for name in _OPTIONAL if (array := getattr(self, name)) is not None}

    def _selected(self, select: Callable[[CSR], CSR]) -> "Interactions":
        if not self.arrays:
            return replace(self, matrix=select(self.matrix))
        matrix = select(self.matrix._replace(values=np.arange(len(self.items))))
        entries = matrix.values
        arrays: dict[str, Any] = {name: array[entries] for name, array in self.arrays.items()}
        earlier = None if self.earlier is None else self.earlier.take(entries)
        matrix = matrix._replace(values=self.values[entries])
        return replace(self, matrix=matrix, earlier=earlier, **arrays)

    def __getstate__(self) -> dict[str, Any]:
        """A block crosses to Python every round, and half the bytes usually hold it exactly."""
        starts, items, values = self.matrix
        items = items.astype(np.min_scalar_type(items.max(initial=0)))
        times = None if self.times is None else _narrowed(self.times, np.uint32)
        matrix = starts, items, _narrowed(values, np.float16)
        return vars(self) | {"matrix": matrix, "times": times}

    def __setstate__(self, state: dict[str, Any]) -> None:
        starts, items, values = state["matrix"]
        matrix = CSR(starts, items.astype(np.int32), values.astype(np.float32))
        times = None if state["times"] is None else state["times"].astype(np.float64)
        vars(self).update(state, matrix=matrix, times=times)


def _narrowed(values: np.ndarray, kind: type) -> np.ndarray:
    with np.errstate(all="ignore"):
        narrow: np.ndarray = values.astype(kind)
    return narrow if (narrow == values).all() else values


def _earlier(times: np.ndarray, is_latest: np.ndarray, rows: np.ndarray) -> CSR | None:
    """Each pair's distinct times but the latest. `rows` counts the rows of each pair."""
    wanted = (is_latest == 0) & (times > -np.inf)
    if not wanted.any():
        return None
    pairs, times = np.repeat(np.arange(len(rows)), rows)[wanted], times[wanted]
    order = np.lexsort((times, pairs))
    pairs, times = pairs[order], times[order]
    is_new = np.append(True, (pairs[1:] != pairs[:-1]) | (times[1:] != times[:-1]))
    starts = starts_of(np.bincount(pairs[is_new], minlength=len(rows)))
    return CSR(starts, np.zeros(starts[-1], np.int8), times[is_new])
