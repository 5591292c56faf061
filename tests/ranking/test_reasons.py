from dataclasses import replace

import numpy as np
import pytest

from tests.memory import club_log, pack
from tests.tiny import only_block
from trustrec_spark import TrustSVD
from trustrec_spark.numerics.candidates import sparse_scores_at
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.ranking.reasons import reasons_for
from trustrec_spark.ranking.weights import WITH_HISTORY

BLEND = np.array([[1, -0.3, 0.4, 0.6, 0.2], [0, 0, 0.15, 1.2, 0.3]], np.float32)


def explained(lister, block, listed, scores=None):
    scores = np.zeros(listed.shape, np.float32) if scores is None else scores
    return reasons_for(lister, block, Lists(listed, scores), False, {})


def pairs_of(listed):
    return CSR(
        np.arange(len(listed) + 1) * listed.shape[1], listed.ravel(), np.zeros(listed.size, "f4")
    )


def every_item(block, data):
    return np.tile(np.arange(len(data.catalog), dtype=np.int32), (len(block), 1))


@pytest.mark.parametrize("objective", ["rating", "ranking"])
@pytest.mark.parametrize("penalty", [None, 0.05])
def test_the_parts_sum_to_the_score(tiny, objective, penalty):
    ratings, _, data = tiny
    model = TrustSVD(objective=objective, rank=4, regParam=penalty, trustRegParam=0.5).fitPacked(
        data
    )
    scorer, block, rated = model._linear(), only_block(data), ratings > 0
    listed = every_item(block, data)
    if objective == "ranking":
        scorer, votes = replace(scorer, blend=BLEND), rated.sum(axis=0)
        popularity = np.outer(np.where(rated.any(axis=1), 0.4, 0.15), votes / votes.max())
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
        scores += (
            sparse_scores_at(sparse, pairs_of(listed), listed.shape[1]).reshape(listed.shape)
            * scale
        )

    reasons = explained(scorer, block, listed, scores)

    parts = reasons.items.sums + reasons.trusted.sums + own.ravel()
    np.testing.assert_allclose(parts, scores.ravel(), atol=2e-3)
    assert min(np.abs(reasons.items.sums).max(), np.abs(reasons.trusted.sums).max()) > 0.02
    assert (np.diff(reasons.items.parts, axis=1) <= 0).all()
    sources = reasons.items.sources.reshape(len(block), -1)
    users, places = np.nonzero(sources >= 0)
    assert rated[users, sources[users, places]].all()
    assert (sources[users, places] != places // 3).all()

    common = "well_rated" if objective == "rating" else "popular"
    rest = own.ravel() - (ratings[rated].mean() if objective == "rating" else 0)
    largest = np.argmax([np.maximum(rest, 0), reasons.items.sums, reasons.trusted.sums], axis=0)
    expected = np.array([common, "similar", "friends"])[largest]
    assert reasons.causes.reasons.ravel().tolist() == expected.tolist()
    assert len(set(expected)) == 3
    assert (reasons.items.sources[expected == "popular"] == -1).all()


def test_the_parts_of_the_ranker_sum_to_its_personal_terms():
    data = pack(*club_log())
    ranker, block = (
        TrustSVD(objective="ranking", rank=8, maxIter=1).fitPacked(data)._ranker(),
        only_block(data),
    )
    block = block.take(np.flatnonzero(block.history.lengths))
    listed = every_item(block, data)
    batch = ranker.batch(block, WITH_HISTORY)
    common = batch._replace(terms=[each for each in batch.terms if each[0].reason is None])
    assert len(batch.terms) - len(common.terms) == 9
    whole, rest = (ranker.scored(each, pairs_of(listed)).values for each in (batch, common))

    reasons = explained(ranker, block, listed)

    np.testing.assert_allclose(reasons.items.sums + reasons.trusted.sums, whole - rest, atol=0.02)


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_those_who_like_the_item_are_counted_and_named_whatever_they_gave(tiny, objective):
    ratings, trust, data = tiny
    scorer = TrustSVD(objective=objective, rank=4, trustRegParam=0.5).fitPacked(data)._ranker()
    if objective == "ranking":
        scorer = replace(scorer, weights=scorer.weights | {"friends": np.zeros((3, 3), "f4")})
    block = only_block(data)
    listed = every_item(block, data)
    likes = (ratings > 0) & (data.statistics.scale.liking(ratings) > 0.5)
    assert likes.sum() < np.count_nonzero(ratings)

    trusted = explained(scorer, block, listed).trusted

    assert trusted.counts.tolist() == ((trust > 0).astype(int) @ likes).ravel().tolist()
    for entry, (sources, parts) in enumerate(zip(trusted.sources, trusted.parts, strict=True)):
        user, item = divmod(entry, listed.shape[1])
        named = block.trustee_ids.to_numpy()[sources[sources >= 0]]
        assert len(set(named)) == min(trusted.counts[entry], 3)
        assert trust[user, named].all() and likes[named, item].all()
        assert (np.diff(parts[sources >= 0]) <= 0).all()
