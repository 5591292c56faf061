"""The two lists that are the same for everyone: the baselines, and every model's fallback."""

from dataclasses import replace

import numpy as np

from trustrec_spark.engine.scoring import SameForAll
from trustrec_spark.kernels.profile import Profile
from trustrec_spark.preferences.weighted import weigh_arrays


def most_popular(profile: Profile) -> SameForAll:
    return SameForAll(profile.positives, np.full(len(profile.votes) + 1, profile.scale.mean))


def popular_and_liked(profile: Profile) -> SameForAll:
    """Many one-star ratings make an item popular, but no recommendation for a newcomer."""
    popular = most_popular(profile)
    return replace(popular, scores=popular.scores * profile.item_liking())


def best_weighted(profile: Profile, quantile: float, min_votes: float | None) -> SameForAll:
    """Items with fewer than m votes are scored two whole scales lower, which puts them last."""
    weighted, least_votes, prior = weigh_arrays(
        profile.votes, profile.item_means, quantile, min_votes
    )
    drop = 2 * (profile.scale.high - profile.scale.low) or 1.0
    return SameForAll(weighted - drop * (profile.votes < least_votes), np.append(weighted, prior))
