from dataclasses import replace

import numpy as np
import pytest

from tests.tiny import only_block
from trustrec_spark import TrustSVD
from trustrec_spark.numerics.candidates import sparse_scores_at
from trustrec_spark.ranking.reasons import reasons_for

WEIGHTS = {
    "factors": (1, 0),
    "tilt": (-0.3, 0),
    "popularity": (0.1, 0.15),
    "trust_factors": (0.6, 1.2),
    "friends": (0.2, 0.3),
}


def every_item(block, data):
    return np.tile(np.arange(len(data.catalog), dtype=np.int32), (len(block), 1))


@pytest.mark.parametrize("objective", ["rating", "ranking"])
@pytest.mark.parametrize("penalty", [None, 0.05])
def test_the_parts_sum_to_the_score(tiny, objective, penalty):
    ratings, _, data = tiny
    model = TrustSVD(objective=objective, rank=4, regParam=penalty, trustRegParam=0.5).fitPacked(
        data
    )
    scorer, block, rated = model._ranker(), only_block(data), ratings > 0
    listed = every_item(block, data)
    if objective == "ranking":
        scorer, votes = replace(scorer, weights=WEIGHTS), rated.sum(axis=0)
        popularity = np.outer(np.where(rated.any(axis=1), 0.1, 0.15), votes / votes.max())
        own = popularity * scorer.liking - 0.5 * (1 - scorer.liking)
    else:
        factors = scorer.factors
        # Under Bayes, uncertain item biases lower the weight that a user gives to all of them.
        uncertainty = 0 if penalty else factors.noise_precision * rated @ factors.q_variance[:, 1]
        heed = 25 / (25 + uncertainty * np.ones(len(rated)))
        own = ratings[rated].mean() + np.outer(heed, scorer.item_vectors()[:, 1])
    vectors, sparse, scale = scorer.queries(block)
    scores = vectors @ scorer.item_vectors().T
    if sparse:
        scores += sparse_scores_at(sparse, listed, listed.shape[1]) * scale

    reasons = reasons_for(scorer, block, listed)

    parts = reasons.items.sums + reasons.trusted.sums + own.ravel()
    np.testing.assert_allclose(parts, scores.ravel(), atol=2e-3)
    assert min(np.abs(reasons.items.sums).max(), np.abs(reasons.trusted.sums).max()) > 0.02
    assert (np.diff(reasons.items.parts, axis=1) <= 0).all()
    sources = reasons.items.sources.reshape(len(block), -1)
    users, places = np.nonzero(sources >= 0)
    assert rated[users, sources[users, places]].all()


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_those_who_like_the_item_are_counted_and_named_whatever_they_gave(tiny, objective):
    ratings, trust, data = tiny
    scorer = TrustSVD(objective=objective, rank=4, trustRegParam=0.5).fitPacked(data)._ranker()
    if objective == "ranking":
        scorer = replace(scorer, weights=WEIGHTS | {"friends": (0, 0)})
    block = only_block(data)
    listed = every_item(block, data)
    likes = (ratings > 0) & (data.statistics.scale.liking(ratings) > 0.5)
    assert likes.sum() < np.count_nonzero(ratings)

    trusted = reasons_for(scorer, block, listed).trusted

    assert trusted.counts.tolist() == ((trust > 0).astype(int) @ likes).ravel().tolist()
    for entry, (sources, parts) in enumerate(zip(trusted.sources, trusted.parts, strict=True)):
        user, item = divmod(entry, listed.shape[1])
        named = block.trustee_ids.to_numpy()[sources[sources >= 0]]
        assert len(set(named)) == min(trusted.counts[entry], 3)
        assert trust[user, named].all() and likes[named, item].all()
        assert (np.diff(parts[sources >= 0]) <= 0).all()
