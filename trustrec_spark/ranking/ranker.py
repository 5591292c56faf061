"""TrustSVD's lists: each signal nominates a few items, and a weighted sum orders them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.clock import Clock
from trustrec_spark.data.scale import RATINGS
from trustrec_spark.numerics.candidates import best_candidates, union_of
from trustrec_spark.numerics.csr import CSR, position_in
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.scores import Queries
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.ranking.scorer import Lister, Search
from trustrec_spark.ranking.weights import (
    NEWCOMER,
    REPEATING,
    WITH_HISTORY,
    Weights,
    length_context,
    rarity_context,
    with_defaults,
)
from trustrec_spark.signals import SIGNALS
from trustrec_spark.signals.nomination import Nomination
from trustrec_spark.signals.scores import Scores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors

_TRENDING_NOMINEES = 20, 60  # for users with a history, and for newcomers
_BOOST_POWER, _LEAST_TREND = 0.5, 0.002  # the trend is relative to the strongest
_DISLIKE = 30.0  # what an item that everyone dislikes loses: more than any signal gives
_SAME_CANDIDATES = 10  # lists up to this length have the same candidates


@dataclass(frozen=True)
class ItemPriors:
    """What the ranker itself knows of the items. It is stored like a signal."""

    liking: np.ndarray
    boost: np.ndarray  # see `Nomination`
    rarity: np.ndarray
    marks: np.ndarray  # of the clock

    @classmethod
    def of(cls, data: PackedRatings) -> Self:
        trend, clock = data.activity.trend, data.statistics.clock
        boost = (trend / max(trend.max(), 1e-9) + _LEAST_TREND) ** (
            _BOOST_POWER / (1 if clock else 8)
        )
        liking = data.statistics.item_liking()
        rarity = rarity_context(data.activity.positives)
        return cls(liking, (boost * liking).astype(np.float32), rarity, clock.marks)


class Batch(NamedTuple):
    """Users of one segment, and the scores of the terms that count for them."""

    users: Users
    segment: int
    terms: list[tuple[Term, Scores]]


@dataclass(frozen=True)
class Ranker(Lister):
    factors: RankingFactors
    trustee_ids: pa.Array
    weights: Weights
    priors: ItemPriors
    signals: list[Signal]
    uses_trust = True
    batch_size = 8192

    @classmethod
    def fit(
        cls, data: PackedRatings, factors: RankingFactors, learned: Weights, trustee_ids: pa.Array
    ) -> Self:
        """Fits the signals that have any weight. `trustee_ids` are those of the rows of w."""
        weights, priors = with_defaults(learned), ItemPriors.of(data)
        if trustee_ids is not data.trustee_ids:
            data = replace(data, trustee_ids=trustee_ids)
        wanted = (kind for kind in SIGNALS if any(weights[term.name].any() for term in kind.terms))
        signals = [signal for kind in wanted if (signal := kind.fit(data, factors))]
        return cls(factors, trustee_ids, weights, priors, signals)

    @property
    def terms(self) -> list[Term]:
        return [term for signal in self.signals for term in signal.terms]

    @property
    def common_reason(self) -> str:
        return "trending" if len(self.priors.marks) else "popular"

    def search(self, rules: Rules) -> Search:
        nomination = Nomination(rules, self.priors.boost)

        def lists(block: Block, n: int, excluded: CSR) -> Lists:
            batch = self.batch(block, segment_of(block, rules.keep_seen))
            candidates = union_of(self.nominees(batch, nomination, n, excluded).values())
            return best_candidates(self.scored(batch, candidates), nomination.index, n)

        return lists

    def batch(self, block: Block, segment: int) -> Batch:
        clock = Clock(self.priors.marks)
        users = Users(block, self.factors, self.trustee_ids, clock, segment == REPEATING)
        terms = [
            (term, scores)
            for signal in self.signals
            for term in signal.terms
            if term.reason is None or self.weights[term.name][segment].any()
            if (scores := signal.scores(term.name, users))
        ]
        return Batch(users, segment, terms)

    def nominees(
        self, batch: Batch, nomination: Nomination, n: int, excluded: CSR
    ) -> dict[Term | None, np.ndarray]:
        """Each term's. Under None are the most trending items, which alone would fill a list."""
        more = max(n - _SAME_CANDIDATES, 0)
        anyone = Queries(pad_columns(np.ones((len(excluded.lengths), 1))))
        trending = _TRENDING_NOMINEES[batch.segment == NEWCOMER] + more
        nominees: dict[Term | None, np.ndarray] = {}
        nominees[None] = top_n(anyone, nomination.index, trending, excluded).items
        for term, scores in batch.terms:
            if term.nominees:
                nominees[term] = scores.best(term.name, nomination, term.nominees + more, excluded)
        return nominees

    def scored(self, batch: Batch, candidates: CSR) -> CSR:
        totals = -np.float32(_DISLIKE) * np.square(1 - self.priors.liking)[candidates.columns]
        if batch.segment == REPEATING:
            totals -= np.float32(_DISLIKE) * _own_dislikes(batch.users, candidates)
        rarity = self.priors.rarity[candidates.columns]
        for term, scores in batch.terms:
            self.add_weighted(batch, term, scores.at(candidates), candidates, rarity, totals)
        return candidates._replace(values=totals)

    def add_weighted(
        self,
        batch: Batch,
        term: Term,
        scores: np.ndarray,
        candidates: CSR,
        rarity: np.ndarray,
        totals: np.ndarray,
    ) -> None:
        weight, on_length, on_rarity = self.weights[term.name][batch.segment]
        by_user = weight + on_length * length_context(batch.users.block.history.lengths)
        _add_weighted(candidates.starts, by_user, on_rarity, rarity, term.feature(scores), totals)


def segment_of(block: Block, keep_seen: bool) -> int:
    if not len(block.history.items):
        return NEWCOMER
    return REPEATING if keep_seen else WITH_HISTORY


def _own_dislikes(users: Users, candidates: CSR) -> np.ndarray:
    """From 0 to 1 for each candidate. A count or a click of zero is no verdict on an item."""
    history = users.block.history
    assert history.scale
    dislikes = np.square(1 - users.liking) * (
        (history.scale.kind == RATINGS) | (history.values < 0)
    )
    if not dislikes.any():
        return np.zeros(len(candidates.columns), np.float32)
    entries = entries_in(history.matrix, candidates)
    return dislikes[entries] * (entries >= 0)


@kernel
def entries_in(history: CSR, candidates: CSR) -> np.ndarray:
    """For each candidate, its entry in the user's history, or -1."""
    entries = np.empty(len(candidates.columns), np.int64)
    for user in range(len(candidates.starts) - 1):
        for at in range(candidates.starts[user], candidates.starts[user + 1]):
            entries[at] = position_in(history, user, candidates.columns[at])
    return entries


@kernel
def _add_weighted(
    starts: np.ndarray,
    by_user: np.ndarray,
    on_rarity: np.float32,
    rarity: np.ndarray,
    features: np.ndarray,
    totals: np.ndarray,
) -> None:
    for user in range(len(by_user)):
        for at in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            totals[at] += features[at] * (by_user[user] + on_rarity * rarity[at])
