"""The rating objective: squared error on standardised ratings.

Column 0 of a vector is the user's bias (q holds 1 there), and column 1 is the item's (z holds about
1 there). The factors follow. This module has what both ways of choosing the penalties share, and
the plain one, where `regParam` gives them. rating_bayes.py has the default, which estimates them.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from trustrec_spark.data.statistics import Statistics
from trustrec_spark.numerics.simd import padded
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import (
    Factors,
    Pace,
    Settings,
    follower_counts,
    newton_directions,
    rows_or,
    squares,
)
from trustrec_spark.trustsvd.gradients import Totals
from trustrec_spark.trustsvd.user_solver import (
    FREE,
    OFFSET,
    PRECISION,
    Y_GRADIENT,
    ItemSide,
    Response,
)

USER_BIAS, ITEM_BIAS, BIASES = 0, 1, 2


@dataclass(frozen=True)
class RatingFactors(Factors):
    name = "rating"
    tolerances = constants.RATING_TOLERANCES

    y: np.ndarray  # has no rows without `implicitItems`

    @staticmethod
    def rank_for(statistics: Statistics, settings: Settings) -> int:
        return settings.rank or constants.RATING_RANKS[statistics.ratings >= constants.SMALL_DATA]

    @classmethod
    def broadcast_bytes(cls, statistics: Statistics, trustees: int, settings: Settings) -> int:
        tables = len(cls.item_tables) - (not settings.implicit_items)
        width = padded(cls.rank_for(statistics, settings) + BIASES)
        return 4 * width * (tables * len(statistics.votes) + trustees)

    @property
    def width(self) -> int:
        return padded(self.rank + BIASES)

    @property
    def deviation(self) -> float:
        return self.scale.deviation or 1.0

    def in_rating_units(self) -> np.ndarray:
        """q with a last row for unknown items; times `with_mean(z)` it is the predicted rating."""
        return np.vstack([self.q, self.prior_means(np.ones(1))]) * np.float32(self.deviation)

    def with_mean(self, vectors: np.ndarray) -> np.ndarray:
        vectors[:, USER_BIAS] += self.scale.mean / self.deviation
        return vectors

    def prior_means(self, votes: np.ndarray) -> np.ndarray:
        """What the penalty pulls each item's row of q towards."""
        means = np.zeros((len(votes), self.width), np.float32)
        means[:, USER_BIAS] = 1
        return means

    def retuned(self, statistics: Statistics, settings: Settings) -> Self:
        y = self.y if len(self.y) else np.zeros_like(self.q)
        retuned = super().retuned(statistics, settings)
        return replace(retuned, y=y if settings.implicit_items else y[:0])

    def moved(self, items: np.ndarray, trustees: np.ndarray, statistics: Statistics) -> Self:
        return replace(
            self,
            q=rows_or(self.q, items, self.prior_means(statistics.votes)),
            w=rows_or(self.w, trustees),
            y=rows_or(self.y, items) if len(self.y) else self.y,
        )

    def shapes(self, items: int, trustees: int) -> dict[str, list[tuple[int, ...]]]:
        return super().shapes(items, trustees) | {"y": [(items, self.width), (0, self.width)]}

    @abstractmethod
    def _penalties(self, totals: Totals, statistics: Statistics) -> "Penalties":
        """The penalties on q, y and w."""

    def _item_side(
        self, precisions: np.ndarray, free: np.ndarray, confidence: float, per_rating: bool
    ) -> ItemSide:
        columns = np.zeros((4, self.width), np.float32)
        columns[PRECISION], columns[FREE], columns[OFFSET, ITEM_BIAS] = precisions, free, 1
        response = Response(
            bounds=(-np.inf, float(self.scale.cap)),
            confidence=(confidence, 0.0),
            target=(-self.scale.mean / self.deviation, 1 / self.deviation),
        )
        tables = self.q, self.q[:0], self.y, self.w
        return ItemSide(*tables, columns, response, 0.0, self.trust_weight, per_rating)

    def _penalised_error(self, totals: Totals, statistics: Statistics) -> float:
        """Twice the squared errors plus all penalties."""
        penalties = self._penalties(totals, statistics)
        apart = squares(self.q - self.prior_means(statistics.votes), penalties.q_rows)
        twice = totals["loss"].sum() + apart @ (penalties.q_columns * self._item_mask)
        twice += squares(self.w, penalties.w).sum()
        return float(twice + (squares(self.y, penalties.y).sum() if len(self.y) else 0))

    def _newton_step(self, totals: Totals, statistics: Statistics, pace: Pace) -> Self:
        penalties, factors = self._penalties(totals, statistics), self._mask()
        apart = self.q - self.prior_means(statistics.votes)
        directions = {
            "q": newton_directions(
                totals["items"],
                totals["item_weights"],
                apart * (penalties.q_rows[:, None] * penalties.q_columns),
                penalties.q_rows,
                # A huge curvature keeps the fixed columns out of the step.
                np.stack([penalties.q_columns, 1e20 * (1 - self._item_mask)]),
                1.0,
            ),
            "w": self.w_direction(totals, penalties.w) * factors,
        }
        directions["q"] *= self._item_mask
        if len(self.y):
            gradient = totals["items"].reshape(len(self.q), -1, self.width)[:, Y_GRADIENT]
            curvature = statistics.votes.astype(np.float32)[:, None] * penalties.y_curvature
            directions["y"] = (
                (gradient - penalties.y * self.y) * factors / (curvature + penalties.y)
            )
        return self.with_step(directions, pace)

    def _mask(self, *biases: int) -> np.ndarray:
        """1 in the columns of the factors and of those biases."""
        mask = np.zeros(self.width, np.float32)
        mask[[*biases, *range(BIASES, BIASES + self.rank)]] = 1
        return mask

    @property
    def _item_mask(self) -> np.ndarray:
        return self._mask(ITEM_BIAS)


