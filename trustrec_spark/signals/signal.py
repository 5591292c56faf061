"""What a signal is: one source of scores for (user, item) pairs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.csr import position_in
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.scores import SparseScores
from trustrec_spark.trustsvd.attribution import Contributions
from trustrec_spark.trustsvd.ranking import RankingFactors

Weights = Mapping[str, np.ndarray]  # by term, a float32 weight for each user of a block


class Term(NamedTuple):
    """A score that gets a weight of its own in the blend.

    Each pair of numbers is for users with a history, and then for newcomers.
    """

    name: str
    default: tuple[float, float] = (0.0, 0.0)  # where there is too little data to learn from
    search: tuple[float, float] = (0.02, 0.02)  # finds the candidates that weights are learned on
    lowest: tuple[float, float] = (0.0, 0.0)  # never below zero for sparse scores
    learned: tuple[bool, bool] = (True, True)


class Scores(NamedTuple):
    """One term's scores for some users and every item, as a sum of up to three products.

    Nothing of size users × items is ever stored, and top-N stays exact.
    """

    vectors: np.ndarray | None = None  # users × d, to be multiplied with the signal's item vectors
    # `via_items.links` must have the entries of the block's `history.matrix`, and
    # `via_trustees.links` those of its `trust`. Only the values may differ.
    via_items: SparseScores | None = None
    via_trustees: SparseScores | None = None


class Signal(ABC):
    """It is fitted on the driver and pickled to the tasks, so it holds arrays and no DataFrame."""

    terms: ClassVar[tuple[Term, ...]]
    item_vectors: np.ndarray | None = None  # items × d
    uses_times: ClassVar[bool] = False  # whether blocks must keep `history.times`

    @classmethod
    @abstractmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        """Called again whenever the model gets its rows anew: in `foldIn` and `load`."""

    @abstractmethod
    def scores(self, users: Block) -> dict[str, Scores]:
        """By the name of the term. A user's scores must not depend on the block's other users."""

    def explain(
        self,
        users: Block,
        listed: np.ndarray,
        weights: Weights,
        item_scale: np.ndarray,
        into: Contributions,
    ) -> None:
        """Add what each of a user's items and trusted users gave to the items in `listed`.

        That is known for sparse scores. Dense ones count as the item's own, unless overridden.
        """
        for name, scores in self.scores(users).items():
            for sparse, parts in (
                (scores.via_items, into.items),
                (scores.via_trustees, into.trustees),
            ):
                if sparse:
                    _add_contributions(sparse, weights[name], item_scale, listed, parts)


@kernel
def _add_contributions(
    sparse: SparseScores,
    weights: np.ndarray,
    scale: np.ndarray,
    listed: np.ndarray,
    parts: np.ndarray,
) -> None:
    links, targets = sparse
    for user in range(len(listed)):
        for link in range(links.starts[user], links.starts[user + 1]):
            for place, item in enumerate(listed[user]):
                at = position_in(targets, links.columns[link], item)
                if at >= 0:
                    weight = weights[user] * scale[item]
                    parts[link, place] += weight * links.values[link] * targets.values[at]
