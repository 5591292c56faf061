"""The ranking objective: every pair is fitted, unobserved ones as weak zeros.

q is kept in the eigenbasis of its Gramian, so that the sum over all pairs is a diagonal term in
each user's solve. There is no y term: here p already is a function of the user's items.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from trustrec_spark.data.scale import COUNTS, LIKES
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
from trustrec_spark.trustsvd.user_solver import FLOOR, FREE, PRECISION, ItemSide, Response


@dataclass(frozen=True)
class RankingFactors(Factors):
    """With penalties that follow the data. The subclass below takes them from `regParam`."""

    name = "ranking"
    item_tables = ("q",)
    tolerances = constants.RANKING_TOLERANCES
    per_rating: ClassVar[bool] = False  # whether the penalty on p is for each of the user's ratings

    eigenvalues: np.ndarray  # of qᵀq
    confidence: float = 0.0  # α, the mean extra weight of an observed pair
    shrinkage: float = 0.0  # the penalty on p

    @classmethod
    def start(cls, statistics: Statistics, trustees: int, settings: Settings) -> Self:
        rank = settings.rank or constants.RANKING_RANK
        q = np.zeros((len(statistics.votes), padded(rank)), np.float32)
        random = np.random.default_rng(settings.seed)
        q[:, :rank] = random.standard_normal((len(q), rank), np.float32)
        w = np.zeros((trustees, q.shape[1]), np.float32)
        factors = cls(rank, statistics.scale, q, w, np.zeros(0)).retuned(statistics, settings)
        typical = factors.shrinkage * (statistics.ratings / statistics.users) ** cls.per_rating
        q *= np.sqrt(typical * statistics.votes / statistics.ratings)[:, None]
        return factors._rotated()

    @classmethod
    def broadcast_bytes(cls, statistics: Statistics, trustees: int, settings: Settings) -> int:
        width = padded(settings.rank or constants.RANKING_RANK)
        return 4 * width * (len(statistics.votes) + trustees)

    @property
    def width(self) -> int:
        return padded(self.rank)

    def retuned(self, statistics: Statistics, settings: Settings) -> Self:
        """The sparser the part of the matrix where the ratings lie, the more an observed pair must
        weigh against the zeros around it."""
        density = min(1.0, statistics.user_degree * statistics.item_degree / statistics.ratings)
        confidence = float(constants.CONFIDENCE / np.sqrt(density))
        new = replace(super().retuned(statistics, settings), confidence=confidence)
        return replace(new, shrinkage=new._shrinkage_for(statistics))

    def for_share(self, share: float) -> Self:
        """For training on only that share of the ratings: the penalty shrinks along with them."""
        return self if self.per_rating else replace(self, shrinkage=self.shrinkage * share)

    def moved(self, items: np.ndarray, trustees: np.ndarray, statistics: Statistics) -> Self:
        new = replace(self, q=rows_or(self.q, items), w=rows_or(self.w, trustees))
        return new if np.count_nonzero(items >= 0) == len(self.q) else new._rotated()

    def shapes(self, items: int, trustees: int) -> dict[str, list[tuple[int, ...]]]:
        return super().shapes(items, trustees) | {"eigenvalues": [(self.width,)]}

    def chosen(self) -> dict[str, Any]:
        penalty = {"regParam": self.penalty} if self.per_rating else {"penalty": self.shrinkage}
        return super().chosen() | {"confidence": self.confidence} | penalty

    def item_side(self) -> ItemSide:
        columns = np.zeros((4, self.width), np.float32)
        columns[FLOOR], columns[PRECISION] = self.eigenvalues, self.shrinkage
        columns[FREE, : self.rank] = 1
        tables = self.q, self.q[:0], self.q[:0], self.w
        return ItemSide(*tables, columns, self._response(), 1.0, self.trust_weight, self.per_rating)

    def loss(self, totals: Totals, statistics: Statistics) -> float:
        """As a share of the loss of predicting zero everywhere."""
        twice = totals["loss"].sum() + squares(self.q, self._q_penalties(statistics)).sum()
        twice += squares(self.w, self._w_penalties(totals)).sum()
        return float(twice / (totals["counts"][0, 1] + totals["item_weights"].sum(dtype=float)))

    def stepped(self, totals: Totals, statistics: Statistics, pace: Pace) -> Self:
        directions = {
            "q": self._q_direction(totals, statistics, constants.RANKING_DAMPING),
            "w": self.w_direction(totals, self._w_penalties(totals)),
        }
        new = self.with_step(directions, pace)
        return new._rotated(new._stretch(totals, statistics, pace))

    def with_new_items(self, totals: Totals, statistics: Statistics, new: np.ndarray) -> Self:
        """Fit the marked rows, which are zero, to their users. All others stay as they are."""
        change = self._q_direction(totals, statistics, 1.0) * new[:, None]
        return replace(self, q=self.q + change)._rotated()

    def _response(self) -> Response:
        scale, even = self.scale, (self.confidence, 0.0)
        plain = Response((float(scale.floor), float(scale.cap)), even, (1.0, 0.0), scale.threshold)
        if scale.kind == LIKES and scale.high > 0:
            return plain._replace(target=(0.0, 1 / scale.high))
        if scale.kind == COUNTS and scale.mean > 0:
            # A thousand plays are not a thousand times the evidence of one.
            return plain._replace(confidence=(0.0, self.confidence / scale.mean**0.25), damped=True)
        if lowest := constants.LOWEST_RATING_STRENGTH * (scale.cap - scale.floor):
            slope = self.confidence / (max(scale.mean - scale.floor, 0) + lowest)
            return plain._replace(confidence=(slope * (lowest - scale.floor), slope))
        return plain

    def _q_direction(self, totals: Totals, statistics: Statistics, damping: float) -> np.ndarray:
        gramian, penalties = totals["gramian"].astype(np.float32), self._q_penalties(statistics)
        decay = self.q @ gramian
        decay += penalties[:, None] * self.q
        columns = np.stack([np.ones(len(gramian), np.float32), np.diag(gramian)])
        sums = totals["items"], totals["item_weights"]
        return newton_directions(*sums, decay, penalties, columns, damping)

    def _rotated(self, stretch: np.ndarray | None = None) -> Self:
        """Stretch the columns of q, and rotate every table into the eigenbasis of its Gramian."""
        width, rank = self.width, self.rank
        stretch = np.ones(width) if stretch is None else stretch
        gramian = (self.q.T @ self.q) * np.outer(stretch, stretch)
        values, basis = np.zeros(width), np.eye(width)
        if np.isfinite(gramian).all():  # else the next round finds that the step diverged
            ascending, vectors = np.linalg.eigh(gramian[:rank, :rank])
            values[:rank], basis[:rank, :rank] = np.maximum(ascending[::-1], 0), vectors[:, ::-1]
        maps = {"q": stretch[:, None] * basis, "w": basis / stretch[:, None]}
        maps = {name: matrix.astype(np.float32) for name, matrix in maps.items()}
        return replace(
            self,
            q=self.q @ maps["q"],
            w=self.w @ maps["w"],
            velocities={name: change @ maps[name] for name, change in self.velocities.items()},
            eigenvalues=values,
        )

    def _shrinkage_for(self, statistics: Statistics) -> float:
        """An L2 penalty on both sides subtracts itself from each singular value, and those of
        sampling noise reach about √(user degree) + √(item degree)."""
        noise = np.sqrt(statistics.user_degree) + np.sqrt(statistics.item_degree)
        return float(
            constants.NOISE_MARGIN * noise * (1 + self.confidence) ** constants.NOISE_POWER
        )

    def _q_penalties(self, statistics: Statistics) -> np.ndarray:
        relative = np.maximum(statistics.votes, 1) / statistics.item_degree
        return (self.shrinkage * relative**constants.POPULARITY_POWER).astype(np.float32)

    def _w_penalties(self, totals: Totals) -> np.ndarray:
        return np.full((len(self.w), 1), constants.W_PENALTY * self.shrinkage, np.float32)

    def _stretch(self, totals: Totals, statistics: Statistics, pace: Pace) -> np.ndarray | None:
        """Stretching a column of q and shrinking that of z changes no score. Gradient steps take
        long to find the stretch at which the two penalties balance, but it has a closed form."""
        on_users = self.shrinkage * np.diag(totals["gramian"].astype(np.float32)) + 1e-6
        on_items = squares(self.q, self._q_penalties(statistics)) + 1e-6
        rate = constants.BALANCING_RATE * min(pace.step, constants.SAFE_STEP)
        return (on_users / on_items) ** rate


@dataclass(frozen=True)
class RidgeRankingFactors(RankingFactors):
    """Each row costs `regParam` for each of its ratings, as in ALS."""

    per_rating = True

    def _shrinkage_for(self, statistics: Statistics) -> float:
        return max(self.penalty or 0.0, constants.LEAST_PENALTY) * (1 + self.confidence)

    def _q_penalties(self, statistics: Statistics) -> np.ndarray:
        return (self.shrinkage * (statistics.votes + constants.SPARE_RATINGS)).astype(np.float32)

    def _w_penalties(self, totals: Totals) -> np.ndarray:
        return np.float32(self.shrinkage) * follower_counts(totals)

    def _stretch(self, totals: Totals, statistics: Statistics, pace: Pace) -> None:
        return None  # the sums do not hold the users' penalties by column
