"""The rating objective without `regParam`: variational Bayes estimates the penalties.

q and p have a Gaussian posterior with one variance for each cell. Each side's variances enter the
other side's update, and the noise and the priors are estimated anew every round.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trustrec_spark.data.statistics import Statistics
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Pace, Settings, rows_or, squares
from trustrec_spark.trustsvd.gradients import Totals
from trustrec_spark.trustsvd.rating import (
    BIASES,
    ITEM_BIAS,
    USER_BIAS,
    Penalties,
    RatingFactors,
    random_start,
    usual_variances,
)
from trustrec_spark.trustsvd.user_solver import CURVATURE, GRADIENT, MISFIT, ItemSide


@dataclass(frozen=True)
class BayesRatingFactors(RatingFactors):
    item_tables = ("q", "q_variance", "y")

    q_variance: np.ndarray
    noise_precision: float
    bias_precision: float  # of b_u
    precisions: np.ndarray  # of each column of q
    trend: np.ndarray  # an item's prior mean is trend[0] + trend[1] · (log(votes) − 1)

    @classmethod
    def start(
        cls, statistics: Statistics, trustees: int, settings: Settings, strong: bool = False
    ) -> Self:
        """A `strong` start expects a few factors to explain nearly everything."""
        rank = cls.rank_for(statistics, settings)
        variances = usual_variances(rank)
        if strong:
            count = constants.STRONG_FACTORS
            variances[BIASES : BIASES + min(rank, count)] = 1 / count
        start = random_start(statistics, trustees, rank, variances, settings.seed)
        return cls(
            **start,
            q_variance=np.zeros_like(start["q"]),
            noise_precision=constants.FIRST_NOISE_PRECISION,
            bias_precision=constants.FIRST_USER_BIAS_PRECISION,
            precisions=1 / variances,
            trend=np.zeros((2, len(variances)), np.float32),
        ).retuned(statistics, settings)

    def retuned(self, statistics: Statistics, settings: Settings) -> Self:
        precisions = self.precisions.copy()
        precisions[ITEM_BIAS] = 1 / _item_bias_variance(statistics)
        return replace(super().retuned(statistics, settings), precisions=precisions)

    def moved(self, items: np.ndarray, trustees: np.ndarray, statistics: Statistics) -> Self:
        variances = rows_or(self.q_variance, items, self._item_mask / self.precisions)
        return replace(super().moved(items, trustees, statistics), q_variance=variances)

    def shapes(self, items: int, trustees: int) -> dict[str, list[tuple[int, ...]]]:
        return super().shapes(items, trustees) | {
            "q_variance": [(items, self.width)],
            "precisions": [(self.width,)],
            "trend": [(2, self.width)],
        }

    def chosen(self) -> dict[str, Any]:
        noise = self.scale.deviation / np.sqrt(self.noise_precision)
        return super().chosen() | {"noise": float(noise)}

    def prior_means(self, votes: np.ndarray) -> np.ndarray:
        means = _trend_design(votes) @ self.trend
        means[:, USER_BIAS] = 1
        return means

    def item_side(self) -> ItemSide:
        users = self._user_precisions, self._user_mask
        side = self._item_side(*users, self.noise_precision, per_rating=False)
        return side._replace(q_variance=self.q_variance)

    def loss(self, totals: Totals, statistics: Statistics) -> float:
        """The negative evidence lower bound per rating, without its constant."""
        users, ratings = totals["counts"][0]
        twice = self._penalised_error(totals, statistics) - ratings * np.log(self.noise_precision)
        user_sums, user_logs = totals["variances"]
        twice += _divergence(user_sums, user_logs, users, self._user_precisions) @ self._user_mask
        variances = np.maximum(self.q_variance, 1e-6 / self.precisions)  # zero at the start
        sums = variances.sum(axis=0, dtype=float), np.log(variances).sum(axis=0, dtype=float)
        twice += _divergence(*sums, len(self.q), self.precisions) @ self._item_mask
        return float(twice / 2 / ratings)

    def stepped(self, totals: Totals, statistics: Statistics, pace: Pace) -> Self:
        new = self._with_variances_and_trend(totals, statistics, pace)
        new = new._newton_step(totals, statistics, pace)._with_noise(totals)
        # In the first rounds q is still mostly its random start, and says nothing about the priors.
        return new._with_priors(totals, statistics) if pace.momentum else new

    def _with_variances_and_trend(self, totals: Totals, statistics: Statistics, pace: Pace) -> Self:
        """The trend is a ridge regression on where each item's own ratings would put it."""
        bands = totals["items"].reshape(len(self.q), -1, self.width)
        variance = self._item_mask / (bands[:, CURVATURE] + self.precisions)
        weights = bands[:, CURVATURE] * variance  # near 1 for an item with many ratings
        apart = self.q - self.prior_means(statistics.votes)
        residuals = weights * apart + bands[:, GRADIENT] * variance
        design, ridge = _trend_design(statistics.votes), constants.TREND_PRECISION
        products = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
        normal = (weights.T @ products).reshape(-1, 2, 2) + ridge * np.eye(2)
        gradient = residuals.T @ design - ridge * self.trend.T
        change = np.linalg.solve(normal, gradient[:, :, None])[:, :, 0]
        trend = self.trend + min(pace.step, 1.0) * change.T * self._item_mask
        return replace(self, q_variance=variance, trend=trend.astype(np.float32))

    def _with_noise(self, totals: Totals) -> Self:
        ratings, errors = totals["counts"][0, 1], totals["loss"][0, MISFIT] / self.noise_precision
        # One more rating with an error of 1 keeps the precision finite where the fit is perfect.
        return replace(self, noise_precision=float((ratings + 1) / (errors + 1)))

    def _with_priors(self, totals: Totals, statistics: Statistics) -> Self:
        apart = self.q - self.prior_means(statistics.votes)
        variances = (squares(apart) + self.q_variance.sum(axis=0, dtype=float)) / len(apart)
        variances[ITEM_BIAS] = 1 / self.precisions[ITEM_BIAS]
        # MacKay's update: the number of well-determined biases over the sum of their squares.
        determined = (
            totals["counts"][0, 0] - self.bias_precision * totals["variances"][0, USER_BIAS]
        )
        bias_squares = totals["gramian"][USER_BIAS, USER_BIAS]
        return replace(
            self,
            bias_precision=float((determined + 1) / (bias_squares + constants.USUAL_BIAS_VARIANCE)),
            precisions=(1 / np.where(self._item_mask > 0, variances + 1e-7, 1)).astype(np.float32),
        )

    def _penalties(self, totals: Totals, statistics: Statistics) -> Penalties:
        # p is solved anew after each step, and takes back a change of y unless the user's ratings
        # fix it. So the curvature in y is the share of p's prior variance that the ratings remove.
        removed = 1 - totals["variances"][0] / totals["counts"][0, 0]
        curvature = np.clip(constants.Y_DAMPING * removed, constants.LEAST_Y_CURVATURE, 1)
        return Penalties(
            q_rows=np.ones(len(self.q), np.float32),
            q_columns=self.precisions,
            y=np.full((len(self.q), 1), constants.Y_PENALTY, np.float32),
            w=np.full((len(self.w), 1), constants.W_PENALTY, np.float32),
            y_curvature=curvature.astype(np.float32),
        )

    @property
    def _user_precisions(self) -> np.ndarray:
        precisions = np.ones(self.width, np.float32)
        precisions[[USER_BIAS, ITEM_BIAS]] = self.bias_precision, constants.SENSITIVITY_PRECISION
        return precisions

    @property
    def _user_mask(self) -> np.ndarray:
        return self._mask(USER_BIAS, ITEM_BIAS)


def _item_bias_variance(statistics: Statistics) -> float:
    """The share of the ratings' variance that lies between items, by the method of moments.

    A likelihood would be ruled by items with one rating, which cannot tell bias from noise.
    """
    several, scale = statistics.votes > 1, statistics.scale
    votes, extra = statistics.votes[several], constants.USUAL_BIAS_ITEMS
    noise = statistics.item_scatter[several] / (votes - 1) / votes
    between = ((statistics.item_means[several] - scale.mean) ** 2 - noise).sum()
    between = between / (scale.deviation**2 or 1.0) + constants.USUAL_BIAS_VARIANCE * extra
    return float(np.clip(between / (len(votes) + extra), constants.LEAST_BIAS_VARIANCE, 1))


def _trend_design(votes: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(votes, 1))
    return np.stack([np.ones(len(votes)), logs - 1], axis=1).astype(np.float32)


def _divergence(
    sums: np.ndarray, logs: np.ndarray, rows: float, precisions: np.ndarray
) -> np.ndarray:
    """Per column, twice the part of the KL divergence from the prior that the variances cause."""
    return precisions * sums - logs - rows * (np.log(precisions) + 1)
