"""What a user's trusted users like.

friends         the items that they have
trust_factors   q·m, where m is the w term of z; a newcomer's z is nothing else
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.signals.scores import LinkedScores, Scores, TasteScores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.factors import links_of
from trustrec_spark.trustsvd.ranking import RankingFactors

_GENEROSITY_POWER = -0.5  # a trusted user who likes everything says less about each item


@dataclass
class Trust(Signal):
    items: int

    name = "trust"
    terms = (
        Term("friends", (0.3, 0.7), "friends", nominees=30, gain=20),
        Term("trust_factors", (1.0, 2.0), "friends", nominees=15, gain=15, optional=True),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        return cls(len(data.catalog))  # even without edges, since `foldIn` may bring some

    def scores(self, term: str, users: Users) -> Scores | None:
        block, factors = users.block, users.factors
        if not len(block.trust.columns):
            return None
        if term == "trust_factors":
            return TasteScores(users, factors.items, factors.q, only_trust=True)
        links = friend_links(block, factors.mean_trust, _GENEROSITY_POWER)
        return LinkedScores(links, block.trustee_items, self.items, via_trust=True)


def friend_links(block: Block, mean_trust: float, power: float) -> CSR:
    """What each edge adds to every item that its trusted user likes."""
    trust = block.trust
    shares = links_of(trust._replace(values=trust.values / np.float32(mean_trust)))
    sizes = np.maximum(block.trustee_items.lengths[trust.columns], 1).astype(np.float32)
    return trust._replace(values=shares * sizes**power)
