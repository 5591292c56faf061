"""Item neighbours, read from the user's recent items.

together   items that the same users have
backlinks  items whose own `together` neighbours are the user's
next       items that follow soon after, in users' histories
"""

from dataclasses import dataclass
from typing import Self

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.signals.item_graphs import item_graphs
from trustrec_spark.signals.scores import BacklinkScores, LinkedScores, Scores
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
        Term("backlinks", (0.3, 0.0), "similar", gain=40, optional=True),
        Term("next", (0.2, 0.0), "similar", nominees=20, gain=20, optional=True),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        together, following = item_graphs(data)
        squares = together.normalised().values ** 2  # a row's shares, mostly on its nearest few
        return cls(together._replace(values=squares), following)

    def scores(self, term: str, users: Users) -> Scores | None:
        items = len(self.together.lengths)
        if term == "together":
            return LinkedScores(users.recent, self.together, items)
        if term == "backlinks":
            return BacklinkScores(users.recent, self.together)
        return LinkedScores(users.latest, self.following, items) if users.clock else None
