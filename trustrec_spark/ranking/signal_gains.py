"""What each signal adds to the lists of a fitted ranker."""

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.numerics.candidates import best_candidates, union_of
from trustrec_spark.numerics.csr import CSR, empty_csr
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.ranking.lists import by_source
from trustrec_spark.ranking.ranker import Ranker, segment_of
from trustrec_spark.ranking.targets import Targets, discounts, ideal_gains
from trustrec_spark.signals.nomination import Nomination
from trustrec_spark.signals.signal import Term


def signal_gains(
    data: PackedRatings, ranker: Ranker, targets: Targets, k: int, keep_seen: bool
) -> dict[str, np.ndarray]:
    """By signal: for each user with a history or trust, NDCG less NDCG without that signal.

    The other weights stay as they are. A signal that scores nothing for these users is left out.
    """
    given = ranker, targets, k, keep_seen, data.blocks.count
    parts = data.blocks.collect(_block_gains, given, Delivery.SAMPLE)
    groups = [group for part in parts for group in part]
    return {
        signal.name: np.concatenate([gains.get(signal.name, np.zeros(n)) for n, gains in groups])
        for signal in ranker.signals
        if any(signal.name in gains for _, gains in groups)
    }


def _block_gains(
    block: Block, given: tuple[Ranker, Targets, int, bool, int]
) -> list[tuple[int, dict[str, np.ndarray]]]:
    ranker, targets, k, keep_seen, blocks = given
    block, targets = targets.within(block, blocks)
    groups = (users for source, users in by_source(block, ranker).items() if source != "fallback")
    return [
        (len(users), _gains(ranker, block.take(users), targets.items.take(users), k, keep_seen))
        for users in groups
    ]


def _gains(
    ranker: Ranker, block: Block, wanted: CSR, k: int, keep_seen: bool
) -> dict[str, np.ndarray]:
    batch = ranker.batch(block, segment_of(block, keep_seen))
    nomination = Nomination(Rules(keep_seen=keep_seen), ranker.priors.boost)
    excluded = empty_csr(len(block)) if keep_seen else block.history.matrix
    nominees = ranker.nominees(batch, nomination, k, excluded)

    def ndcg(without: tuple[Term, ...]) -> np.ndarray:
        kept = batch._replace(terms=[each for each in batch.terms if each[0] not in without])
        candidates = union_of([items for term, items in nominees.items() if term not in without])
        listed = best_candidates(ranker.scored(kept, candidates), nomination.index, k).items
        pairs = CSR(np.arange(len(listed) + 1) * listed.shape[1], listed.ravel(), listed.ravel())
        hits = pairs.found_in(wanted).reshape(listed.shape)
        return hits @ discounts(listed.shape[1]) / ideal_gains(wanted.lengths, k)

    whole, used = ndcg(()), {term for term, _ in batch.terms}
    return {each.name: whole - ndcg(each.terms) for each in ranker.signals if used & {*each.terms}}
