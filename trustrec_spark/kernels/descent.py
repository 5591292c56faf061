"""When to accept a step, when to take it back, and when to stop."""

from dataclasses import replace

import numpy as np

from trustrec_spark.errors import TrainingError
from trustrec_spark.kernels.factors import Factors, Pace
from trustrec_spark.kernels.profile import Profile
from trustrec_spark.kernels.totals import Totals

SAFE_STEP = 0.8
_MOMENTUM = 0.5
_SMALL, _LARGE = 1_000_000, 5_000_000  # ratings
_ROUNDS_WITHOUT_MOMENTUM = 2  # steps away from a random start point nowhere in particular
_TOLERATED_RISE = 0.002
_TOLERATED_RISE_ON_OTHER_ROWS = 0.5


class Descent:
    """Gradient descent with momentum on one objective, one round at a time."""

    def __init__(
        self, start: Factors, profile: Profile, step: float, tolerance: float | None, warm: bool
    ) -> None:
        self.factors = start  # to be measured by the next round
        self.rounds = 0
        # On few ratings the loss swings, and one calm round may be only the top of a swing.
        self._calm_rounds, self._calm_needed = 0, 1 if warm or profile.ratings >= _LARGE else 2
        self._profile = profile
        # With many ratings a round costs more, and the last digits of the loss matter no more.
        usual = float(np.interp(profile.ratings, [_SMALL, _LARGE], start.tolerances))
        self._tolerance = usual if tolerance is None else tolerance
        self.step = step
        self._steps = _ROUNDS_WITHOUT_MOMENTUM if warm else 0
        self._accepted: tuple[Factors, Totals, float] | None = None
        self._step_is_proven = step <= SAFE_STEP

    @property
    def loss(self) -> float:
        """Of the last factors that were accepted."""
        return self._accepted[2] if self._accepted else np.inf

    @property
    def converged(self) -> bool:
        return self._calm_rounds >= self._calm_needed

    def advance(self, totals: Totals, same_rows: bool) -> None:
        """Take the totals of a round on `factors`, and step.

        `same_rows` says whether the round saw the rows of the one before, so that losses compare.
        """
        self.rounds += 1
        with np.errstate(all="ignore"):
            loss = self.factors.loss(totals, self._profile)
            before = self.loss
            allowed = _TOLERATED_RISE if same_rows else _TOLERATED_RISE_ON_OTHER_ROWS
            if np.isfinite(loss) and loss <= before + allowed:
                calm = same_rows and abs(before - loss) < self._tolerance
                self._calm_rounds = self._calm_rounds + 1 if calm else 0
                self._step_is_proven |= self._accepted is not None
                self._accepted = (self.factors, totals, loss)
            elif self._accepted:
                self._calm_rounds = 0
                self.step = min(self.step * 0.6, SAFE_STEP)
                factors, totals, _ = self._accepted
                self.factors = replace(factors, velocities={})
            else:
                raise TrainingError(
                    f"The {self.factors.name} loss is not finite before the first step: "
                    "the ratings or the trust weights are too large for float32."
                )
            momentum = _MOMENTUM if self._steps >= _ROUNDS_WITHOUT_MOMENTUM else 0.0
            self.factors = self.factors.stepped(totals, self._profile, Pace(self.step, momentum))
        self._steps += 1

    def result(self) -> Factors:
        """The last step has not been measured: keep it only where its size is known to be sound."""
        tables = (getattr(self.factors, name) for name in (*self.factors.item_tables, "w"))
        sound = self._step_is_proven and all(np.isfinite(table).all() for table in tables)
        return replace(
            self.factors if sound or not self._accepted else self._accepted[0], velocities={}
        )
