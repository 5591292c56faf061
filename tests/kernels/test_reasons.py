from dataclasses import replace

import numpy as np
import pytest

from trustrec_spark import TrustSVD
from trustrec_spark.kernels.blend import FRIENDS, POPULARITY
from trustrec_spark.kernels.scores import bonus_at


@pytest.mark.parametrize("objective", ["rating", "ranking"])
@pytest.mark.parametrize("penalty", [None, 0.05])
def test_the_parts_sum_to_the_score(tiny, objective, penalty):
    ratings, _, data = tiny
    model = TrustSVD(objective=objective, rank=4, regParam=penalty, trustRegParam=0.5).fitPacked(
        data
    )
    scorer, block = (
        model._ranker(),
        data.blocks.collect(lambda block, _: block, None, shelves=True)[0],
    )
    listed = np.tile(np.arange(ratings.shape[1], dtype=np.int32), (len(block), 1))
    if objective == "ranking":
        blend = np.array([[1, -0.3, 0.1, 0.6, 0.2], [0, 0, 0.15, 1.2, 0.3]])
        scorer = replace(scorer, factors=replace(scorer.factors, blend=blend))
        popularity = np.outer(
            blend[1 - ratings.any(axis=1), POPULARITY], scorer.votes / scorer.votes.max()
        )
        constant = popularity * scorer.liking - 0.5 * (1 - scorer.liking)
    else:
        constant = np.full(listed.shape, ratings[ratings > 0].mean())
    vectors, bonus = scorer.queries(block)
    scores = vectors @ scorer.item_vectors().T
    if bonus:
        scores += bonus_at(bonus, listed, listed.shape[1])

    reasons = scorer.reasons(block, listed, 3)

    parts = reasons.items.sums + reasons.trusted.sums + reasons.offsets + constant.ravel()
    np.testing.assert_allclose(parts, scores.ravel(), atol=2e-3)
    assert min(np.abs(reasons.items.sums).max(), np.abs(reasons.trusted.sums).max()) > 0.02
    assert (np.diff(reasons.items.parts, axis=1) <= 0).all()
    users, places = np.nonzero(reasons.items.sources.reshape(len(block), -1) >= 0)
    assert ratings[users, reasons.items.sources.reshape(len(block), -1)[users, places]].all()


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_those_who_like_the_item_are_counted_and_named_whatever_they_gave(tiny, objective):
    ratings, trust, data = tiny
    scorer = TrustSVD(objective=objective, rank=4, trustRegParam=0.5).fitPacked(data)._ranker()
    if objective == "ranking":
        no_friends = np.array([[1, -0.3, 0.1, 0.6, 0.2], [0, 0, 0.15, 1.2, 0.3]])
        no_friends[:, FRIENDS] = 0
        scorer = replace(scorer, factors=replace(scorer.factors, blend=no_friends))
    (block,) = data.blocks.collect(lambda block, _: block, None, shelves=True)
    listed = np.tile(np.arange(ratings.shape[1], dtype=np.int32), (len(block), 1))
    likes = (ratings > 0) & (data.profile.scale.liking(ratings.ravel()) > 0.5).reshape(
        ratings.shape
    )
    assert likes.sum() < np.count_nonzero(ratings)

    trusted = scorer.reasons(block, listed, 3).trusted

    assert trusted.counts.tolist() == ((trust > 0).astype(int) @ likes).ravel().tolist()
    for entry, (sources, parts) in enumerate(zip(trusted.sources, trusted.parts, strict=True)):
        user, item = divmod(entry, listed.shape[1])
        named = block.trustee_ids.to_numpy()[sources[sources >= 0]]
        assert len(set(named)) == min(trusted.counts[entry], 3)
        assert trust[user, named].all() and likes[named, item].all()
        assert (np.diff(parts[sources >= 0]) <= 0).all()
