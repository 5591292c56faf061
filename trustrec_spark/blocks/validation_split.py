"""The part of the training rows that is hidden while the ranker is fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.clock import Clock
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.sampling import draws

FEWEST_USERS = 50  # with fewer, there is no validation

# The latest period should have enough users to learn from, but not so many entries that it is
# unlike tomorrow. Its share is the lesser of these two numbers over the data's, within the bounds.
_LATEST_USERS, _LATEST_ENTRIES, _LATEST_SHARES = 800, 40_000, (0.02, 0.12)
_LARGEST_PERIOD = 0.35  # where equal times allow only a larger share, the slice is random

_HIDDEN_ITEMS = 0.15  # the share that a user hides in a random slice
_MOST_NEWCOMERS, _NEWCOMER_SHARE = 600, 0.1  # users who hide all: at most so many, and this share
_MOST_OTHERS = 8000  # users who hide a few


class ValidationSplit(ABC):
    @property
    @abstractmethod
    def hidden_share(self) -> float:
        """Of the entries."""

    @abstractmethod
    def visible(self, block: Block) -> Block:
        """The block without the hidden rows."""

    @abstractmethod
    def hidden(self, block: Block) -> CSR:
        """The entries that have a hidden row that shows interest."""

    def visible_clock(self, clock: Clock) -> Clock:
        return clock

    def visible_data(self, data: PackedRatings) -> PackedRatings:
        """Its counts are those of the visible rows, or they would give the hidden ones away."""
        clock = self.visible_clock(data.statistics.clock)
        seen = replace(data.viewed(self.visible), statistics=replace(data.statistics, clock=clock))
        return seen.recounted()


@dataclass(frozen=True)
class LatestPeriod(ValidationSplit):
    cut: float  # in epoch seconds
    share: float

    @property
    def hidden_share(self) -> float:
        return self.share

    def visible(self, block: Block) -> Block:
        return replace(block, history=block.history.before(self.cut))

    def hidden(self, block: Block) -> CSR:
        history = block.history
        if history.times is None:  # a block without rows
            return history.matrix
        return history.where(history.times >= self.cut).positive()

    def visible_clock(self, clock: Clock) -> Clock:
        return clock.before(self.cut)


@dataclass(frozen=True)
class RandomSlice(ValidationSplit):
    """Some users hide a few of their items. Others hide all, to stand in for newcomers."""

    newcomers: float  # shares of the users
    others: float
    seed: int

    @property
    def hidden_share(self) -> float:
        return self.newcomers + self.others * _HIDDEN_ITEMS

    def visible(self, block: Block) -> Block:
        return replace(block, history=block.history.thinned(block.keys, self._shares(block)))

    def hidden(self, block: Block) -> CSR:
        return block.history.thinned(block.keys, self._shares(block), hidden=True).positive()

    def _shares(self, block: Block) -> np.ndarray:
        drawn = draws(block.keys, 2 * self.seed)
        return np.select(
            [drawn < self.newcomers, drawn < self.newcomers + self.others], [1, _HIDDEN_ITEMS], 0.0
        )


def validation_split(statistics: Statistics, by_time: bool, seed: int) -> ValidationSplit:
    """The latest period, if that is wanted and the times allow it."""
    if by_time and statistics.clock:
        wanted = min(_LATEST_USERS / statistics.users, _LATEST_ENTRIES / statistics.ratings)
        wanted = float(np.clip(wanted, *_LATEST_SHARES))
        period = LatestPeriod(*statistics.clock.cut(wanted))
        if wanted / 4 <= period.share <= _LARGEST_PERIOD:
            return period
    newcomers = min(_NEWCOMER_SHARE, _MOST_NEWCOMERS / statistics.users)
    return RandomSlice(newcomers, min(1 - _NEWCOMER_SHARE, _MOST_OTHERS / statistics.users), seed)
