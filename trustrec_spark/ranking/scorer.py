"""What a model supplies in order to get predictions and lists. Scorers run in the tasks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.scores import Queries
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.trustsvd.attribution import Contributions


class Scorer(ABC):
    """It is pickled, so it holds arrays and no DataFrame."""

    uses_trust = False
    batch_size = 16_384  # users scored at once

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

    def explain(self, block: Block, listed: np.ndarray, into: Contributions) -> None:  # noqa: B027
        """Add what users' items and edges gave to the scores of `listed`, if that can be told."""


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
