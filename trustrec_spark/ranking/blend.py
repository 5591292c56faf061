"""A list's score: the weighted sum of the signals' terms, lowered for items that users dislike.

    score = liking · Σ weight·term − ½·(1 − liking)

Users with a history and newcomers have weights of their own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.scores import Queries, SparseScores, paired_scores, summed
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.signals import SIGNALS
from trustrec_spark.signals.signal import Scores, Signal, Term
from trustrec_spark.trustsvd.attribution import Contributions
from trustrec_spark.trustsvd.ranking import RankingFactors

WITH_HISTORY, NEWCOMER = range(2)
BlendWeights = dict[str, tuple[float, float]]  # by term, for each segment
_DISLIKE = 0.5  # what an item that everyone dislikes loses; the best scores are about 1


@dataclass
class Blend(Scorer):
    signals: list[Signal]
    weights: BlendWeights  # a term that is not here has its default
    liking: np.ndarray
    bounds: tuple[float, float]  # what scores of 0 and 1 become as predictions
    uses_trust = True

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors, weights: BlendWeights) -> Self:
        """Fits the signals. `learned_weights` finds the weights."""
        signals = [kind.fit(data, factors) for kind in SIGNALS]
        return cls(signals, weights, data.statistics.item_liking(), data.bounds)

    @property
    def terms(self) -> list[Term]:
        return [term for signal in self.signals for term in signal.terms]

    def item_vectors(self) -> np.ndarray:
        return self._item_vectors

    def queries(self, block: Block) -> Queries:
        return self.combined([signal.scores(block) for signal in self.signals], block)

    def combined(self, scores: Sequence[Mapping[str, Scores]], block: Block) -> Queries:
        """The weighted sum of what each signal has returned for the block."""
        weights, sparse, start = self._weights_of(block), [], 0
        vectors = np.zeros((len(block), self._item_vectors.shape[1]), np.float32)
        for signal, by_term in zip(self.signals, scores, strict=True):
            end = start + (0 if signal.item_vectors is None else signal.item_vectors.shape[1])
            for name, term in by_term.items():
                if not weights[name].any():
                    continue
                if term.vectors is not None:
                    vectors[:, start:end] += weights[name][:, None] * term.vectors
                for links, targets in filter(None, (term.via_items, term.via_trustees)):
                    values = (links.values * np.repeat(weights[name], links.lengths)).astype("f4")
                    sparse.append(
                        SparseScores(links._replace(values=values).where(values > 0), targets)
                    )
            start = end
        vectors[:, start] = 1  # multiplies the item vectors' −½·(1 − liking)
        return Queries(vectors, summed(sparse), self.liking)

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = paired_scores(self.queries(block).vectors, users, self._item_vectors, items)
        return self.bounds[0] + scores * (items >= 0) * (self.bounds[1] - self.bounds[0])

    def explain(self, block: Block, listed: np.ndarray, into: Contributions) -> None:
        weights = self._weights_of(block)
        for signal in self.signals:
            signal.explain(block, listed, weights, self.liking, into)

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        dense = [each.item_vectors for each in self.signals if each.item_vectors is not None]
        liked = np.column_stack([part.astype(np.float32) for part in dense]) * self.liking[:, None]
        return pad_columns(np.column_stack([liked, -_DISLIKE * (1 - self.liking)]))

    def _weights_of(self, block: Block) -> dict[str, np.ndarray]:
        segments = segments_of(block)
        return {
            term.name: np.array(self.weights.get(term.name, term.default), np.float32)[segments]
            for term in self.terms
        }


def segments_of(block: Block) -> np.ndarray:
    return np.where(block.history.lengths > 0, WITH_HISTORY, NEWCOMER)
