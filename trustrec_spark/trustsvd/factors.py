"""The item side of one objective, and the gradient step that both objectives take on it."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.data.interactions import Interactions
from trustrec_spark.data.scale import Scale
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.simd import LANES, load, splat, store, total
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.gradients import Totals
from trustrec_spark.trustsvd.user_solver import CURVATURE, GRADIENT, MEAN, ItemSide, UserRows


class Settings(NamedTuple):
    """The user's choices; None leaves one to the data."""

    rank: int | None = None
    penalty: float | None = None
    trust_weight: float | None = None
    implicit_items: bool = True
    seed: int = 0


class Origins(NamedTuple):
    has_row: np.ndarray | None  # marks the entries of the history whose item has a row of q
    edges: np.ndarray  # the positions of the edges that have a row of w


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
    q: np.ndarray
    w: np.ndarray
    _: KW_ONLY
    penalty: float | None = None  # regParam
    trust_weight: float = 0.0  # λ_t
    mean_trust: float = 1.0  # of the edges' weights
    velocities: dict[str, np.ndarray] = field(default_factory=dict)  # the last step, by table

    @classmethod
    @abstractmethod
    def start(cls, statistics: Statistics, trustees: int, settings: Settings) -> Self:
        """Random factors."""

    @classmethod
    @abstractmethod
    def broadcast_bytes(cls, statistics: Statistics, trustees: int, settings: Settings) -> int:
        """The size that such factors would have."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The columns of each table: the rank and any biases, padded to whole SIMD lanes."""

    @abstractmethod
    def item_side(self) -> ItemSide:
        """What the user solver needs."""

    @abstractmethod
    def loss(self, totals: Totals, statistics: Statistics) -> float:
        """The objective per rating, from the totals of a round on these factors."""

    @abstractmethod
    def stepped(self, totals: Totals, statistics: Statistics, pace: Pace) -> Self:
        """The factors after one step."""

    @abstractmethod
    def moved(self, items: np.ndarray, trustees: np.ndarray, statistics: Statistics) -> Self:
        """The same factors for other ids, given each one's row here, or -1 for a new one."""

    def retuned(self, statistics: Statistics, settings: Settings) -> Self:
        """The same tables, with the settings that training on other data calls for."""
        return replace(
            self,
            scale=statistics.scale,
            penalty=settings.penalty,
            trust_weight=float(settings.trust_weight or 0),
            mean_trust=statistics.mean_trust,
        )

    def entries(self, statistics: Statistics) -> int:
        """Those whose item has a row of q."""
        return statistics.ratings

    def chosen(self) -> dict[str, Any]:
        """The settings in force, for the record."""
        return {"rank": self.rank, "trustRegParam": self.trust_weight}

    def shapes(self, items: int, trustees: int) -> dict[str, list[tuple[int, ...]]]:
        """The shapes that each array may have."""
        return {"q": [(items, self.width)], "w": [(trustees, self.width)]}

    @property
    def sum_bytes(self) -> int:
        """The size of a round's totals: a band for the gradient, the mean, the curvature and y."""
        return 3 * self.q.nbytes + self.item_side().y.nbytes + self.w.nbytes

    def user_rows(self, block: Block, trustee_ids: pa.Array) -> tuple[UserRows, Origins]:
        """The block as the solver reads it, and where those entries and edges came from."""
        trust, edges = block.trust_among(trustee_ids)
        trust = trust._replace(values=trust.values / np.float32(self.mean_trust))
        history, has_row = self.fitted_entries(block.history)
        weights = np.zeros(0, np.float32) if history.weights is None else history.weights
        return UserRows(history.matrix, weights, trust, links_of(trust)), Origins(has_row, edges)

    def fitted_entries(self, history: Interactions) -> tuple[Interactions, np.ndarray | None]:
        """The entries whose item has a row of q, by that row, and a mask of them unless all do."""
        return history, None

    def with_step(self, directions: dict[str, np.ndarray], pace: Pace) -> Self:
        """Moves each named table along its direction, with momentum. Overwrites `directions`."""
        for table, change in directions.items():
            change *= np.float32(pace.step)
            if pace.momentum and table in self.velocities:
                change += np.float32(pace.momentum) * self.velocities[table]
        moved: dict[str, Any] = {
            name: getattr(self, name) + directions[name] for name in directions
        }
        return replace(self, velocities=directions, **moved)

    def w_direction(self, totals: Totals, penalties: np.ndarray) -> np.ndarray:
        sums = totals["trustees"]
        return (sums[:, :-2] - penalties * self.w) / (sums[:, -2:-1] + penalties)


def follower_counts(totals: Totals) -> np.ndarray:
    """A column with each trustee's summed edge weights, which `regParam` takes as its count."""
    return totals["trustees"][:, -1:] + constants.SPARE_RATINGS


def links_of(trust: CSR) -> np.ndarray:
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
    decay: np.ndarray,
    row_penalties: np.ndarray,
    columns: np.ndarray,
    damping: float,
) -> np.ndarray:
    """Each item's gradient, less the penalty's (`decay`), over its curvature; written over `decay`.

    The users of an item resemble each other, so Σ c·z·zᵀ is far from diagonal, and a diagonal step
    overshoots along their mean. The curvature here is the mean's outer product plus a diagonal,
    inverted by Sherman–Morrison. `damping` inflates the diagonal for the correlation that is left.
    The rows of `columns` are the penalty (times `row_penalties`) and further curvature.
    """
    width = decay.shape[1]
    scaled_mean = np.empty((1, width), np.float32)
    for item in range(len(sums)):
        per_weight = 1 / max(weights[item, 0], 1e-12)
        along, norm = splat(0.0), splat(0.0)
        for f in range(0, width, LANES):
            mean = load(sums, item, MEAN * width + f)
            # A little of the mean stays in, so that rounding cannot make this negative.
            spread = (
                load(sums, item, CURVATURE * width + f) - splat(0.999 * per_weight) * mean * mean
            )
            penalty = splat(row_penalties[item]) * load(columns, 0, f)
            inverse = splat(1.0) / (penalty + load(columns, 1, f) + splat(damping) * spread)
            direction = (load(sums, item, GRADIENT * width + f) - load(decay, item, f)) * inverse
            store(decay, item, f, direction)
            store(scaled_mean, 0, f, mean * inverse)
            along, norm = along + mean * direction, norm + mean * mean * inverse
        excess = splat(total(along) * per_weight / (1 + total(norm) * per_weight))
        for f in range(0, width, LANES):
            store(decay, item, f, load(decay, item, f) - excess * load(scaled_mean, 0, f))
    return decay
