"""The slice of the training rows on which the blend is fitted.

Some users hide a few of their items, and some hide all, to stand in for newcomers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trustrec_spark.engine.block import Block
from trustrec_spark.engine.factor_scoring import RankingScorer, segments_of
from trustrec_spark.engine.scoring import Queries
from trustrec_spark.kernels.blend import Probes, probes_of
from trustrec_spark.kernels.catalogue import catalogue_of
from trustrec_spark.kernels.profile import Profile
from trustrec_spark.kernels.scores import bonus_at, paired_scores
from trustrec_spark.kernels.sparse import draws, thinned
from trustrec_spark.kernels.topn import top_n

FEWEST_USERS = 50
_HIDDEN_ITEMS = 0.15
_MOST_NEWCOMERS, _MOST_OTHERS = 600, 8000
_CANDIDATES = 60


class Slice(NamedTuple):
    newcomers: float  # shares of the users
    others: float
    seed: int

    @classmethod
    def of(cls, profile: Profile, seed: int) -> "Slice":
        return cls(
            min(0.1, _MOST_NEWCOMERS / profile.users), min(0.9, _MOST_OTHERS / profile.users), seed
        )

    @property
    def visible(self) -> float:
        return 1 - self.newcomers - self.others * _HIDDEN_ITEMS

    def hidden_shares(self, block: Block) -> np.ndarray:
        drawn = draws(block.keys, 2 * self.seed)
        return np.select(
            [drawn < self.newcomers, drawn < self.newcomers + self.others], [1, _HIDDEN_ITEMS], 0.0
        )


def probe(block: Block, given: tuple[RankingScorer, Slice]) -> Probes:
    """List candidates for the block's users in the slice, and mark those that they had hidden."""
    scorer, chosen = given
    shares = chosen.hidden_shares(block)
    has_trust = block.trust.lengths > 0
    users = np.flatnonzero((shares > 0) & (block.history.lengths > 0) & ((shares < 1) | has_trust))
    block = block.take(users)
    seen, hidden = (
        thinned(block.history, block.keys, shares[users], side) for side in (False, True)
    )
    hidden = hidden.where(hidden.values > scorer.factors.scale.threshold)
    block = replace(block, history=seen)
    search, terms = scorer.features(block)
    items = scorer.item_vectors()
    listed = np.full((len(block), _CANDIDATES), -1, np.int32)
    found = top_n(
        search.vectors, catalogue_of(items, search.vectors), _CANDIDATES, seen, search.bonus
    ).items
    listed[:, : found.shape[1]] = found
    features = np.stack([_scores_at(term, items, listed) for term in terms], axis=2)
    codes = np.arange(len(block))[:, None] * (len(items) + 1) + listed
    hits = np.isin(codes, hidden.row_of_entry * (len(items) + 1) + hidden.columns)
    return probes_of(features, listed >= 0, hits, hidden.lengths, segments_of(block))


def _scores_at(queries: Queries, items: np.ndarray, listed: np.ndarray) -> np.ndarray:
    users = np.repeat(np.arange(len(listed)), listed.shape[1])
    scores = paired_scores(queries.vectors, users, items, listed.ravel()).reshape(listed.shape)
    if queries.bonus and len(queries.bonus.links.columns):
        scores += bonus_at(queries.bonus, listed, len(items))
    return scores
