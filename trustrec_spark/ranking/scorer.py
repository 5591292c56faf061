"""What a model supplies in order to get predictions and lists. These run in the tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.item_index import ItemIndex, Rules, index_of
from trustrec_spark.numerics.scores import Queries
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.trustsvd.attribution import Contributions

Search = Callable[[Block, int, CSR], Lists]  # users, the length of their lists, excluded pairs


class Lister(ABC):
    """Makes lists. It is pickled, so it holds arrays and no DataFrame."""

    uses_trust = False
    batch_size = 16_384  # users at once

    @abstractmethod
    def search(self, rules: Rules) -> Search:
        """For any number of batches. Either all users of a batch have a history, or none has."""


class Scorer(Lister):
    """Scores are inner products, plus any sparse ones, so its lists are the exact top-N."""

    common_reason = "popular"  # where an item's own constants give most of its score

    @property
    def baseline(self) -> float:
        """The part of every score that is the same for all items, and so decides nothing."""
        return 0.0

    @abstractmethod
    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A rating for each pair. `users` are rows of the block; an unknown item is -1."""

    @abstractmethod
    def item_vectors(self) -> np.ndarray:
        """float32, padded to whole lanes."""

    @abstractmethod
    def queries(self, block: Block) -> Queries:
        """For all users of the block."""

    def ceilings(self) -> np.ndarray | None:
        """For each item, a bound on its scores that is tighter than its norm, if there is one."""
        return None

    def add_parts(self, block: Block, listed: np.ndarray, into: Contributions) -> None:
        """Add what users' items and edges gave to the scores of `listed`, if that can be told."""

    def search(self, rules: Rules) -> Search:
        index: ItemIndex | None = None

        def lists(block: Block, n: int, excluded: CSR) -> Lists:
            nonlocal index
            queries = self.queries(block)
            index = index or index_of(self.item_vectors(), queries.vectors, rules, self.ceilings())
            return top_n(queries, index, n, excluded)

        return lists


@dataclass
class SameForAll(Scorer):
    """One order and one prediction per item, whoever asks. Also every model's fallback."""

    scores: np.ndarray
    predictions: np.ndarray  # with a last entry for unknown items
    common_reason: str = "popular"

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.predictions[items]

    def item_vectors(self) -> np.ndarray:
        return pad_columns(self.scores[:, None])

    def ceilings(self) -> np.ndarray:
        return self.scores  # by their norms, the most negative scores would be looked at first

    def queries(self, block: Block) -> Queries:
        return Queries(pad_columns(np.ones((len(block), 1))))
