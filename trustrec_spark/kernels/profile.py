"""What the training data looks like: all that the defaults adapt to."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scale:
    """The range of the ratings, and what a value on it says about liking."""

    low: float
    high: float
    mean: float
    deviation: float

    @property
    def is_binary(self) -> bool:
        """Yes and no, as 1 and 0 or 1 and -1."""
        two_valued = (self.mean - self.low) * (self.high - self.mean)
        return self.low <= 0 < self.high and self.deviation**2 > 0.9999 * two_valued

    @property
    def is_counts(self) -> bool:
        """Bunched at the bottom with a long tail, like plays: a low value is still interest."""
        bunched = self.mean - self.low < 0.2 * (self.high - self.low)
        return self.low >= 0 and bunched and not self.is_binary

    def liking(self, ratings: np.ndarray) -> np.ndarray:
        """1 for all but clear dislikes, which fall to 0 towards the bottom of the scale."""
        if self.is_counts or self.mean <= self.low:
            return np.ones(len(ratings), np.float32)
        position = (ratings - self.low) / (self.mean - self.low)
        return np.clip((position - 0.3) / 0.35, 0, 1).astype(np.float32)


@dataclass(frozen=True)
class Profile:
    scale: Scale
    votes: np.ndarray  # per item
    item_means: np.ndarray
    item_scatter: np.ndarray  # Σ (rating − the item's mean)²
    users: int  # with ratings
    user_reach: float  # the history length of the user behind a random rating
    edges: int
    mean_trust: float
    repeats: int  # rows that were merged into another row of the same pair

    @property
    def ratings(self) -> int:
        return int(self.votes.sum())

    @property
    def item_reach(self) -> float:
        """The number of ratings of the item behind a random rating."""
        return float(self.votes @ self.votes / self.ratings)

    def share_between_items(self) -> float:
        """The share of the ratings' variance that lies between items, by the method of moments.

        A likelihood would be ruled by items with one rating, which cannot tell bias from noise.
        """
        several = self.votes > 1
        votes = self.votes[several]
        noise = self.item_scatter[several] / (votes - 1) / votes
        between = ((self.item_means[several] - self.scale.mean) ** 2 - noise).sum()
        usual = 10  # as if so many more items showed a share of 0.2
        share = (between / (self.scale.deviation**2 or 1.0) + 0.2 * usual) / (len(votes) + usual)
        return float(np.clip(share, 0.02, 1))

    def item_liking(self) -> np.ndarray:
        """`liking` of each item's mean, plus one average vote so that one voice is no veto."""
        means = (self.votes * self.item_means + self.scale.mean) / (self.votes + 1)
        return self.scale.liking(means)
