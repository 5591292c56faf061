"""Learning the blend's weights from the rows that a validation split hides."""

from dataclasses import replace

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.blocks.validation_split import ValidationSplit
from trustrec_spark.numerics.item_index import index_of
from trustrec_spark.numerics.scores import paired_scores, sparse_scores_at
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.ranking.blend import Blend, BlendWeights, segments_of
from trustrec_spark.ranking.blend_fitting import Comparisons, best_weights
from trustrec_spark.signals.signal import Scores, Signal
from trustrec_spark.trustsvd.ranking import RankingFactors

_CANDIDATES = 60  # for each user


def learned_weights(
    data: PackedRatings, factors: RankingFactors, split: ValidationSplit
) -> BlendWeights:
    """`factors` must not have seen the hidden rows. The signals are fitted without them too."""
    blend = Blend.fit(data.viewed(split.visible), factors, {})
    search = replace(blend, weights={term.name: term.search for term in blend.terms})
    parts = data.blocks.collect(_comparisons, (search, split), Delivery.SAMPLE)
    return best_weights(Comparisons(*map(np.concatenate, zip(*parts, strict=True))), blend.terms)


def _comparisons(block: Block, given: tuple[Blend, ValidationSplit]) -> Comparisons:
    """List candidates for the block's users in the split, and mark those that they had hidden."""
    search, split = given
    shares = split.hidden_shares(block)
    can_be_served = (shares < 1) | (block.trust.lengths > 0)
    users = np.flatnonzero((shares > 0) & (block.history.lengths > 0) & can_be_served)
    block = block.take(users)
    hidden = block.history.thinned(block.keys, shares[users], hidden=True).positive()
    block = split.visible(block)

    scores, items = [signal.scores(block) for signal in search.signals], search.item_vectors()
    queries = search.combined(scores, block)
    found = top_n(
        queries, index_of(items, queries.vectors), _CANDIDATES, block.history.matrix
    ).items
    listed = np.full((len(block), _CANDIDATES), -1, np.int32)
    listed[:, : found.shape[1]] = found
    features = [
        _scores_at(by_term[term.name], signal, listed, len(items)) * search.liking[listed]
        for signal, by_term in zip(search.signals, scores, strict=True)
        for term in signal.terms
    ]
    pairs = np.arange(len(block))[:, None] * (len(items) + 1) + listed
    hits = np.isin(pairs, hidden.row_of_entry * (len(items) + 1) + hidden.columns)
    return Comparisons.of(
        np.stack(features, axis=2), listed >= 0, hits, hidden.lengths, segments_of(block)
    )


def _scores_at(term: Scores, signal: Signal, listed: np.ndarray, items: int) -> np.ndarray:
    scores = np.zeros(listed.shape, np.float32)
    if term.vectors is not None and signal.item_vectors is not None:
        users = np.repeat(np.arange(len(listed)), listed.shape[1])
        sides = pad_columns(term.vectors), pad_columns(signal.item_vectors)
        scores += paired_scores(sides[0], users, sides[1], listed.ravel()).reshape(listed.shape)
    for sparse in filter(None, (term.via_items, term.via_trustees)):
        links = sparse.links._replace(values=sparse.links.values.astype(np.float32))
        scores += sparse_scores_at(sparse._replace(links=links), listed, items)
    return scores
