"""The item side of one objective, and the gradient step that both objectives take on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trustrec_spark.kernels.jit import kernel
from trustrec_spark.kernels.lanes import LANES, load, splat, store, total
from trustrec_spark.kernels.profile import Profile
from trustrec_spark.kernels.scale import Scale
from trustrec_spark.kernels.sparse import Rows
from trustrec_spark.kernels.totals import Totals
from trustrec_spark.kernels.users import CURVATURE, GRADIENT, MEAN, SPARE_RATINGS, Terms, Users


class Settings(NamedTuple):
    """The user's choices; None leaves one to the data."""

    rank: int | None = None
    penalty: float | None = None
    trust_weight: float | None = None
    implicit_items: bool = True
    seed: int = 0


class Pace(NamedTuple):
    step: float
    momentum: float


@dataclass(frozen=True)
class Factors(ABC):
    """A step returns a new object, so that a step that diverged can be taken back."""

    name: ClassVar[str]
    item_tables: ClassVar[tuple[str, ...]]
    # Rounds that lower the loss by less end training: on small data, and on large.
    tolerances: ClassVar[tuple[float, float]]

    rank: int
    scale: Scale
    penalty: float | None  # regParam
    trust_weight: float
    mean_trust: float
    q: np.ndarray
    w: np.ndarray
    velocities: dict[str, np.ndarray] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def terms(self) -> Terms:
        """What the user side needs."""

    @abstractmethod
    def loss(self, totals: Totals, profile: Profile) -> float:
        """The objective per rating, from the totals of a round on these factors."""

    @abstractmethod
    def stepped(self, totals: Totals, profile: Profile, pace: Pace) -> "Factors":
        """The factors after one step."""

    @abstractmethod
    def moved(self, items: np.ndarray, trustees: np.ndarray, profile: Profile) -> "Factors":
        """The same factors for other ids, given each one's row here, or -1 for a new one."""

    @abstractmethod
    def retuned(self, profile: Profile, settings: Settings) -> "Factors":
        """The same tables, with the settings that training on other data calls for."""

    @abstractmethod
    def chosen(self) -> dict[str, Any]:
        """The settings in force, for the record."""

    @property
    def sum_bytes(self) -> int:
        """The size of a round's totals: a band for the gradient, the mean, the curvature and y."""
        return 3 * self.q.nbytes + getattr(self, "y", self.q[:0]).nbytes + self.w.nbytes

    def users(self, history: Rows, trust: Rows) -> Users:
        """`trust` holds raw edge weights, by row of w."""
        trust = trust._replace(values=trust.values / np.float32(self.mean_trust))
        return Users(history, trust, links_of(trust))

    def velocity(self, table: str, direction: np.ndarray, pace: Pace) -> np.ndarray:
        """Momentum: turns `direction`, in place, into the change of the table."""
        direction *= np.float32(pace.step)
        if pace.momentum and table in self.velocities:
            direction += np.float32(pace.momentum) * self.velocities[table]
        return direction

    def w_penalties(self, totals: Totals, automatic: float, per_follower: float) -> np.ndarray:
        if self.penalty is None:
            return np.full((len(self.w), 1), automatic, np.float32)
        return np.float32(per_follower) * (totals["trustees"][:, -1:] + SPARE_RATINGS)

    def w_direction(self, totals: Totals, penalties: np.ndarray) -> np.ndarray:
        sums = totals["trustees"]
        return (sums[:, :-2] - penalties * self.w) / (sums[:, -2:-1] + penalties)


def links_of(trust: Rows) -> np.ndarray:
    """t / √Σt for each edge: with equal weights, the |T|^-½ of the formula."""
    norms = np.sqrt(trust.row_sums(trust.values)).astype(np.float32)
    return trust.values / np.repeat(norms, trust.lengths)


def rows_or(table: np.ndarray, rows: np.ndarray, default: np.ndarray | float = 0.0) -> np.ndarray:
    """`table[rows]`, with the default where the row is -1."""
    result = np.empty((len(rows), table.shape[1]), np.float32)
    result[:] = default
    result[rows >= 0] = table[rows[rows >= 0]]
    return result


def squares(table: np.ndarray, row_weights: np.ndarray | None = None) -> np.ndarray:
    """Σ weight · value² for each column."""
    weights = np.ones(len(table), np.float32) if row_weights is None else row_weights.ravel()
    return (weights.astype(np.float32) @ np.square(table)).astype(np.float64)


@kernel
def newton_directions(
    sums: np.ndarray,
    weights: np.ndarray,
    restoring: np.ndarray,
    row_penalties: np.ndarray,
    columns: np.ndarray,
    caution: float,
) -> np.ndarray:
    """Each item's gradient, less `restoring`, divided by its curvature; written over `restoring`.

    The users of an item resemble each other, so Σ c·z·zᵀ is far from diagonal, and a diagonal step
    overshoots along their mean. The curvature here is the mean's outer product plus a diagonal,
    inverted by Sherman–Morrison. `caution` inflates the diagonal for the correlation that is left.
    The rows of `columns` are the penalty (times `row_penalties`) and further curvature.
    """
    width = restoring.shape[1]
    scaled_mean = np.empty((1, width), np.float32)
    for item in range(len(sums)):
        per_weight = 1 / max(weights[item, 0], 1e-12)
        along, norm = splat(0.0), splat(0.0)
        for f in range(0, width, LANES):
            mean = load(sums, item, MEAN * width + f)
            spread = (
                load(sums, item, CURVATURE * width + f) - splat(0.999 * per_weight) * mean * mean
            )
            penalty = splat(row_penalties[item]) * load(columns, 0, f)
            inverse = splat(1.0) / (penalty + load(columns, 1, f) + splat(caution) * spread)
            direction = (
                load(sums, item, GRADIENT * width + f) - load(restoring, item, f)
            ) * inverse
            store(restoring, item, f, direction)
            store(scaled_mean, 0, f, mean * inverse)
            along, norm = along + mean * direction, norm + mean * mean * inverse
        excess = splat(total(along) * per_weight / (1 + total(norm) * per_weight))
        for f in range(0, width, LANES):
            store(restoring, item, f, load(restoring, item, f) - excess * load(scaled_mean, 0, f))
    return restoring
