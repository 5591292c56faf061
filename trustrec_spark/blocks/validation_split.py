"""The part of the training rows that is hidden while the blend is fitted.

Some users hide a few of their items. Others hide all, to stand in for newcomers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.sampling import draws

FEWEST_USERS = 50  # with fewer, there is no validation
_HIDDEN_ITEMS = 0.15  # the share that a user hides
_MOST_NEWCOMERS, _NEWCOMER_SHARE = 600, 0.1  # users who hide all: at most so many, and this share
_MOST_OTHERS = 8000  # users who hide a few


class ValidationSplit(NamedTuple):
    newcomers: float  # shares of the users
    others: float
    seed: int

    @classmethod
    def of(cls, users: int, seed: int) -> "ValidationSplit":
        newcomers = min(_NEWCOMER_SHARE, _MOST_NEWCOMERS / users)
        return cls(newcomers, min(1 - _NEWCOMER_SHARE, _MOST_OTHERS / users), seed)

    @property
    def visible_share(self) -> float:
        """Of the rows."""
        return 1 - self.newcomers - self.others * _HIDDEN_ITEMS

    def hidden_shares(self, block: Block) -> np.ndarray:
        """For each user, the share of the items that are hidden."""
        drawn = draws(block.keys, 2 * self.seed)
        return np.select(
            [drawn < self.newcomers, drawn < self.newcomers + self.others], [1, _HIDDEN_ITEMS], 0.0
        )

    def visible(self, block: Block) -> Block:
        return replace(block, history=block.history.thinned(block.keys, self.hidden_shares(block)))
