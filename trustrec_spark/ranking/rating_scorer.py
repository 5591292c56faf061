"""Predicted ratings as scores. Users are solved where they are needed, as in training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.scores import Queries, paired_scores
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.trustsvd.attribution import Contributions, FactorScore, attribute
from trustrec_spark.trustsvd.gradients import user_vectors
from trustrec_spark.trustsvd.rating import RatingFactors


@dataclass
class RatingScorer(Scorer):
    factors: RatingFactors
    trustee_ids: pa.Array
    uses_trust = True
    common_reason = "well_rated"

    @property
    def baseline(self) -> float:
        return self.factors.scale.mean

    @cached_property
    def _items(self) -> np.ndarray:
        return self.factors.in_rating_units()

    def item_vectors(self) -> np.ndarray:
        return self._items[:-1]

    def queries(self, block: Block) -> Queries:
        users, _ = self.factors.user_rows(block, self.trustee_ids)
        return Queries(self.factors.with_mean(user_vectors(users, self.factors.item_side())))

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return paired_scores(self.queries(block).vectors, users, self._items, items)

    def add_parts(self, block: Block, listed: np.ndarray, into: Contributions) -> None:
        unscaled = np.ones(listed.shape, np.float32)
        on_z = np.ones((len(block), self.factors.width), np.float32)
        score = FactorScore(self._items, unscaled, on_z, np.zeros(len(block), np.float32))
        attribute(self.factors, self.trustee_ids, score, block, listed, into)
