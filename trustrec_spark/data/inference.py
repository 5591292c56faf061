"""Inferring the kind of feedback, and which values are strays, from the bulk of the values.

No decision here rests on the lowest or the highest value alone, since that is where a stray is.
docs/inputs.md states the rules for users.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.data.scale import COUNTS, LIKES, RATINGS, threshold_of

MANTISSA_BITS = 12  # that a histogram keeps of each value, which bounds its size
LARGEST = 1e15  # of any value, so that sums of squares fit a float32
ANY_VALUE = -LARGEST, LARGEST
_ROUNDING, _FLOAT32 = 2.0**-MANTISSA_BITS, 2.0**-23
_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)
_MOST_STEPS = 11  # of a scale of stars, such as 0 to 10
_CLIFF = 20  # the top of a scale is this many times as common as the values above it
_FEWEST_AT_TOP, _LEAST_SHARE_AT_TOP = 5, 0.02
_TAIL, _RARE = 0.005, 0.001  # shares of the rows
_MOST_REFUNDS = 0.2  # share of negative values among counts
_CAP_TIMES_TAIL = 100  # a count is capped at this many times the 99.5th percentile
# Values are counts if their mean lies below this position in their range.
_BUNCHED_FEW_VALUES, _BUNCHED_FRACTIONS, _BUNCHED_INTEGERS = 0.2, 0.3, 0.45


class Histogram(NamedTuple):
    values: np.ndarray  # distinct and ascending
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Histogram":
        dropped = np.uint32(23 - MANTISSA_BITS)
        bits = values.astype(np.float32, copy=False).view(np.uint32)
        counted = pa.array((bits + (np.uint32(1) << dropped) // 2) >> dropped).value_counts()
        rounded = (counted.field(0).to_numpy() << dropped).view(np.float32)
        return cls.merged([cls(rounded, counted.field(1).to_numpy())])

    @classmethod
    def merged(cls, parts: Iterable["Histogram"]) -> "Histogram":
        values, counts = map(np.concatenate, zip(*parts, strict=True))
        distinct, places = np.unique(values.astype(float), return_inverse=True)
        return cls(distinct, np.bincount(places, counts).astype(np.int64))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def where(self, kept: np.ndarray) -> "Histogram":
        return Histogram(self.values[kept], self.counts[kept])

    def bulk(self, share: float) -> tuple[float, float]:
        """The range without that share of the rows, and at least one row, at each end."""
        trimmed = max(1, int(share * self.total)) if self.total >= 0.1 / share else 0
        ends = np.searchsorted(np.cumsum(self.counts), [trimmed + 1, self.total - trimmed])
        return float(self.values[ends[0]]), float(self.values[ends[1]])


@dataclass(frozen=True)
class ValueRule:
    """What is known of a rating column, from its owner or by inference."""

    kind: str | None = None
    scale: tuple[float, float] | None = None  # only as declared
    unrated: tuple[float, ...] = ()
    real: tuple[float, float] | None = None  # values outside are strays; None until it is known

    @classmethod
    def declared(
        cls, kind: str | None, scale: Sequence[float] | None, unrated: Sequence[float]
    ) -> "ValueRule":
        return cls(kind, (scale[0], scale[1]) if scale else None, tuple(unrated))

    def is_unrated(self, value: Any) -> Any:
        """For an array or a Spark Column, as is `is_stray`."""
        found = value < -np.inf
        for marker in self.unrated:
            low, high = _widened(marker, marker, _FLOAT32)
            found = found | ((value >= low) & (value <= high))
        return found

    def is_stray(self, value: Any) -> Any:
        low, high = _widened(*(self.scale or self.real or (-np.inf, np.inf)), _FLOAT32)
        return ((value < low) | (value > high)) & ~self.is_unrated(value)

    def completed(self, found: Histogram) -> "ValueRule":
        """With all that was left open inferred from the values that this rule admits."""
        if not found.total:
            return replace(self, kind=self.kind or RATINGS)
        kind, low, high = _infer(found, self.kind)
        real = (
            self.scale or self.real or _widened(max(low, -LARGEST), min(high, LARGEST), _ROUNDING)
        )
        return replace(self, kind=self.kind or kind, real=real)

    def usual_range(self, found: Histogram, low: float, high: float) -> tuple[float, float]:
        """The `floor` and `cap` of a `Scale`, for real values from `low` to `high`."""
        if self.kind == COUNTS:
            return low, min(high, _CAP_TIMES_TAIL * found.bulk(_TAIL)[1] or high)
        floor = found.bulk(_RARE)[0]
        has_rare_lows = not self.scale and found.values[0] < floor < found.values[-1]
        return floor if has_rare_lows else low, high

    def threshold(self, found: Histogram) -> float:
        """`Scale.threshold`, for a completed rule and the values that it was completed on."""
        real = found.where(~self.is_stray(found.values))
        if not real.total:
            return -np.inf
        low, high = self.scale or (real.values[0], real.values[-1])
        return threshold_of(str(self.kind), self.usual_range(real, low, high)[0], high)


def _widened(low: float, high: float, rounding: float) -> tuple[float, float]:
    return float(low - abs(low) * rounding), float(high + abs(high) * rounding)


def _infer(found: Histogram, declared: str | None) -> tuple[str, float, float]:
    """The kind, and the lowest and highest value that can be real."""
    if declared in (None, LIKES) and (yes := _value_of_a_like(found)):
        return LIKES, -yes, yes
    if declared in (LIKES, COUNTS):
        return declared, 0.0 if declared == COUNTS else -np.inf, np.inf
    if not declared and _are_counts_with_refunds(found):
        return COUNTS, 0.0, np.inf
    low = _lowest_real(found)
    found = found.where(found.values >= low)
    if (top := _top_of_scale(found, may_be_counts=not declared)) is not None:
        usual = next((usual for usual in _USUAL_TOPS if 0 < top <= usual), top)
        return RATINGS, low, usual if usual <= max(1.7 * top, 1) else top
    # Without a top, as in standardised scores, only what lies far beyond the bulk is a stray.
    first, last = found.bulk(_TAIL)
    reach = 2 * (last - first) or np.inf
    return RATINGS, max(low, min(first - reach, 0)), max(last + reach, 1)


def _value_of_a_like(found: Histogram) -> float | None:
    """The value that means yes, if nearly all others are zero or its negative."""
    values, counts = found
    if values[-1] <= 0:
        return None
    yes = values[np.argmax(counts * (values > 0))]
    likes, noes = counts[values == yes].sum(), counts[(values == 0) | (values == -yes)].sum()
    others = found.total - likes - noes
    return float(yes) if others <= max(likes / 100, likes > 10) and noes > 10 * others else None


def _are_counts_with_refunds(found: Histogram) -> bool:
    """Whether the values that are not negative are bunched at the bottom, with no top."""
    plain = found.where(found.values >= 0)
    # A few small integers on both sides of zero are more likely a scale, such as -2 to 2.
    refunds = _MOST_REFUNDS if found.values[-1] > _USUAL_TOPS[1] else 2 * _TAIL
    if found.total - plain.total > max(refunds * found.total, found.total > 20):
        return False
    if _top_of_scale(plain, may_be_counts=True) is not None:
        return False
    first, last = plain.bulk(_TAIL)
    if first == last:
        return bool(plain.values[-1] > last)
    mean = np.average(np.clip(plain.values, first, last), weights=plain.counts)
    bunched = _BUNCHED_FRACTIONS if plain.counts.argmax() == 0 else _BUNCHED_FEW_VALUES
    if len(plain.values) > _MOST_STEPS:
        bunched = _BUNCHED_FRACTIONS if (plain.values % 1).any() else _BUNCHED_INTEGERS
    return bool(mean - first < bunched * (last - first))


def _lowest_real(found: Histogram) -> float:
    """Leaves out markers such as -999, and negative values that the scale does not run through."""
    values, counts = found
    if len(values) <= 3:
        return -np.inf
    if values[0] >= 0:  # so that a negative value is a stray also when it is folded in later
        return 0.0
    gaps, below = np.diff(values), np.cumsum(counts)[:-1]
    apart = (gaps > values[-1] - values[1:]) & (values[:-1] < 0) & (below < found.total / 2)
    start = int(max(np.flatnonzero(apart[:-2]) + 1, default=0))
    zero = int(np.searchsorted(values, 0))
    if start < zero <= len(values) - 3 and not _runs_through_zero(found, start, zero):
        start = zero
    return float((values[start - 1] + values[start]) / 2) if start else -np.inf


def _runs_through_zero(found: Histogram, start: int, zero: int) -> bool:
    """Whether the negative values, at positions `start` to `zero`, belong to the scale."""
    values, counts = found
    gap, steps = values[zero] - values[zero - 1], np.diff(values[zero:])
    if len(steps) > _USUAL_TOPS[-1]:  # a continuous scale
        return bool(gap < found.bulk(_TAIL)[1] / 4)
    mirrored = zero - start > 1 and np.isin(-values[start:zero], values).all()
    adjacent = gap <= 1.5 * np.median(steps)
    common = counts[start:zero].sum() >= min(_TAIL * found.total, counts[zero:][:2].sum() / 10)
    return zero - start > _MOST_STEPS or int(np.sum([mirrored, adjacent, common])) >= 2


def _top_of_scale(found: Histogram, may_be_counts: bool) -> float | None:
    """The lowest value at which the rows end abruptly, as ratings do and counts do not."""
    values, counts = found
    rows = np.concatenate([[0], np.cumsum(counts)])

    def up_to(limits: np.ndarray) -> np.ndarray:
        return rows[np.searchsorted(values, limits, "right")]

    spans, within = values - found.bulk(_RARE)[0], rows[1:]
    at_top, above = within - up_to(values - spans / 10), up_to(values + spans) - within
    is_top = (at_top >= np.maximum(_LEAST_SHARE_AT_TOP * within, _FEWEST_AT_TOP)) & (
        (at_top > _CLIFF * above) & (within > found.total / 2) & (np.arange(len(values)) >= 2)
    )
    if may_be_counts:
        means = np.cumsum(values * counts) / within
        is_top &= means - (values - spans) >= _BUNCHED_FEW_VALUES * spans
    return float(values[is_top][0]) if is_top.any() else None
