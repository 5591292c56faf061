"""Item neighbours, read from the user's recent items.

together   items that the same users have
next       items that follow soon after, in users' histories
"""

from dataclasses import dataclass
from typing import Self

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.signals.item_graphs import item_graphs
from trustrec_spark.signals.scores import LinkedScores, Scores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors


@dataclass
class Neighbours(Signal):
    together: CSR  # items × items
    following: CSR  # empty without times

    name = "neighbours"
    terms = (
        Term("together", (0.5, 0.0), "similar", nominees=30, gain=20, optional=True),
        Term("next", (0.2, 0.0), "similar", nominees=20, gain=20, optional=True),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        return cls(*item_graphs(data))

    def scores(self, term: str, users: Users) -> Scores | None:
        items = len(self.together.lengths)
        if term == "together":
            return LinkedScores(users.recent, self.together, items)
        return LinkedScores(users.latest, self.following, items) if users.clock else None
