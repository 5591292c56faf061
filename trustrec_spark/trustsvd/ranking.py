"""The ranking objective: every pair is fitted, unobserved ones as weak zeros.

q is kept in the eigenbasis of its Gramian, so that the sum over all pairs is a diagonal term in
each user's solve. There is no y term: here p already is a function of the user's items.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.data.interactions import Interactions
from trustrec_spark.data.scale import COUNTS, LIKES
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.numerics.ids import places_among
from trustrec_spark.numerics.simd import padded
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import (
    Factors,
    Pace,
    Settings,
    follower_counts,
    links_of,
    newton_directions,
    rows_or,
    squares,
)
from trustrec_spark.trustsvd.gradients import Totals
from trustrec_spark.trustsvd.user_solver import FLOOR, FREE, PRECISION, ItemSide, Response


def rank_for(statistics: Statistics) -> int:
    """The sparser the matrix where the ratings lie, the more groups of users it has to tell apart.

    Short histories and rare items cannot support many factors, though. On large data the rank
    falls again, since a round takes time for each rating and memory for each item.
    """
    paths = statistics.user_degree * statistics.item_degree  # from a rating to those near it
    items = max(int(np.sum(statistics.votes >= constants.FEWEST_VOTES)), 1)
    wanted = min(
        constants.FACTORS_PER_GROUP * statistics.ratings / paths,
        constants.RANK_TIMES_RATINGS / statistics.ratings,
        constants.RANK_TIMES_ITEMS / items,
    )
    wanted = min(max(wanted, constants.USUAL_RANK), paths / constants.PATHS_PER_FACTOR)
    return padded(int(np.clip(wanted, *constants.RANKING_RANKS)))


@dataclass(frozen=True)
class RankingFactors(Factors):
    """With penalties that follow the data. The subclass below takes them from `regParam`."""

    name = "ranking"
    item_tables = ("q",)
    tolerances = constants.RANKING_TOLERANCES
    per_rating: ClassVar[bool] = False  # whether the penalty on p is for each of the user's ratings

    eigenvalues: np.ndarray  # of qᵀq
    items: np.ndarray  # ascending: the item of each row of q. Rare items have none.
    confidence: float = 0.0  # α, the mean extra weight of an observed pair
    shrinkage: float = 0.0  # the penalty on p

    @classmethod
    def start(cls, statistics: Statistics, trustees: int, settings: Settings) -> Self:
        rank, items = settings.rank or rank_for(statistics), cls._items_for(statistics)
        q = np.zeros((len(items), padded(rank)), np.float32)
        random = np.random.default_rng(settings.seed)
        q[:, :rank] = random.standard_normal((len(q), rank), np.float32)
        w = np.zeros((trustees, q.shape[1]), np.float32)
        factors = cls(rank, statistics.scale, q, w, np.zeros(0), items)
        factors = factors.retuned(statistics, settings)
        typical = factors.shrinkage * (statistics.ratings / statistics.users) ** cls.per_rating
        q *= np.sqrt(typical * statistics.votes[items] / statistics.ratings)[:, None]
        return factors.rotated()

    @classmethod
    def broadcast_bytes(cls, statistics: Statistics, trustees: int, settings: Settings) -> int:
        width = padded(settings.rank or rank_for(statistics))
        return 4 * width * (len(cls._items_for(statistics)) + trustees)

    @property
    def width(self) -> int:
        return padded(self.rank)

    def retuned(self, statistics: Statistics, settings: Settings) -> Self:
        """The sparser the part of the matrix where the ratings lie, the more an observed pair must
        weigh against the zeros around it."""
        density = min(1.0, statistics.user_degree * statistics.item_degree / statistics.ratings)
        confidence = float(constants.CONFIDENCE / np.sqrt(density))
        new = replace(super().retuned(statistics, settings), confidence=confidence)
        new = replace(new, shrinkage=new._shrinkage_for(statistics))
        return new.for_items(self._items_for(statistics))

    def for_items(self, items: np.ndarray) -> Self:
        """With rows for exactly those items. A new row is zero."""
        if np.array_equal(items, self.items):
            return self
        q = rows_or(self.q, places_among(items, self.items))
        new = replace(self, q=q, items=items.astype(np.int32), velocities={})
        return new if np.isin(self.items, items).all() else new.rotated()

    def moved(self, items: np.ndarray, trustees: np.ndarray, statistics: Statistics) -> Self:
        rows = places_among(items, self.items)
        kept = np.flatnonzero(rows >= 0).astype(np.int32)
        new = replace(self, q=self.q[rows[kept]], items=kept, w=rows_or(self.w, trustees))
        return new if len(kept) == len(self.q) else new.rotated()

    def shapes(self, items: int, trustees: int) -> dict[str, list[tuple[int, ...]]]:
        shapes = super().shapes(min(items, len(self.items)), trustees)
        return shapes | {"eigenvalues": [(self.width,)], "items": [(len(self.q),)]}

    def entries(self, statistics: Statistics) -> int:
        return int(statistics.votes[self.items].sum())

    def fitted_entries(self, history: Interactions) -> tuple[Interactions, np.ndarray | None]:
        if history.items.max(initial=-1) < self._unbroken:
            return history, None
        rows = places_among(history.items, self.items)
        has_row = rows >= 0
        by_row = Interactions(history.matrix._replace(columns=rows), history.weights)
        return by_row.where(has_row), has_row

    @property
    def _unbroken(self) -> int:
        """How many of the first items have the row of their own number."""
        return int(np.count_nonzero(self.items == np.arange(len(self.items))))

    def chosen(self) -> dict[str, Any]:
        penalty = {"regParam": self.penalty} if self.per_rating else {"penalty": self.shrinkage}
        return super().chosen() | {"items": len(self.q), "confidence": self.confidence} | penalty

    def trust_vectors(self, block: Block, trustee_ids: pa.Array) -> np.ndarray:
        """m: the w term of each user's z."""
        trust, _ = block.trust_among(trustee_ids)
        links = links_of(trust._replace(values=trust.values / np.float32(self.mean_trust)))
        return trust._replace(values=links).to_scipy(len(self.w)) @ self.w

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
        return new.rotated(new._stretch(totals, statistics, pace))

    def with_new_items(self, totals: Totals, statistics: Statistics, new: np.ndarray) -> Self:
        """Fit the marked items' rows, which are zero, to their users. All others stay as they are.

        The result must be `rotated` before it serves users.
        """
        change = self._q_direction(totals, statistics, 1.0) * new[self.items, None]
        return replace(self, q=self.q + change)

    @classmethod
    def _items_for(cls, statistics: Statistics) -> np.ndarray:
        """The factors of an item with a few ratings are mostly noise, and cost as much as any."""
        by_votes = np.argsort(-statistics.votes, kind="stable")[: constants.MOST_FITTED_ITEMS]
        votes = statistics.votes[by_votes]
        least = min(constants.FEWEST_VOTES, votes[: constants.FEWEST_FITTED_ITEMS][-1])
        return np.sort(by_votes[votes >= max(least, 1)]).astype(np.int32)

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

    def rotated(self, stretch: np.ndarray | None = None) -> Self:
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
        relative = np.maximum(statistics.votes[self.items], 1) / statistics.item_degree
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

    @classmethod
    def _items_for(cls, statistics: Statistics) -> np.ndarray:
        return np.flatnonzero(statistics.votes).astype(np.int32)

    def _shrinkage_for(self, statistics: Statistics) -> float:
        return max(self.penalty or 0.0, constants.LEAST_PENALTY) * (1 + self.confidence)

    def _q_penalties(self, statistics: Statistics) -> np.ndarray:
        counts = statistics.votes[self.items] + constants.SPARE_RATINGS
        return (self.shrinkage * counts).astype(np.float32)

    def _w_penalties(self, totals: Totals) -> np.ndarray:
        return np.float32(self.shrinkage) * follower_counts(totals)

    def _stretch(self, totals: Totals, statistics: Statistics, pace: Pace) -> None:
        return None  # the sums do not hold the users' penalties by column
