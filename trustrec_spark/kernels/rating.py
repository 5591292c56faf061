"""The rating objective: squared error on standardised ratings.

Without `regParam` the penalties are estimated by variational Bayes: each side carries its
posterior variance into the other's update, and the noise and the priors are re-estimated every
round. Column 0 of a vector is the user's bias (q holds 1 there), and column 1 the item's
(z holds about 1).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trustrec_spark.kernels.factors import (
    Factors,
    Pace,
    Settings,
    newton_directions,
    rows_or,
    squares,
)
from trustrec_spark.kernels.lanes import padded
from trustrec_spark.kernels.profile import Profile
from trustrec_spark.kernels.totals import Totals
from trustrec_spark.kernels.users import (
    CURVATURE,
    FREE,
    GRADIENT,
    MISFIT,
    OFFSET,
    PRECISION,
    SPARE_RATINGS,
    Y_GRADIENT,
    Response,
    Terms,
)

USER_BIAS, ITEM_BIAS, BIASES = 0, 1, 2
_Y_PENALTY = 5.0  # y and w are point estimates, so they are held tighter than p, whose penalty is 1
_W_PENALTY = 5.0
_BOLD_FACTORS = 3
_FACTOR_VARIANCE = 0.12  # first guess at the share of the variance that the factors explain
_DECAY = 0.3  # factor f starts with a variance of f to the minus this power
_SENSITIVITY_PENALTY = 25.0  # users heed b_i more or less, by about ±20%


def rank_for(profile: Profile) -> int:
    """Few ratings support few factors. With the two biases these fill whole SIMD lanes."""
    return 14 if profile.ratings < 1_000_000 else 30


@dataclass(frozen=True)
class RatingFactors(Factors):
    name = "rating"
    item_tables = ("q", "q_variance", "y")
    tolerances = (6e-4, 9e-3)

    q_variance: np.ndarray
    y: np.ndarray
    noise_precision: float
    bias_precision: float  # of b_u
    precisions: np.ndarray  # of each column of q
    trend: np.ndarray  # an item's prior mean is trend[0] + trend[1] · log(votes)

    @classmethod
    def start(
        cls, profile: Profile, trustees: int, settings: Settings, bold: bool = False
    ) -> "RatingFactors":
        """Real ratings are mostly noise, and a start that expects so predicts best. But on few
        ratings it can miss even a strong pattern, which a `bold` start then finds."""
        rank = settings.rank or rank_for(profile)
        shape = (len(profile.votes), padded(rank + BIASES))
        variances = _usual_variances(rank, shape[1])
        if bold:
            variances[BIASES : BIASES + min(rank, _BOLD_FACTORS)] = 1 / _BOLD_FACTORS
        q = np.random.default_rng(settings.seed).standard_normal(shape, np.float32)
        q *= np.sqrt(variances) * _factor_mask(rank, shape[1])
        q[:, USER_BIAS] = 1
        none = np.zeros((0, shape[1]), np.float32)
        return cls(
            *(rank, profile.scale, None, 0.0, 1.0),
            q=q,
            w=np.zeros((trustees, shape[1]), np.float32),
            q_variance=none,
            y=none,
            noise_precision=1.5,
            bias_precision=5.0,
            precisions=1 / variances,
            trend=np.zeros((2, shape[1]), np.float32),
        ).retuned(profile, settings)

    @staticmethod
    def broadcast_bytes(profile: Profile, trustees: int, settings: Settings) -> int:
        tables = 1 + (settings.penalty is None) + settings.implicit_items
        width = padded((settings.rank or rank_for(profile)) + BIASES)
        return 4 * width * (tables * len(profile.votes) + trustees)

    def retuned(self, profile: Profile, settings: Settings) -> "RatingFactors":
        def table(current: np.ndarray, wanted: bool) -> np.ndarray:
            return (current if len(current) else np.zeros_like(self.q)) if wanted else current[:0]

        automatic, precisions = settings.penalty is None, self.precisions.copy()
        precisions[ITEM_BIAS] = 1 / profile.share_between_items()
        return replace(
            self,
            scale=profile.scale,
            penalty=settings.penalty,
            trust_weight=float(settings.trust_weight or 0),
            mean_trust=profile.mean_trust,
            precisions=precisions,
            q_variance=table(self.q_variance, automatic),
            y=table(self.y, settings.implicit_items),
            noise_precision=self.noise_precision if automatic else 1.0,
            trend=self.trend * np.float32(automatic),
        )

    def moved(self, items: np.ndarray, trustees: np.ndarray, profile: Profile) -> "RatingFactors":
        prior_variance = self._item_mask / self.precisions
        return replace(
            self,
            q=rows_or(self.q, items, self._prior_means(profile.votes)),
            w=rows_or(self.w, trustees),
            y=rows_or(self.y, items) if len(self.y) else self.y,
            q_variance=(
                rows_or(self.q_variance, items, prior_variance)
                if len(self.q_variance)
                else self.q_variance
            ),
        )

    def chosen(self) -> dict[str, Any]:
        noise = self.scale.deviation / np.sqrt(self.noise_precision)
        estimated = {"noise": float(noise)} if self.penalty is None else {"regParam": self.penalty}
        return {"rank": self.rank, "trustRegParam": self.trust_weight, **estimated}

    @property
    def deviation(self) -> float:
        return self.scale.deviation or 1.0

    def in_rating_units(self) -> np.ndarray:
        """q with a last row for unknown items; times `with_mean(z)` it is the predicted rating."""
        return np.vstack([self.q, self._prior_means(np.ones(1))]) * np.float32(self.deviation)

    def with_mean(self, vectors: np.ndarray) -> np.ndarray:
        vectors[:, USER_BIAS] += self.scale.mean / self.deviation
        return vectors

    def terms(self) -> Terms:
        columns = np.zeros((4, self.q.shape[1]), np.float32)
        columns[PRECISION] = self._user_precisions
        columns[OFFSET, ITEM_BIAS] = 1
        columns[FREE] = self._user_mask
        return Terms(
            *(self.q, self.q_variance, self.y, self.w, columns),
            response=Response(
                bounds=(-np.inf, float(self.scale.cap)),
                confidence=(self.noise_precision, 0.0),
                target=(-self.scale.mean / self.deviation, 1 / self.deviation),
            ),
            base=0.0,
            trust_weight=self.trust_weight,
            per_rating=self.penalty is not None,
        )

    def loss(self, totals: Totals, profile: Profile) -> float:
        users, ratings = totals["counts"][0]
        rows, columns = self._q_penalties(profile)
        apart = squares(self.q - self._prior_means(profile.votes), rows)
        twice = totals["loss"].sum() + apart @ (columns * self._item_mask)
        twice += squares(self.w, self._w_penalties(totals)).sum()
        if len(self.y):
            twice += squares(self.y, self._y_penalties(profile)).sum()
        if self.penalty is None:
            twice -= ratings * np.log(self.noise_precision)
            twice += (
                _doubt(totals["variances"][0], totals["variances"][1], users, self._user_precisions)
                @ self._user_mask
            )
            variances = np.maximum(self.q_variance, 1e-6 / self.precisions)
            sums = variances.sum(axis=0, dtype=float), np.log(variances).sum(axis=0, dtype=float)
            twice += _doubt(*sums, len(self.q), self.precisions) @ self._item_mask
        return float(twice / 2 / ratings)

    def stepped(self, totals: Totals, profile: Profile, pace: Pace) -> "RatingFactors":
        width = self.q.shape[1]
        bands = totals["items"].reshape(len(self.q), -1, width)
        rows, columns = self._q_penalties(profile)
        new = self if self.penalty is not None else self._with_posterior(bands, profile, pace)
        means = new._prior_means(profile.votes)
        direction = newton_directions(
            totals["items"],
            totals["item_weights"],
            (self.q - means) * (rows[:, None] * columns),
            rows,
            np.stack([columns, 1e20 * (1 - self._item_mask)]),  # fixed columns are infinitely stiff
            1.0,
        )
        factors = _factor_mask(self.rank, width)
        direction *= self._item_mask
        changes = {
            "q": self.velocity("q", direction, pace),
            "w": self.velocity(
                "w", self.w_direction(totals, self._w_penalties(totals)) * factors, pace
            ),
        }
        if len(self.y):
            penalties = self._y_penalties(profile)
            curvature = profile.votes.astype(np.float32)[:, None] * self._y_curvature(
                totals, profile
            )
            direction = (
                (bands[:, Y_GRADIENT] - penalties * self.y) * factors / (curvature + penalties)
            )
            changes["y"] = self.velocity("y", direction, pace)
        tables: dict[str, Any] = {name: getattr(self, name) + changes[name] for name in changes}
        new = replace(new, velocities=changes, **tables)
        return new if self.penalty is not None else new._with_priors(totals, means, pace)

    def _with_posterior(self, bands: np.ndarray, profile: Profile, pace: Pace) -> "RatingFactors":
        """New variances of q, and the trend fitted to where the data would put each item."""
        variance = self._item_mask / (bands[:, CURVATURE] + self.precisions)
        known = bands[:, CURVATURE] * variance
        pulls = known * (self.q - self._prior_means(profile.votes)) + bands[:, GRADIENT] * variance
        design = _trend_design(profile.votes)
        products = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
        normal = (known.T @ products).reshape(-1, 2, 2) + 5 * np.eye(2)
        change = np.linalg.solve(normal, (pulls.T @ design - 5 * self.trend.T)[:, :, None])[:, :, 0]
        trend = self.trend + min(pace.step, 1.0) * change.T * self._item_mask
        return replace(self, q_variance=variance, trend=trend.astype(np.float32))

    def _with_priors(self, totals: Totals, means: np.ndarray, pace: Pace) -> "RatingFactors":
        (users, ratings), misfit = totals["counts"][0], totals["loss"][0, MISFIT]
        # The extra rating keeps the noise finite where the fit is perfect.
        noise_precision = (ratings + 1) / (misfit / self.noise_precision + 1)
        if not self.velocities or not pace.momentum:  # too early to tell the priors
            return replace(self, noise_precision=float(noise_precision))
        apart = self.q - means
        variances = (squares(apart) + self.q_variance.sum(axis=0, dtype=float)) / len(apart)
        variances[ITEM_BIAS] = 1 / self.precisions[ITEM_BIAS]
        known_users = users - self.bias_precision * totals["variances"][0, USER_BIAS]
        return replace(
            self,
            noise_precision=float(noise_precision),
            bias_precision=float(
                (known_users + 1) / (totals["gramian"][USER_BIAS, USER_BIAS] + 0.2)
            ),
            precisions=(1 / np.where(self._item_mask > 0, variances + 1e-7, 1)).astype(np.float32),
        )

    def _y_curvature(self, totals: Totals, profile: Profile) -> np.ndarray:
        """Per rating. Where the data say little about p, they say as little about y."""
        if self.penalty is not None:
            return np.full(1, self._given * (profile.user_reach + SPARE_RATINGS), np.float32)
        known = 1 - totals["variances"][0] / totals["counts"][0, 0]
        return np.clip(2 * known, 0.05, 1).astype(np.float32)

    def _prior_means(self, votes: np.ndarray) -> np.ndarray:
        means = _trend_design(votes) @ self.trend
        means[:, USER_BIAS] = 1
        return means

    def _q_penalties(self, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        """The penalty on a cell of q is a row's number times a column's."""
        if self.penalty is None:
            return np.ones(len(self.q), np.float32), self.precisions
        return (profile.votes + SPARE_RATINGS).astype(np.float32), self._user_precisions

    def _y_penalties(self, profile: Profile) -> np.ndarray:
        each = (
            np.full(len(self.q), _Y_PENALTY)
            if self.penalty is None
            else self._given * (profile.votes + SPARE_RATINGS)
        )
        return each.astype(np.float32)[:, None]

    def _w_penalties(self, totals: Totals) -> np.ndarray:
        return self.w_penalties(totals, _W_PENALTY, self._given)

    @property
    def _given(self) -> float:
        """`regParam`; zero stands for the least that keeps every solve defined."""
        return max(self.penalty or 0.0, 1e-6)

    @property
    def _user_precisions(self) -> np.ndarray:
        precisions = np.full(
            self.q.shape[1], 1 if self.penalty is None else self._given, np.float32
        )
        if self.penalty is None:
            precisions[USER_BIAS], precisions[ITEM_BIAS] = self.bias_precision, _SENSITIVITY_PENALTY
        return precisions

    @property
    def _user_mask(self) -> np.ndarray:
        return _factor_mask(
            self.rank, self.q.shape[1], USER_BIAS, *[ITEM_BIAS] * (self.penalty is None)
        )

    @property
    def _item_mask(self) -> np.ndarray:
        return _factor_mask(self.rank, self.q.shape[1], ITEM_BIAS)


def _usual_variances(rank: int, width: int) -> np.ndarray:
    """Unequal variances break the symmetry between factors, and keep spare ones harmless."""
    shares = np.arange(1, rank + 1) ** -_DECAY
    variances = np.ones(width, np.float32)
    variances[BIASES : BIASES + rank] = _FACTOR_VARIANCE * shares / shares.sum()
    return variances


def _factor_mask(rank: int, width: int, *also: int) -> np.ndarray:
    mask = np.zeros(width, np.float32)
    mask[[*also, *range(BIASES, BIASES + rank)]] = 1
    return mask


def _trend_design(votes: np.ndarray) -> np.ndarray:
    return np.stack([np.ones(len(votes)), np.log(votes) - 1], axis=1).astype(np.float32)


def _doubt(sums: np.ndarray, logs: np.ndarray, rows: float, precisions: np.ndarray) -> np.ndarray:
    """Twice the variances' share of the divergence between posterior and prior, per column."""
    return precisions * sums - logs - rows * (np.log(precisions) + 1)
