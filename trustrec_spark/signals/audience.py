"""Who has taken an item lately: the mean taste of its recent users, less that of all items'.

Factors weigh all rows alike and need several. This follows an item from its first users on, and
moves when its audience does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.activity import MEDIUM
from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.clock import Clock
from trustrec_spark.numerics.ids import places_among
from trustrec_spark.numerics.partial_sums import Part
from trustrec_spark.numerics.sampling import draws
from trustrec_spark.signals.scores import Scores, TasteScores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors

_MOST_ITEMS = 200_000
_LEAST_ACTIVITY = 0.5  # decayed rows; with fewer, the vector would be nearly zero
_FAINTEST = 0.03  # older rows are left out
_PRIOR_USERS = 2  # pull a vector towards zero
_ENOUGH_ENTRIES, _ENOUGH_PER_ITEM = 2_000_000, 100  # beyond both, the users are sampled


@dataclass
class Audience(Signal):
    items: np.ndarray
    vectors: np.ndarray

    name = "audience"
    terms = (Term("audience", (0.3, 0.0), "similar", gain=8, optional=True),)

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self | None:
        activity, statistics = data.activity.long, data.statistics
        items = np.sort(np.argsort(-activity, kind="stable")[:_MOST_ITEMS]).astype(np.int32)
        items = items[activity[items] >= _LEAST_ACTIVITY]
        if not (statistics.clock and len(items)):
            return None
        share = max(_ENOUGH_ENTRIES, _ENOUGH_PER_ITEM * len(items)) / statistics.ratings
        given = items, share, factors, data.trustee_ids, statistics.clock
        sums = data.blocks.sum(_tastes, given, 4 * len(items) * factors.width)[0]["items"]
        tastes, weights = sums[:, :-1], sums[:, -1:]
        usual = tastes.sum(axis=0) / max(weights.sum(), 1e-9)
        vectors = (tastes - weights * usual) / (weights + _PRIOR_USERS)
        # In this metric, the product of two tastes is the cosine of the two users' factor scores.
        return cls(items, (vectors * factors.eigenvalues).astype(np.float32))

    def scores(self, term: str, users: Users) -> Scores:
        return TasteScores(users, self.items, self.vectors)


def _tastes(
    block: Block, given: tuple[np.ndarray, float, RankingFactors, pa.Array, Clock]
) -> tuple[dict[str, Part], None]:
    """For each item, the decayed sum of its users' tastes, and of their weights."""
    items, share, factors, trustee_ids, clock = given
    block = block.take(
        np.flatnonzero((draws(block.keys, 1 << 33) < share) & (block.history.lengths > 0))
    )
    users, history = Users(block, factors, trustee_ids, clock), block.history
    times = np.zeros(0) if history.times is None else history.times  # None only in an empty block
    weights = clock.decay(MEDIUM)[clock.ticks(times)] * users.liking
    rows = places_among(history.items, items)
    links = history.matrix._replace(columns=rows, values=weights)
    links = links.where((rows >= 0) & (weights > _FAINTEST))
    tastes = TasteScores(users, factors.items, factors.q).taste
    sums = links.to_scipy(len(items)).T @ np.column_stack([tastes, np.ones(len(block), "f4")])
    touched = np.flatnonzero(sums[:, -1])
    return {"items": Part(len(items), touched, sums[touched])}, None
