"""When to accept a step, when to take it back, and when to stop."""

from dataclasses import replace

import numpy as np

from trustrec_spark.data.statistics import Statistics
from trustrec_spark.errors import TrainingError
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Factors, Pace
from trustrec_spark.trustsvd.gradients import Totals


class Descent:
    """Gradient descent with momentum on one objective, one round at a time."""

    def __init__(
        self,
        start: Factors,
        statistics: Statistics,
        step: float,
        tolerance: float | None,
        warm: bool,
    ) -> None:
        self.factors = start  # to be measured by the next round
        self.rounds = 0
        # On few ratings the loss oscillates, so one small change may be only a turning point.
        self._flat_rounds, self._flat_needed = (
            0,
            1 if warm or statistics.ratings >= constants.LARGE_DATA else 2,
        )
        self._profile = statistics
        # With many ratings a round costs more, and the last digits of the loss matter no more.
        usual = float(
            np.interp(
                statistics.ratings, [constants.SMALL_DATA, constants.LARGE_DATA], start.tolerances
            )
        )
        self._tolerance = usual if tolerance is None else tolerance
        self.step = step
        self._steps = constants.ROUNDS_WITHOUT_MOMENTUM if warm else 0
        self._accepted: tuple[Factors, Totals, float] | None = None
        self._step_is_proven = step <= constants.SAFE_STEP

    @property
    def loss(self) -> float:
        """Of the last factors that were accepted."""
        return self._accepted[2] if self._accepted else np.inf

    @property
    def entries(self) -> int:
        """How many a round on all users sees."""
        return self.factors.entries(self._profile)

    @property
    def converged(self) -> bool:
        return self._flat_rounds >= self._flat_needed

    def advance(self, totals: Totals, same_rows: bool) -> None:
        """Take the totals of a round on `factors`, and step.

        `same_rows` says whether the round saw the rows of the one before, so that losses compare.
        """
        self.rounds += 1
        with np.errstate(all="ignore"):
            loss = self.factors.loss(totals, self._profile)
            before = self.loss
            allowed = (
                constants.TOLERATED_RISE if same_rows else constants.TOLERATED_RISE_ON_OTHER_ROWS
            )
            if np.isfinite(loss) and loss <= before + allowed:
                flat = same_rows and abs(before - loss) < self._tolerance
                self._flat_rounds = self._flat_rounds + 1 if flat else 0
                self._step_is_proven |= self._accepted is not None
                self._accepted = (self.factors, totals, loss)
            elif self._accepted:
                self._flat_rounds = 0
                self.step = min(self.step * constants.BACK_OFF, constants.SAFE_STEP)
                factors, totals, _ = self._accepted
                self.factors = replace(factors, velocities={})
            else:
                raise TrainingError(
                    f"The {self.factors.name} loss is not finite before the first step: "
                    "the ratings or the trust weights are too large for float32."
                )
            momentum = (
                constants.MOMENTUM if self._steps >= constants.ROUNDS_WITHOUT_MOMENTUM else 0.0
            )
            self.factors = self.factors.stepped(totals, self._profile, Pace(self.step, momentum))
        self._steps += 1

    def result(self) -> Factors:
        """The last step has not been measured: keep it only where its size is known to be sound."""
        tables = (getattr(self.factors, name) for name in (*self.factors.item_tables, "w"))
        sound = self._step_is_proven and all(np.isfinite(table).all() for table in tables)
        return replace(
            self.factors if sound or not self._accepted else self._accepted[0], velocities={}
        )
