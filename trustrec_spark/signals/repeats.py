"""The user's own history, where seen items may be listed: how often and how lately."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import identity

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.scale import COUNTS
from trustrec_spark.numerics.csr import from_scipy
from trustrec_spark.signals.scores import LinkedScores, Scores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors

_HALF_LIVES = {"had_lately": 0.05, "had_often": 0.3}  # as shares of the log


@dataclass
class Repeats(Signal):
    loyalty: np.ndarray  # of each item; zeros where no one came back for any

    name = "repeats"
    terms = (
        Term("had_lately", (0.1, 0.0), "repeat", gain=3),
        Term("had_often", (0.5, 0.0), "repeat", nominees=100, gain=3),
        Term("strength", (0.3, 0.0), "repeat", gain=3),
        Term("others_return", (0.2, 0.0), "repeat", gain=10),
        Term("had_ever", (0.2, 0.0), "repeat"),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        return cls(data.activity.loyalty * data.activity.returns.any())

    def scores(self, term: str, users: Users) -> Scores | None:
        if not users.keep_seen:
            return None
        history, weights = users.block.history, users.liking
        if term in _HALF_LIVES:
            weights = weights * _decayed_times(users, _HALF_LIVES[term])
        elif term == "others_return":
            weights = weights * self.loyalty[history.items]
        elif term == "strength":
            assert history.scale
            # Pseudo-ratings stay within 1, and come with the counts of their events.
            if history.scale.kind == COUNTS and history.scale.high > 1:
                weights = (
                    weights * np.minimum(history.values, history.scale.cap) / history.scale.mean
                )
            elif history.counts is not None:
                weights = weights * history.counts
        items = len(self.loyalty)
        links = history.matrix._replace(values=weights.astype(np.float32))
        return LinkedScores(links, from_scipy(identity(items)), items)


def _decayed_times(users: Users, half_life: float) -> np.ndarray | float:
    """For each entry, its distinct times, each counted with the weight of its age."""
    history, clock = users.block.history, users.clock
    if not clock or history.times is None:
        return 1.0
    decay = clock.decay(half_life)
    counts = decay[clock.ticks(history.times)]
    if (earlier := history.earlier) is not None:
        counts = counts + earlier.row_sums(decay[clock.ticks(earlier.values)])
    return counts
