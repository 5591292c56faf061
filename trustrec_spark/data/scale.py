"""What the values of the rating column mean: the kind of feedback, and its scale."""

from dataclasses import dataclass

import numpy as np

RATINGS, COUNTS, LIKES = KINDS = ("ratings", "counts", "likes")

# Liking rises from 0 to 1 over this part of the way from the bottom of the scale to the mean.
_DISLIKED_UP_TO, _LIKED_FROM = 0.3, 0.65


@dataclass(frozen=True)
class Scale:
    kind: str
    low: float
    high: float
    mean: float
    deviation: float
    # The range without rare extremes, such as one half star or one huge play count. Those count
    # as the nearest end of it, so that they do not change what the other values mean.
    floor: float
    cap: float

    @property
    def threshold(self) -> float:
        return threshold_of(self.kind, self.floor, self.high)

    def liking(self, ratings: np.ndarray) -> np.ndarray:
        """1 for all but clear dislikes, which fall to 0 towards the bottom of the scale."""
        if self.kind != RATINGS or self.mean <= self.floor:
            return (ratings > self.threshold).astype(np.float32)
        return liking_at((ratings - self.floor) / (self.mean - self.floor))


def threshold_of(kind: str, floor: float, high: float) -> float:
    """Only a value above this shows interest: a dislike, or a count of zero, does not.

    On a scale without negative values every rating does, and so does every score from 0 to 1.
    """
    has_neutral = {RATINGS: floor < 0 < high, COUNTS: high > 1, LIKES: True}[kind]
    return 0.0 if has_neutral else -np.inf


def liking_at(position: np.ndarray) -> np.ndarray:
    """`position` is 0 at the bottom of the scale and 1 at the mean."""
    rising = (position - _DISLIKED_UP_TO) / (_LIKED_FROM - _DISLIKED_UP_TO)
    return np.clip(rising, 0, 1).astype(np.float32)
