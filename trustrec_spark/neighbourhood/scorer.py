"""Scores from neighbourhoods.

Any user may be any other's neighbour, so every task gets the whole sparse matrix, at 8 bytes a
rating, and does the work of its own block's users against it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.scale import Scale
from trustrec_spark.errors import InputError
from trustrec_spark.neighbourhood.pearson import (
    Estimates,
    Side,
    estimate_grid,
    estimate_pairs,
    side_of,
)
from trustrec_spark.numerics.csr import CSR, from_scipy, stacked
from trustrec_spark.numerics.ids import places_of
from trustrec_spark.numerics.scores import Queries, SparseScores
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.ranking.scorer import Scorer

MOST_RATINGS = 25_000_000
_SCORES_AT_ONCE = 6_000_000


@dataclass
class NeighbourScorer(Scorer):
    user_ids: pa.Array  # ascending, so that ties between neighbours go to the lower id
    ratings: CSR
    items: int
    scale: Scale
    neighbours: int
    by_user: bool
    by_item: bool
    user_share: float  # WSRec's λ, where both sides are used

    def __post_init__(self) -> None:
        self.batch_size = max(1, _SCORES_AT_ONCE // self.items)

    @cached_property
    def _sides(self) -> tuple[Side, Side]:
        transposed = from_scipy(self.ratings.to_scipy(self.items).T)
        return side_of(self.ratings, transposed), side_of(transposed, self.ratings)

    def predict(self, block: Block, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        users = places_of(block.user_ids, self.user_ids)[users]
        of_users, of_items = self._sides
        user_means = np.append(of_users.means, self.scale.mean)[users]
        item_means = np.append(of_items.means, self.scale.mean)[items]
        return self._combined(
            np.where(users < 0, item_means, user_means),  # an unknown side borrows the other's
            np.where(items < 0, user_means, item_means),
            estimate_pairs(of_users, users, items, self.neighbours) if self.by_user else None,
            estimate_pairs(of_items, items, users, self.neighbours) if self.by_item else None,
        )

    def item_vectors(self) -> np.ndarray:
        """The whole score is the sparse part. This slope is too slight to change a score, but it
        falls with the id, so top-N stops at its first tile. Equal vectors would all tie."""
        return pad_columns(np.linspace(2e-12, 1e-12, self.items)[:, None])

    def queries(self, block: Block) -> Queries:
        users, items = places_of(block.user_ids, self.user_ids), np.arange(self.items)
        of_users, of_items = self._sides
        from_users = from_items = None
        if self.by_user:
            from_users = estimate_grid(of_users, users, items, self.neighbours)
        if self.by_item:
            by_item = estimate_grid(of_items, items, users, self.neighbours)
            from_items = Estimates(by_item.offsets.T, by_item.confidences.T)
        means = of_users.means[users, None].astype("f4"), of_items.means.astype("f4")
        scores = np.clip(
            self._combined(*means, from_users, from_items), self.scale.low, self.scale.high
        )
        scores -= min(self.scale.low, 0)  # sparse scores are never negative
        count = len(users)
        own = CSR(np.arange(count + 1), np.arange(count, dtype="i4"), np.ones(count, "f4"))
        dense = CSR(own.starts * self.items, np.tile(items.astype("i4"), count), scores.ravel())
        return Queries(pad_columns(np.ones((count, 1))), SparseScores(own, dense))

    def _combined(
        self,
        user_means: np.ndarray,
        item_means: np.ndarray,
        from_users: Estimates | None,
        from_items: Estimates | None,
    ) -> np.ndarray:
        if from_items is None:
            assert from_users is not None
            return user_means + from_users.offsets
        ipcc = item_means + from_items.offsets
        if from_users is None:
            return ipcc
        user_side, item_side = from_users.confidences, from_items.confidences
        share = np.where(user_side > 0, 1, np.where(item_side > 0, 0, self.user_share)).astype("f4")
        both = (user_side > 0) & (item_side > 0)
        weight = self.user_share * user_side[both]
        share[both] = weight / (weight + (1 - self.user_share) * item_side[both])
        return ipcc + share * (user_means + from_users.offsets - ipcc)


def gathered_ratings(data: PackedRatings) -> tuple[pa.Array, CSR]:
    """All users, ascending, and their ratings."""
    if data.statistics.ratings > MOST_RATINGS:
        raise InputError(
            f"UPCC, IPCC and WSRec take at most {MOST_RATINGS:,} ratings, since every task holds "
            f"them all; these are {data.statistics.ratings:,}. Compare on a sample of the users."
        )
    parts = data.blocks.collect(lambda block, _: (block.user_ids, block.history.matrix), None)
    ids = pa.concat_arrays([ids for ids, _ in parts])
    ratings, order = (
        stacked([history for _, history in parts]),
        pc.sort_indices(ids).to_numpy().astype(np.int64),
    )
    order = order[ratings.lengths[order] > 0]
    return ids.take(order), ratings.take(order)
