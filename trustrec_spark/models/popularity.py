"""The lists that are the same for everyone: the baselines, and every model's fallback."""

from dataclasses import replace

import numpy as np

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.preferences.weighted import weigh_arrays
from trustrec_spark.ranking.scorer import SameForAll


def most_popular(statistics: Statistics) -> SameForAll:
    return SameForAll(
        statistics.positives, np.full(len(statistics.votes) + 1, statistics.scale.mean)
    )


def trending(data: PackedRatings) -> SameForAll:
    """The most popular items, where there are no times."""
    popular = most_popular(data.statistics)
    if not data.statistics.clock:
        return popular
    return replace(popular, scores=data.activity.trend, common_reason="trending")


def liked(lists: SameForAll, statistics: Statistics) -> SameForAll:
    """Many one-star ratings make an item popular, but no recommendation for a newcomer."""
    return replace(lists, scores=lists.scores * statistics.item_liking())


def best_weighted(statistics: Statistics, quantile: float, min_votes: float | None) -> SameForAll:
    """Items with fewer than m votes are scored two whole scales lower, which puts them last."""
    weighted, least_votes, prior = weigh_arrays(
        statistics.votes, statistics.item_means, quantile, min_votes
    )
    drop = 2 * (statistics.scale.high - statistics.scale.low) or 1.0
    return SameForAll(
        weighted - drop * (statistics.votes < least_votes), np.append(weighted, prior), "well_rated"
    )
