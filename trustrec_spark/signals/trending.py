"""What is the same for every user: an item's popularity, lately and ever, its age and quality."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.signals.scores import ItemScores, Scores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.ranking import RankingFactors

_PRIOR_VOTES = 5  # an item's mean value is pulled towards the mean of all by so many
_ABSURD = 1e12  # no mean rating is so large


@dataclass
class Trending(Signal):
    table: np.ndarray  # terms × items

    name = "trending"
    terms = (
        Term("popularity", (-0.25, 0.1)),
        Term("short_trend", (0.4, 0.1)),
        Term("long_trend", (0.0, 0.0)),
        Term("light_users", (0.2, 0.7)),
        Term("first_visits", (0.0, 0.0)),
        Term("loyalty", (0.1, 0.0)),
        Term("novelty", (0.1, 0.0)),
        Term("quality", (0.1, 0.1)),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self:
        seen = data.activity
        rows = [
            np.log1p(seen.positives),
            np.log1p(3 * seen.short),
            np.log1p(3 * seen.long),
            np.log1p(20 * seen.light),
            np.log1p(3 * seen.first_visits),
            np.log(seen.loyalty) * seen.returns.any(),
            -np.log(seen.ages + 0.01) * bool(data.statistics.clock),
            _quality(data),
        ]
        return cls(np.array(rows, np.float32))

    def scores(self, term: str, users: Users) -> Scores:
        return ItemScores(self.table[[each.name for each in self.terms].index(term)])


def _quality(data: PackedRatings) -> np.ndarray:
    """In standard deviations: the catalogue's mean rating where it has one, or the rows' mean."""
    seen, features = data.activity, data.catalog.features
    own = seen.surplus / (seen.votes + _PRIOR_VOTES) / (data.statistics.scale.deviation or 1)
    means, votes = (_numbers(features, name) for name in ("mean_rating", "votes"))
    is_given = np.abs(means) < _ABSURD
    if is_given.any():  # so that a stray, such as 999 for "unknown", does not flatten the others
        low, high = np.quantile(means[is_given], [0.01, 0.99], method="nearest")
        means = np.clip(means, 2 * low - high, 2 * high - low)
    if is_given.any() and (deviation := means[is_given].std()):
        trust = np.where(votes >= 0, 1 - _PRIOR_VOTES / (np.abs(votes) + _PRIOR_VOTES), 1)
        own = np.where(is_given, trust * (means - means[is_given].mean()) / deviation / 2, own)
    return np.clip(own, -2, 2)


def _numbers(features: pa.Table, name: str) -> np.ndarray:
    if name not in features.column_names:
        return np.full(len(features), np.nan)
    return np.asarray(features[name].cast(pa.float64()), float)
