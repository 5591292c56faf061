"""Trust-augmented SVD++ as a signal: the factors of the ranking objective.

factors         q·z
tilt            q·(s∘z), where s is each factor's strength. A positive weight favours the
                    strong factors, as a higher penalty would, without training again.
trust_factors   q·m, where m is the w term of z; it is all that a newcomer has
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.signals.signal import Scores, Signal, Term, Weights
from trustrec_spark.trustsvd.attribution import Contributions, FactorScore, attribute
from trustrec_spark.trustsvd.gradients import user_vectors
from trustrec_spark.trustsvd.ranking import RankingFactors


@dataclass
class LatentFactors(Signal):
    factors: RankingFactors
    trustee_ids: pa.Array  # of the rows of w

    terms = (
        Term("factors", default=(1.0, 0.0), search=(1.0, 0.0), learned=(False, False)),
        Term("tilt", search=(0.0, 0.0), lowest=(-np.inf, 0.0), learned=(True, False)),
        Term("trust_factors", default=(0.0, 1.0), search=(0.0, 1.0)),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        return cls(factors, data.trustee_ids)

    @property
    def item_vectors(self) -> np.ndarray:  # type: ignore[override]
        return self.factors.q[:, : self.factors.rank]

    def scores(self, users: Block) -> dict[str, Scores]:
        rank, w = self.factors.rank, self.factors.w
        rows, _ = self.factors.user_rows(users, self.trustee_ids)
        z = user_vectors(rows, self.factors.item_side())[:, :rank]
        m = rows.trust._replace(values=rows.links).to_scipy(len(w)) @ w
        return {
            "factors": Scores(z),
            "tilt": Scores(z * self._strengths[:rank]),
            "trust_factors": Scores(m[:, :rank]),
        }

    def explain(
        self,
        users: Block,
        listed: np.ndarray,
        weights: Weights,
        item_scale: np.ndarray,
        into: Contributions,
    ) -> None:
        on_z = weights["factors"][:, None] + weights["tilt"][:, None] * self._strengths
        score = FactorScore(self.factors.q, item_scale, on_z, weights["trust_factors"])
        attribute(self.factors, self.trustee_ids, score, users, listed, into)

    @property
    def _strengths(self) -> np.ndarray:
        """Of each factor, relative to the strongest; zero if the user has fixed the penalty."""
        eigenvalues = self.factors.eigenvalues * (self.factors.penalty is None)
        return np.sqrt(eigenvalues / max(eigenvalues.max(), 1e-30)).astype(np.float32)