class Penalties(NamedTuple):
    q_rows: np.ndarray  # the penalty on a cell of q is its row's number times its column's
    q_columns: np.ndarray
    y: np.ndarray  # a column, with a number for each row
    w: np.ndarray
    y_curvature: np.ndarray  # of the error in y, per rating and column


def usual_variances(rank: int) -> np.ndarray:
    """By column, the prior variance of q that training starts with."""
    variances = np.ones(padded(rank + BIASES), np.float32)
    variances[BIASES : BIASES + rank] = constants.FACTOR_VARIANCE / rank
    return variances


def random_start(
    statistics: Statistics, trustees: int, rank: int, variances: np.ndarray, seed: int
) -> dict[str, Any]:
    """The fields of RatingFactors, before `retuned`."""
    shape = len(statistics.votes), len(variances)
    q = np.random.default_rng(seed).standard_normal(shape, np.float32) * np.sqrt(variances)
    q[:, USER_BIAS], q[:, ITEM_BIAS], q[:, BIASES + rank :] = 1, 0, 0
    w = np.zeros((trustees, shape[1]), np.float32)
    return {"rank": rank, "scale": statistics.scale, "q": q, "w": w, "y": q[:0]}


@dataclass(frozen=True)
class RidgeRatingFactors(RatingFactors):
    """Each row costs `regParam` for each of its ratings, as in ALS."""

    item_tables = ("q", "y")

    @classmethod
    def start(cls, statistics: Statistics, trustees: int, settings: Settings) -> Self:
        rank = cls.rank_for(statistics, settings)
        start = random_start(statistics, trustees, rank, usual_variances(rank), settings.seed)
        return cls(**start).retuned(statistics, settings)

    def chosen(self) -> dict[str, Any]:
        return super().chosen() | {"regParam": self.penalty}

    def item_side(self) -> ItemSide:
        return self._item_side(self._columns, self._mask(USER_BIAS), 1.0, per_rating=True)

    def loss(self, totals: Totals, statistics: Statistics) -> float:
        return self._penalised_error(totals, statistics) / 2 / float(totals["counts"][0, 1])

    def stepped(self, totals: Totals, statistics: Statistics, pace: Pace) -> Self:
        return self._newton_step(totals, statistics, pace)

    def _penalties(self, totals: Totals, statistics: Statistics) -> Penalties:
        penalty, counts = self._columns[0], statistics.votes + constants.SPARE_RATINGS
        return Penalties(
            q_rows=counts.astype(np.float32),
            q_columns=self._columns,
            y=penalty * counts.astype(np.float32)[:, None],
            w=penalty * follower_counts(totals),
            y_curvature=self._columns
            * np.float32(statistics.user_degree + constants.SPARE_RATINGS),
        )

    @property
    def _columns(self) -> np.ndarray:
        return np.full(self.width, max(self.penalty or 0, constants.LEAST_PENALTY), np.float32)
