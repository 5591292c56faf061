"""What a model tells the engine in order to get predictions and lists. Scorers run in the tasks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trustrec_spark.engine.block import Block
from trustrec_spark.kernels.lanes import pad_columns
from trustrec_spark.kernels.reasons import Reasons, no_reasons
from trustrec_spark.kernels.scores import Bonus


class Queries(NamedTuple):
    """A user's score for an item is vectors[user] · item_vectors[item] + bonus."""

    vectors: np.ndarray  # float32, padded to whole lanes
    bonus: Bonus | None = None


class Scorer(ABC):
    """It is pickled, so it holds arrays and no DataFrame."""

    uses_trust = False
    strip = 16_384  # users scored at once

    @abstractmethod
    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A rating for each pair. `users` are rows of the block; an unknown item is -1."""

    @abstractmethod
    def item_vectors(self) -> np.ndarray:
        """float32, padded to whole lanes."""

    @abstractmethod
    def queries(self, block: Block) -> Queries:
        """For all users of the block; each has a history or, with `uses_trust`, trusts someone."""

    def ceilings(self) -> np.ndarray | None:
        """For each item, a bound on its scores that is tighter than its norm, if there is one."""
        return None

    def reasons(self, block: Block, listed: np.ndarray, most: int) -> Reasons:
        """Scores that are no sum over the user's items and edges have none."""
        return no_reasons(listed.size, most)


@dataclass
class SameForAll(Scorer):
    """One order and one prediction per item, whoever asks. Also every model's fallback."""

    scores: np.ndarray
    predictions: np.ndarray  # with a last entry for unknown items

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.predictions[items]

    def item_vectors(self) -> np.ndarray:
        return pad_columns(self.scores[:, None])

    def ceilings(self) -> np.ndarray:
        return self.scores  # by their norms, the most negative scores would be looked at first

    def queries(self, block: Block) -> Queries:
        return Queries(pad_columns(np.ones((len(block), 1))))
