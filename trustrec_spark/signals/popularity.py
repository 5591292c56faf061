"""How many users have the item, relative to the most popular one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.signals.signal import Scores, Signal, Term
from trustrec_spark.trustsvd.ranking import RankingFactors


@dataclass
class Popularity(Signal):
    item_vectors: np.ndarray

    # A negative weight makes up for factors that lean too far towards popular items.
    terms = (Term("popularity", default=(0.0, 0.15), search=(0.02, 0.15), lowest=(-np.inf, 0.02)),)

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        positives = data.statistics.positives
        return cls((positives / max(positives.max(), 1))[:, None])

    def scores(self, users: Block) -> dict[str, Scores]:
        return {"popularity": Scores(vectors=np.ones((len(users), 1), np.float32))}
