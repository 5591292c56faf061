"""What a signal is: one source of candidates, and of scores for them."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.signals.scores import Scores
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors


class Term(NamedTuple):
    """A score that gets weights of its own in the ranker."""

    name: str
    # The weight where there is nothing to learn from: for users with a history, and for newcomers.
    default: tuple[float, float]
    reason: str | None = None  # given where it decides. A term that is the same for all has none.
    nominees: int = 0  # how many of its best items become candidates
    gain: float | None = None  # the ranker sees log(1 + gain·score); None leaves the score as it is
    optional: bool = False  # whether it is switched off where it clearly predicts nothing
    learned: bool = True

    def feature(self, scores: np.ndarray) -> np.ndarray:
        if self.gain is None:
            return scores
        return np.copysign(np.log(np.abs(scores) * np.float32(self.gain) + np.float32(1)), scores)


class Signal(ABC):
    """A dataclass whose fields are arrays, CSR matrices or plain numbers.

    They are pickled to the tasks, and stored with a saved model.
    """

    name: ClassVar[str]
    terms: ClassVar[tuple[Term, ...]]

    @classmethod
    @abstractmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self | None:
        """None where the data lacks what the signal needs."""

    @abstractmethod
    def scores(self, term: str, users: Users) -> Scores | None:
        """None stands for zeros. A user's scores must not depend on the other users."""
