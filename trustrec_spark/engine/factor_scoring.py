"""Scores from trained factors. Users are solved where they are needed, as in training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustrec_spark.engine.block import Block
from trustrec_spark.engine.scoring import Queries, Scorer
from trustrec_spark.engine.shelves import for_scores
from trustrec_spark.kernels import blend as blending
from trustrec_spark.kernels.factors import Factors, links_of
from trustrec_spark.kernels.ranking import RankingFactors
from trustrec_spark.kernels.rating import RatingFactors
from trustrec_spark.kernels.reasons import Lens, Reasons, reasons_for
from trustrec_spark.kernels.scores import Bonus, paired_scores
from trustrec_spark.kernels.sparse import Rows, empty_rows
from trustrec_spark.kernels.totals import user_vectors
from trustrec_spark.kernels.users import Users


def users_of(block: Block, factors: Factors, trustee_ids: pa.Array) -> tuple[Users, np.ndarray]:
    """The block as an objective reads it, and the positions of the edges that have a row of w."""
    trust, edges = block.trust_among(trustee_ids)
    return factors.users(block.history, trust), edges


@dataclass
class RatingScorer(Scorer):
    factors: RatingFactors
    trustee_ids: pa.Array
    uses_trust = True

    @cached_property
    def _items(self) -> np.ndarray:
        return self.factors.in_rating_units()

    def item_vectors(self) -> np.ndarray:
        return self._items[:-1]

    def queries(self, block: Block) -> Queries:
        users, _ = users_of(block, self.factors, self.trustee_ids)
        return Queries(self.factors.with_mean(user_vectors(users, self.factors.terms())))

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return paired_scores(self.queries(block).vectors, users, self._items, items)

    def reasons(self, block: Block, listed: np.ndarray, most: int) -> Reasons:
        users, edges = users_of(block, self.factors, self.trustee_ids)
        ones = np.ones((len(block), self._items.shape[1]), np.float32)
        no_bonus = Bonus(block.trust, empty_rows(len(block.trustee_ids)))
        likes = block.shelves or no_bonus.shelves
        lens = Lens(self._items, ones, np.zeros(len(block), np.float32), no_bonus, edges, likes)
        return reasons_for(users, self.factors.terms(), lens, listed, most)


@dataclass
class RankingScorer(Scorer):
    factors: RankingFactors
    trustee_ids: pa.Array
    votes: np.ndarray
    liking: np.ndarray
    bounds: tuple[float, float]  # a preference of 0 and of 1, as predictions
    uses_trust = True

    def __post_init__(self) -> None:
        self._shelves: tuple[Rows | None, Rows] = None, empty_rows(0)

    @cached_property
    def _items(self) -> np.ndarray:
        return blending.item_vectors(
            self.factors.q[:, : self.factors.rank], self.votes, self.liking
        )

    @cached_property
    def _liked_q(self) -> np.ndarray:
        return self.factors.q * self.liking[:, None]

    @property
    def _blend(self) -> np.ndarray:
        return self.factors.blend if self.factors.blend.size else blending.DEFAULT_BLEND

    def item_vectors(self) -> np.ndarray:
        return self._items

    def queries(self, block: Block) -> Queries:
        return self._queries(block, *self._solved(block), self._blend)

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        preference = paired_scores(self.queries(block).vectors, users, self._items, items) * (
            items >= 0
        )
        return self.bounds[0] + preference * (self.bounds[1] - self.bounds[0])

    def reasons(self, block: Block, listed: np.ndarray, most: int) -> Reasons:
        users, edges = users_of(block, self.factors, self.trustee_ids)
        segments = segments_of(block)
        lens = Lens(
            self._liked_q,
            blending.factor_weights(self._blend, self.factors.eigenvalues)[segments],
            self._blend[segments, blending.W_TERM].astype(np.float32),
            self._friends(for_scores(block), self._blend[segments, blending.FRIENDS]),
            edges,
            block.shelves or empty_rows(len(block.trustee_ids)),
        )
        return reasons_for(users, self.factors.terms(), lens, listed, most)

    def features(self, block: Block) -> tuple[Queries, list[Queries]]:
        """The score under the default blend, and each term of the blend alone."""
        solved = self._solved(block)
        terms = [self._queries(block, *solved, np.stack([unit, unit])) for unit in np.eye(5)]
        for term in terms:
            term.vectors[:, self.factors.rank + 1] = 0  # dislike has no weight to fit
        return self._queries(block, *solved, blending.SEARCH_BLEND), terms

    def _solved(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        users, _ = users_of(block, self.factors, self.trustee_ids)
        w_term = (
            users.trust._replace(values=users.links).matrix(len(self.factors.w)) @ self.factors.w
        )
        rank = self.factors.rank
        return user_vectors(users, self.factors.terms())[:, :rank], w_term[:, :rank]

    def _queries(
        self, block: Block, z: np.ndarray, w_term: np.ndarray, blend: np.ndarray
    ) -> Queries:
        segments = segments_of(block)
        eigenvalues = self.factors.eigenvalues[: self.factors.rank]
        weights = blend[segments, blending.FRIENDS]
        friends = self._friends(block, weights)
        bonus = friends._replace(links=friends.links.where(friends.links.values > 0))
        return Queries(blending.user_vectors(z, w_term, blend, segments, eigenvalues), bonus)

    def _friends(self, block: Block, weights: np.ndarray) -> Bonus:
        """A trusted user who likes everything says less about each item."""
        shelves = block.shelves or empty_rows(len(block.trustee_ids))
        known, damped = self._shelves  # read once: other threads may be scoring other blocks
        if known is not shelves:  # all strips of a block have the same
            damping = np.repeat(
                np.maximum(shelves.lengths, 1).astype("f4") ** -0.25, shelves.lengths
            )
            damped = shelves._replace(values=damping * self.liking[shelves.columns])
            self._shelves = shelves, damped
        trust = block.trust._replace(
            values=block.trust.values / np.float32(self.factors.mean_trust)
        )
        links = links_of(trust) * np.repeat(weights.astype(np.float32), trust.lengths)
        return Bonus(trust._replace(values=links), damped)


def segments_of(block: Block) -> np.ndarray:
    return np.where(block.history.lengths > 0, blending.WITH_HISTORY, blending.NEWCOMER)
