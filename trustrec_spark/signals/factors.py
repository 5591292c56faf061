"""Trust-augmented SVD++ as a signal: q·z, with the factors of the ranking objective."""

from dataclasses import dataclass
from typing import Self

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.signals.scores import Scores, TasteScores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors


@dataclass
class LatentFactors(Signal):
    name = "factors"
    terms = (Term("factors", (2.0, 0.0), "similar", nominees=30, gain=15),)

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        return cls()

    def scores(self, term: str, users: Users) -> Scores:
        return TasteScores(users, users.factors.items, users.factors.q)
