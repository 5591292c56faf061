"""The factors' own score, from about 0 to 1, without the ranker:

    liking · (q·(z∘(factors + tilt·s)) + popularity + trust_factors·q·m + friends) − ½(1 − liking)

It gives predictions where there is no rating objective, the best users for an item, and the
exported factors. Models of format 1 have weights of their own for it, and make their lists by it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.scores import Queries, SparseScores, paired_scores
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.signals.scores import add_linked_parts
from trustrec_spark.signals.trust import friend_links
from trustrec_spark.trustsvd.attribution import Contributions, FactorScore, attribute
from trustrec_spark.trustsvd.gradients import user_vectors
from trustrec_spark.trustsvd.ranking import RankingFactors

# factors, tilt, popularity, trust_factors and friends: for users with a history, and for newcomers.
PLAIN_BLEND = np.array([[1, 0, 0, 0, 0], [0, 0, 0.15, 1, 0.3]], np.float32)
_GENEROSITY_POWER = -0.25
_DISLIKE = 0.5  # what an item that everyone dislikes loses


@dataclass
class Preference(Scorer):
    factors: RankingFactors
    trustee_ids: pa.Array
    blend: np.ndarray
    predicted: (
        tuple[np.ndarray, np.ndarray] | None
    )  # items without factors, and the q of their tags
    positives: np.ndarray
    liking: np.ndarray
    bounds: tuple[float, float]  # what scores of 0 and 1 become as predictions
    uses_trust = True

    def item_vectors(self) -> np.ndarray:
        return self._item_vectors

    def queries(self, block: Block) -> Queries:
        factors, (on_z, popularity, on_m, _) = self.factors, self._weights(block)
        z = user_vectors(factors.user_rows(block, self.trustee_ids)[0], factors.item_side())
        taste = z * on_z + factors.trust_vectors(block, self.trustee_ids) * on_m[:, None]
        vectors = np.column_stack([taste[:, : factors.rank], popularity, np.ones_like(on_m)])
        friends = self._friends(block)
        friends = friends._replace(links=friends.links.where(friends.links.values > 0))
        return Queries(pad_columns(vectors), friends, self.liking)

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = paired_scores(self.queries(block).vectors, users, self._item_vectors, items)
        return self.bounds[0] + scores * (items >= 0) * (self.bounds[1] - self.bounds[0])

    def add_parts(self, block: Block, listed: np.ndarray, into: Contributions) -> None:
        on_z, _, on_m, _ = self._weights(block)
        slopes = self.liking[listed]
        score = FactorScore(self.q, slopes, on_z, on_m)
        attribute(self.factors, self.trustee_ids, score, block, listed, into)
        add_linked_parts(self._friends(block), listed, slopes, into.trustees)

    @cached_property
    def q(self) -> np.ndarray:
        """With a row for every item."""
        q = np.zeros((len(self.liking), self.factors.width), np.float32)
        for items, vectors in filter(None, [self.predicted, (self.factors.items, self.factors.q)]):
            q[items] = vectors
        return q

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        popularity = (self.positives / max(self.positives.max(), 1)).astype(np.float32)
        liked = np.column_stack([self.q[:, : self.factors.rank], popularity]) * self.liking[:, None]
        return pad_columns(np.column_stack([liked, -_DISLIKE * (1 - self.liking)]))

    def _weights(self, block: Block) -> tuple[np.ndarray, ...]:
        """For each user: on each column of z, and on popularity, m and friends."""
        plain, tilt, *others = np.ascontiguousarray(self.blend[1 * (block.history.lengths == 0)].T)
        eigenvalues = self.factors.eigenvalues * (self.factors.penalty is None)
        strengths = np.sqrt(eigenvalues / max(eigenvalues.max(), 1e-30)).astype(np.float32)
        return plain[:, None] + tilt[:, None] * strengths, *others

    def _friends(self, block: Block) -> SparseScores:
        links = friend_links(block, self.factors.mean_trust, _GENEROSITY_POWER)
        values = links.values * np.repeat(self._weights(block)[-1], links.lengths)
        return SparseScores(links._replace(values=values), block.trustee_items)
