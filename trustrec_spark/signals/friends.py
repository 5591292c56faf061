"""The items that a user's trusted users like."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.scores import SparseScores
from trustrec_spark.signals.signal import Scores, Signal, Term
from trustrec_spark.trustsvd.factors import links_of
from trustrec_spark.trustsvd.ranking import RankingFactors

_GENEROSITY_POWER = -0.25  # a trusted user who likes everything says less about each item


@dataclass
class Friends(Signal):
    mean_trust: float

    terms = (Term("friends", default=(0.0, 0.3), search=(0.02, 0.3)),)

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        return cls(factors.mean_trust)

    def scores(self, users: Block) -> dict[str, Scores]:
        trust, liked = users.trust, users.trustee_items
        shares = links_of(trust._replace(values=trust.values / np.float32(self.mean_trust)))
        sizes = np.maximum(liked.lengths[trust.columns], 1).astype(np.float32)
        links = trust._replace(values=shares * sizes**_GENEROSITY_POWER)
        return {"friends": Scores(via_trustees=SparseScores(links, liked))}
