"""Time measured in rows: a moment's age is the share of the log that came later.

So no setting has a unit, a quiet month counts for little, and an absurd date is only the newest
or the oldest row.
"""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.numerics.jit import kernel

_MOST_MARKS = 2048


@dataclass(frozen=True)
class Clock:
    marks: np.ndarray  # ascending times, with the same number of entries between any two

    @classmethod
    def of(cls, sample: np.ndarray) -> "Clock":
        """From the times of some entries. It has no marks if these tell no entries apart."""
        times = np.sort(sample)
        if not len(times) or times[0] == times[-1]:
            return cls(times[:0])
        return cls(times[np.linspace(0, len(times) - 1, min(len(times), _MOST_MARKS)).astype(int)])

    def __bool__(self) -> bool:
        return len(self.marks) > 0

    def ticks(self, times: np.ndarray) -> np.ndarray:
        """For each time, the number of marks that are later: an index into `ages`."""
        return _later(self.marks, times)

    @property
    def ages(self) -> np.ndarray:
        """Of each tick, from 0 to 1."""
        return np.linspace(0, 1, len(self.marks) + 1, dtype=np.float32)

    def decay(self, half_life: float) -> np.ndarray:
        """For each tick, a weight that halves with every such share of the log."""
        return np.exp2(-self.ages / np.float32(half_life))

    def cut(self, share: float) -> tuple[float, float]:
        """The time from which on about that share of the entries lies, and their true share."""
        times, firsts = np.unique(self.marks, return_index=True)
        shares = 1 - firsts / len(self.marks)
        best = np.argmin(np.abs(np.log(shares / share)))
        return float(times[best]), float(shares[best])

    def before(self, time: float) -> "Clock":
        return Clock.of(self.marks[self.marks < time])


@kernel
def _later(marks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A binary search without branches, several times as fast as `np.searchsorted`."""
    ticks = np.zeros(len(times), np.int16)
    for entry in range(len(times) if len(marks) else 0):
        at, size = 0, len(marks)
        while size > 1:
            half = size >> 1
            at += half * (marks[at + half] <= times[entry])
            size -= half
        ticks[entry] = len(marks) - at - (marks[at] <= times[entry])
    return ticks
