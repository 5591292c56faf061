"""Learning the ranker's weights from the rows that a validation split hides."""

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.blocks.validation_split import LatestPeriod, ValidationSplit
from trustrec_spark.numerics.candidates import union_of
from trustrec_spark.numerics.csr import CSR, empty_csr
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.numerics.sampling import draws
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.ranker_fitting import Examples, best_weights
from trustrec_spark.ranking.targets import Targets, ideal_gains
from trustrec_spark.ranking.weights import (
    NEWCOMER,
    REPEATING,
    WITH_HISTORY,
    Weights,
    length_context,
)
from trustrec_spark.signals.nomination import Nomination

_MOST_TRIED, _MOST_EXAMPLES = 6000, 2500  # users of a segment: who get candidates, and who count
_LIST_LENGTH = 10


def learned_weights(ranker: Ranker, examples: dict[int, Examples]) -> Weights:
    terms, weights = ranker.terms, {name: table.copy() for name, table in ranker.weights.items()}
    for segment, theirs in examples.items():
        prior = np.array([weights[term.name][segment] for term in terms])
        for term, row in zip(terms, best_weights(theirs, terms, prior), strict=True):
            weights[term.name][segment] = row
            if segment == WITH_HISTORY and REPEATING not in examples:  # the best guess
                weights[term.name][REPEATING] = row
    return weights


def examples_of(
    data: PackedRatings, visible: PackedRatings, ranker: Ranker, split: ValidationSplit
) -> dict[int, Examples]:
    """By segment. `ranker` must have been fitted on the visible rows alone."""
    segments = [WITH_HISTORY, NEWCOMER]
    if data.statistics.repeats and isinstance(split, LatestPeriod):  # a random slice hides pairs
        segments.append(REPEATING)
    share = _MOST_TRIED / data.blocks.count  # users are spread evenly, by hash
    given = split, segments, int(share + 6 * share**0.5 + 10)
    by_segment = zip(*data.blocks.collect(_targets, given), strict=True)
    targets = {
        segment: Targets.joined(parts).first(_MOST_TRIED)
        for segment, parts in zip(segments, by_segment, strict=True)
    }
    return examples_for(visible, ranker, targets)


def examples_for(
    data: PackedRatings, ranker: Ranker, targets: dict[int, Targets]
) -> dict[int, Examples]:
    """For each segment, of those among its targets' users who belong to it."""
    given, found = (ranker, targets, data.blocks.count), {}
    by_segment = zip(*data.blocks.collect(_examples, given, Delivery.SAMPLE), strict=True)
    for segment, parts in zip(targets, by_segment, strict=True):
        users, examples = zip(*parts, strict=True)
        everyone = Examples(*map(np.concatenate, zip(*examples, strict=True)))
        found[segment] = everyone.take(np.argsort(np.concatenate(users))[:_MOST_EXAMPLES])
    return found


def _targets(block: Block, given: tuple[ValidationSplit, list[int], int]) -> list[Targets]:
    """For each segment, the hidden items of the users with the lowest hashes."""
    split, segments, most = given
    hidden, history = split.hidden(block), split.visible(block).history.matrix
    unseen = hidden.where(~hidden.found_in(history))
    hashes, found = draws(block.keys, 1 << 34), []
    for segment in segments:
        wanted = hidden if segment == REPEATING else unseen
        members = (wanted.lengths > 0) & ((history.lengths == 0) == (segment == NEWCOMER))
        found.append(
            Targets(block.user_ids, hashes, wanted).take(np.flatnonzero(members)).first(most)
        )
    return found


def _examples(
    block: Block, given: tuple[Ranker, dict[int, Targets], int]
) -> list[tuple[np.ndarray, Examples]]:
    """For each segment, the hashes and the examples of the users who have a hit."""
    ranker, by_segment, blocks = given
    nomination, found = Nomination(Rules(), ranker.priors.boost), []
    for segment, targets in by_segment.items():
        users, targets = targets.within(block, blocks)
        members = np.flatnonzero((users.history.lengths == 0) == (segment == NEWCOMER))
        users, targets = users.take(members), targets.take(members)
        has_hit, examples = _of_users(ranker, nomination, users, targets.items, segment)
        found.append((targets.hashes[has_hit], examples))
    return found


def _of_users(
    ranker: Ranker, nomination: Nomination, block: Block, hidden: CSR, segment: int
) -> tuple[np.ndarray, Examples]:
    batch, terms = ranker.batch(block, segment), ranker.terms
    excluded = empty_csr(len(block)) if segment == REPEATING else block.history.matrix
    candidates = union_of(ranker.nominees(batch, nomination, _LIST_LENGTH, excluded).values())
    ideals = np.repeat(ideal_gains(hidden.lengths, _LIST_LENGTH), candidates.lengths)
    gains = candidates.found_in(hidden) / ideals
    has_hit = candidates.row_sums(gains) > 0
    kept = np.repeat(has_hit, candidates.lengths)
    candidates = candidates.where(kept)
    features = np.zeros((len(candidates.columns), len(terms)), np.float32)
    for term, scores in batch.terms:
        features[:, terms.index(term)] = term.feature(scores.at(candidates))
    lengths = length_context(block.history.lengths)[has_hit]
    rarity = ranker.priors.rarity[candidates.columns]
    return has_hit, Examples(candidates.lengths[has_hit], lengths, rarity, features, gains[kept])
