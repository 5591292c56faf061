"""Which signal put an item into a list.

Factors and neighbours score a popular item highly for nearly everyone. So only what a term gives
beyond its mean over all users counts as personal, and the rest as popularity.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.partial_sums import Part, whole
from trustrec_spark.numerics.sampling import draws
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.ranking.ranker import Batch, Ranker, entries_in
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.weights import WITH_HISTORY
from trustrec_spark.signals.signal import Term
from trustrec_spark.trustsvd.attribution import Contributions

Typical = dict[str, np.ndarray]  # by term, each item's mean score
_SAMPLED_USERS = 1000
_LEADERS = 200  # popularity is measured against the second quarter of so many trending items


class Causes(NamedTuple):
    """For each place of each list."""

    reasons: np.ndarray
    is_personal: np.ndarray
    totals: np.ndarray  # what the contributions are shares of


def typical_scores(data: PackedRatings, ranker: Ranker) -> Typical:
    given = ranker, _SAMPLED_USERS / data.statistics.users
    sums, users = data.blocks.sum(_summed, given, 40 * len(data.catalog), Delivery.SAMPLE)
    return {name: table[0] / max(sum(users), 1) for name, table in sums.items()}


def scorer_causes(scorer: Scorer, block: Block, lists: Lists, into: Contributions) -> Causes:
    """The largest of the items' parts, the trusted users' parts and the rest decides."""
    scorer.add_parts(block, lists.items, into)
    own, trusted = (
        sources.row_sums(parts)
        for sources, parts in zip((block.history.matrix, block.trust), into, strict=True)
    )
    rest = lists.scores - scorer.baseline - own - trusted
    largest = np.argmax([np.maximum(rest, 0), own, trusted], axis=0)
    reasons = np.array([scorer.common_reason, "similar", "friends"])[largest]
    return Causes(reasons, ~np.isin(reasons, ["popular", "trending"]), lists.scores)


def ranker_causes(
    ranker: Ranker, batch: Batch, listed: np.ndarray, typical: Typical, into: Contributions
) -> Causes:
    """The largest personal part decides, if all of them outweigh the item's lead in popularity."""
    (users, n), ranked = listed.shape, np.argsort(-ranker.priors.boost, kind="stable")
    ranked = ranked[:_LEADERS]
    ordinary = ranked[np.linspace(len(ranked) // 4, (len(ranked) - 1) // 2, 8).astype(int)]
    table = np.hstack([np.maximum(listed, 0), np.tile(ordinary, (users, 1))]).astype(np.int32)
    pairs = CSR(np.arange(users + 1) * table.shape[1], table.ravel(), np.zeros(table.size, "f4"))
    rarity = ranker.priors.rarity[pairs.columns]

    def part_of(term: Term, scores: np.ndarray) -> np.ndarray:
        parts = np.zeros(table.size, np.float32)
        ranker.add_weighted(batch, term, scores, pairs, rarity, parts)
        return parts.reshape(table.shape)

    common = np.zeros(table.shape)
    personal: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(listed.shape))
    # Where a listed item is in the user's history, what that entry gives it counts as a repeat.
    entries = entries_in(batch.users.block.history.matrix, pairs).reshape(table.shape)[:, :n]
    seen = np.nonzero(entries >= 0)
    itself = entries[seen], seen[1]
    for term, scores in batch.terms:
        raw = scores.at(pairs)
        parts = part_of(term, raw)
        if term.reason is None:
            common += parts
            continue
        usual = np.zeros_like(parts)
        if term.name in typical:
            # A mean below zero would turn a score of zero into a personal reason.
            mean = np.maximum(typical[term.name][pairs.columns], 0)
            usual = part_of(term, np.minimum(mean, raw))
        common += usual
        lift, before = (parts - usual)[:, :n], into.items[itself]
        slopes = np.divide(parts.ravel(), raw, out=np.zeros_like(raw), where=raw != 0)
        scores.explain(listed, np.ascontiguousarray(slopes.reshape(table.shape)[:, :n]), into)
        own = np.clip(into.items[itself] - before, 0, np.maximum(lift[seen], 0))
        lift[seen] -= own
        personal[term.reason] += lift
        personal["repeat"][seen] += own
    lead = np.maximum(common[:, :n] - common[:, n:].mean(axis=1, keepdims=True), 0)
    lifts = np.maximum([np.zeros(listed.shape), *personal.values()], 0)
    is_personal = lifts.sum(axis=0) > lead
    names = np.array([ranker.common_reason, *personal])
    return Causes(names[lifts.argmax(axis=0) * is_personal], is_personal, lifts.sum(axis=0) + lead)


def _summed(block: Block, given: tuple[Ranker, float]) -> tuple[dict[str, Part], int]:
    ranker, share = given
    sampled = (draws(block.keys, 1 << 35) < share) & (block.history.lengths > 0)
    items, terms = len(ranker.priors.boost), ranker.terms
    sums = {term.name: np.zeros(items, np.float32) for term in terms if term.reason}
    for term, scores in ranker.batch(block.take(np.flatnonzero(sampled)), WITH_HISTORY).terms:
        if term.reason:
            sums[term.name] = scores.summed(items)
    return {name: whole(values) for name, values in sums.items()}, int(sampled.sum())
