"""What the training data looks like: all that the defaults adapt to."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.data.clock import Clock
from trustrec_spark.data.scale import COUNTS, LIKES, Scale, liking_at


@dataclass(frozen=True)
class Statistics:
    scale: Scale
    votes: np.ndarray  # per item of the catalogue; 0 where no one has it
    positives: np.ndarray  # those of the votes that show interest; see `Scale.threshold`
    item_means: np.ndarray
    item_scatter: np.ndarray  # Σ (rating − the item's mean)²
    users: int  # with ratings
    user_degree: float  # size-biased mean: the history length of the user behind a random rating
    edges: int
    mean_trust: float
    repeats: int  # rows that were merged into another row of the same pair
    clock: Clock

    @property
    def ratings(self) -> int:
        return int(self.votes.sum())

    @property
    def item_degree(self) -> float:
        """Size-biased mean: the number of ratings of the item behind a random rating."""
        return float(self.votes @ self.votes / self.ratings)

    def item_liking(self) -> np.ndarray:
        """From 0 for an item that its users dislike, to 1.

        Each item gets one more, average vote, so that a single user has no veto.
        """
        liking = np.ones(len(self.votes), np.float32)
        if self.scale.kind == LIKES and self.positives.any():
            usual = self.positives.sum() / self.ratings
            liking = liking_at((self.positives / usual + 1) / (self.votes + 1))
        elif self.scale.kind != COUNTS:
            means = (self.votes * self.item_means + self.scale.mean) / (self.votes + 1)
            liking = self.scale.liking(means)
        return liking * ((self.positives > 0) | (self.votes == 0))
