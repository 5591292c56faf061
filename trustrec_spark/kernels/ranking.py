"""The ranking objective: every pair is fitted, unobserved ones as weak zeros.

q is kept in the eigenbasis of its Gramian, so that the sum over all pairs is a diagonal term in
each user's solve. The y term stays at zero: here p already is a function of the user's items.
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
from trustrec_spark.kernels.scale import COUNTS, LIKES
from trustrec_spark.kernels.totals import Totals
from trustrec_spark.kernels.users import FLOOR, FREE, PRECISION, SPARE_RATINGS, Response, Terms

DEFAULT_RANK = 62  # with the two columns that lists add, whole SIMD lanes
_CONFIDENCE = 3.0
_NOISE_MARGIN = 0.5
_POPULARITY_POWER = 0.6  # an item's penalty grows with this power of its ratings
_W_PENALTY = 5.0  # times that of p
_CAUTION = 2.0


@dataclass(frozen=True)
class RankingFactors(Factors):
    name = "ranking"
    item_tables = ("q",)
    tolerances = (1e-3, 4e-3)

    eigenvalues: np.ndarray  # of qᵀq
    confidence: float  # the mean extra weight of an observed pair
    shrinkage: float  # the penalty on p; per rating where regParam is given
    blend: np.ndarray  # see blend.py; empty until it has been fitted

    @classmethod
    def start(cls, profile: Profile, trustees: int, settings: Settings) -> "RankingFactors":
        rank = settings.rank or DEFAULT_RANK
        q = np.zeros((len(profile.votes), padded(rank)), np.float32)
        q[:, :rank] = np.random.default_rng(settings.seed).standard_normal(
            (len(q), rank), np.float32
        )
        factors = cls(
            *(rank, profile.scale, None, 0.0, 1.0),
            q=q,
            w=np.zeros((trustees, q.shape[1]), np.float32),
            eigenvalues=np.zeros(0),
            confidence=0.0,
            shrinkage=0.0,
            blend=np.zeros(0),
        ).retuned(profile, settings)
        q *= np.sqrt(factors._typical_shrinkage(profile) * profile.votes / profile.ratings)[:, None]
        return factors._rotated()

    @staticmethod
    def broadcast_bytes(profile: Profile, trustees: int, settings: Settings) -> int:
        return 4 * padded(settings.rank or DEFAULT_RANK) * (len(profile.votes) + trustees)

    def retuned(self, profile: Profile, settings: Settings) -> "RankingFactors":
        """Set the confidence from the density, and the penalty from the noise.

        The sparser the corner of the matrix where the ratings lie, the more an observed pair must
        weigh against the zeros around it. An L2 penalty on both sides subtracts itself from each
        singular value, and those of sampling noise reach about √(user reach) + √(item reach).
        """
        density = min(1.0, profile.user_reach * profile.item_reach / profile.ratings)
        confidence = _CONFIDENCE / np.sqrt(density)
        noise = (np.sqrt(profile.user_reach) + np.sqrt(profile.item_reach)) * (
            1 + confidence
        ) ** 0.75
        given = max(settings.penalty or 0.0, 1e-6) * (1 + confidence)
        return replace(
            self,
            scale=profile.scale,
            penalty=settings.penalty,
            trust_weight=float(settings.trust_weight or 0),
            mean_trust=profile.mean_trust,
            confidence=float(confidence),
            shrinkage=float(_NOISE_MARGIN * noise if settings.penalty is None else given),
        )

    def for_share(self, share: float) -> "RankingFactors":
        """With the penalty that is as strong on that share of the ratings as ours is on all."""
        return self if self.penalty is not None else replace(self, shrinkage=self.shrinkage * share)

    def moved(self, items: np.ndarray, trustees: np.ndarray, profile: Profile) -> "RankingFactors":
        new = replace(self, q=rows_or(self.q, items), w=rows_or(self.w, trustees))
        return new if np.count_nonzero(items >= 0) == len(self.q) else new._rotated()

    def chosen(self) -> dict[str, Any]:
        penalty = (
            {"penalty": self.shrinkage} if self.penalty is None else {"regParam": self.penalty}
        )
        return {
            "rank": self.rank,
            "trustRegParam": self.trust_weight,
            "confidence": self.confidence,
            **penalty,
            "blend": self.blend.round(4).tolist(),
        }

    def terms(self) -> Terms:
        columns = np.zeros((4, self.q.shape[1]), np.float32)
        columns[FLOOR], columns[PRECISION] = self.eigenvalues, self.shrinkage
        columns[FREE, : self.rank] = 1
        return Terms(
            *(self.q, self.q[:0], self.q[:0], self.w, columns),
            response=self._response(),
            base=1.0,
            trust_weight=self.trust_weight,
            per_rating=self.penalty is not None,
        )

    def _response(self) -> Response:
        scale, even = self.scale, (self.confidence, 0.0)
        plain = Response((float(scale.floor), float(scale.cap)), even, (1.0, 0.0), scale.threshold)
        span = scale.cap - scale.floor
        if scale.kind == LIKES and scale.high > 0:
            return plain._replace(target=(0.0, 1 / scale.high))
        if scale.kind == COUNTS and scale.mean > 0:
            # A thousand plays are not a thousand times the evidence of one.
            return plain._replace(confidence=(0.0, self.confidence / scale.mean**0.25), damped=True)
        if span > 0:
            # Linear in the rating, from a little above zero at the bottom of the scale.
            slope = self.confidence / (max(scale.mean - scale.floor, 0) + 0.3 * span)
            return plain._replace(confidence=(slope * (0.3 * span - scale.floor), slope))
        return plain

    def loss(self, totals: Totals, profile: Profile) -> float:
        """As a share of the loss of predicting zero everywhere."""
        twice = totals["loss"].sum() + squares(self.q, self._q_penalties(profile)).sum()
        twice += squares(self.w, self._w_penalties(totals)).sum()
        return float(twice / (totals["counts"][0, 1] + totals["item_weights"].sum(dtype=float)))

    def stepped(self, totals: Totals, profile: Profile, pace: Pace) -> "RankingFactors":
        gramian, penalties = totals["gramian"].astype(np.float32), self._q_penalties(profile)
        direction = self._q_direction(totals, profile, _CAUTION)
        changes = {
            "q": self.velocity("q", direction, pace),
            "w": self.velocity("w", self.w_direction(totals, self._w_penalties(totals)), pace),
        }
        new = replace(self, q=self.q + changes["q"], w=self.w + changes["w"], velocities=changes)
        if self.penalty is not None:
            return new._rotated()
        # Stretching a column of q and shrinking that of z changes no score. Gradient steps take
        # long to find the stretch at which the two penalties balance; it has a closed form.
        balance = (self.shrinkage * np.diag(gramian) + 1e-6) / (squares(new.q, penalties) + 1e-6)
        return new._rotated(balance ** (0.3 * min(pace.step, 0.8)))

    def with_new_items(self, totals: Totals, profile: Profile, new: np.ndarray) -> "RankingFactors":
        """Fit the marked rows, which are zero, to their users. All others stay as they are."""
        return replace(
            self, q=self.q + self._q_direction(totals, profile, 1.0) * new[:, None]
        )._rotated()

    def _q_direction(self, totals: Totals, profile: Profile, caution: float) -> np.ndarray:
        gramian, penalties = totals["gramian"].astype(np.float32), self._q_penalties(profile)
        restoring = self.q @ gramian
        restoring += penalties[:, None] * self.q
        columns = np.stack([np.ones(len(gramian), np.float32), np.diag(gramian)])
        return newton_directions(
            totals["items"], totals["item_weights"], restoring, penalties, columns, caution
        )

    def _rotated(self, stretch: np.ndarray | None = None) -> "RankingFactors":
        """Stretch the columns of q, and turn every table into the eigenbasis of its Gramian."""
        width, rank = self.q.shape[1], self.rank
        stretch = np.ones(width) if stretch is None else stretch
        gramian = (self.q.T @ self.q) * np.outer(stretch, stretch)
        values, basis = np.zeros(width), np.eye(width)
        if np.isfinite(gramian).all():  # else the next round finds that the step diverged
            ascending, vectors = np.linalg.eigh(gramian[:rank, :rank])
            values[:rank], basis[:rank, :rank] = np.maximum(ascending[::-1], 0), vectors[:, ::-1]
        turns = {"q": stretch[:, None] * basis, "w": basis / stretch[:, None]}
        turns = {name: turn.astype(np.float32) for name, turn in turns.items()}
        return replace(
            self,
            q=self.q @ turns["q"],
            w=self.w @ turns["w"],
            velocities={name: change @ turns[name] for name, change in self.velocities.items()},
            eigenvalues=values,
        )

    def _typical_shrinkage(self, profile: Profile) -> float:
        return self.shrinkage * (1 if self.penalty is None else profile.ratings / profile.users)

    def _q_penalties(self, profile: Profile) -> np.ndarray:
        growth = (profile.votes / profile.item_reach) ** _POPULARITY_POWER
        return (
            self.shrinkage * (growth if self.penalty is None else profile.votes + SPARE_RATINGS)
        ).astype("f4")

    def _w_penalties(self, totals: Totals) -> np.ndarray:
        return self.w_penalties(totals, _W_PENALTY * self.shrinkage, self.shrinkage)
