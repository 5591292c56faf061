"""Synchronous rounds: broadcast the item side, fit the users in their blocks, sum, step.

The sums do not depend on how users are split into blocks, so neither does the model. Training a
copy per block and merging the copies looks fine on two cores, and falls apart on sixty-four.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.validation_split import ValidationSplit
from trustrec_spark.data.interactions import Interactions
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.numerics.partial_sums import Part
from trustrec_spark.numerics.sampling import draws
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.descent import Descent
from trustrec_spark.trustsvd.factors import Factors, Settings
from trustrec_spark.trustsvd.gradients import Totals, block_totals
from trustrec_spark.trustsvd.ranking import RankingFactors
from trustrec_spark.trustsvd.starts import Start


class Round(NamedTuple):
    objective: str
    index: int  # type: ignore[assignment]
    loss: float
    seconds: float
    batch_share: float


class Plan(NamedTuple):
    most_rounds: int
    step: float
    tolerance: float | None
    seed: int
    on_round: Callable[[Round], None]


class _Batch(NamedTuple):
    """The rows that one objective sees in one round."""

    share: float = 1.0  # of the users
    salt: int = 0
    split: ValidationSplit | None = None

    def of(self, block: Block) -> Block:
        history = block.history  # copying what the solver does not read would slow each round
        times = history.first_times if self.split and history.times is not None else None
        history = Interactions(history.matrix, history.weights, times, scale=history.scale)
        if self.share < 1:
            history = history.thinned(
                block.keys, 1.0 * (draws(block.keys, self.salt) >= self.share)
            )
        block = replace(block, history=history)
        return self.split.visible(block) if self.split else block


@dataclass
class _Run:
    """The progress from one start."""

    descent: Descent
    warm: bool
    last_round: int
    split: ValidationSplit | None = None
    batch: _Batch | None = None
    rounds: list[Round] = field(default_factory=list)

    @property
    def objective(self) -> str:
        return self.descent.factors.name

    @property
    def is_done(self) -> bool:
        rounds = self.descent.rounds
        settled = self.descent.converged and (self.warm or rounds >= constants.FEWEST_ROUNDS)
        return settled or rounds >= self.last_round

    def next_batch(self, statistics: Statistics, seed: int) -> _Batch:
        """Mini-batches grow: a rough gradient is enough far from the optimum, but not near it."""
        rows = max(constants.FIRST_BATCH, constants.FIRST_BATCH_PER_ITEM * len(statistics.votes))
        first, rounds = rows / statistics.ratings, self.descent.rounds
        growth = max(constants.BATCH_GROWTH, first ** (-1 / constants.MOST_BATCHES))
        # Where few rounds are left, the share doubles so that the last two see all rows.
        hurried = 0.5 ** max(self.last_round - 2 - rounds, 0)
        share = max(first * growth ** min(rounds, constants.MOST_BATCHES), hurried)
        if self.warm or share > constants.LARGEST_BATCH:
            return _Batch(split=self.split)
        # The salt is odd and the validation split's even, so they pick users independently.
        return _Batch(share, 2 * (seed + 1000 * rounds) + 1, self.split)


class Training:
    """Trains from all starts in the same passes over the blocks.

    A second start for an objective counts only if it ends clearly lower, and `on_round` does not
    hear of it.
    """

    def __init__(self, data: PackedRatings, starts: list[Start], plan: Plan) -> None:
        self._data, self._plan = data, plan
        self._runs = [
            _Run(self._descent(each.factors, plan.step, each.warm), each.warm, plan.most_rounds)
            for each in starts
        ]
        self._main = {run.objective: run for run in reversed(self._runs)}

    def ranking_without(
        self, split: ValidationSplit, visible: Statistics, settings: Settings
    ) -> RankingFactors:
        """Train the ranking objective without the split's hidden rows, and return those factors.

        Call it before `finish`, whose last rounds then learn from the hidden rows too.
        """
        run, most = self._main["ranking"], self._plan.most_rounds
        start = run.descent.factors.retuned(visible, settings)
        run.descent = self._descent(start, self._plan.step, run.warm, visible)
        run.split = split
        run.last_round -= min(constants.ROUNDS_AFTER_VALIDATION, max(most // 4, 1))
        while not run.is_done:
            self._round()
        factors, rounds = cast(RankingFactors, run.descent.result()), run.descent.rounds
        is_small = split.hidden_share < constants.SMALL_VALIDATION
        left = 1 if is_small else constants.ROUNDS_AFTER_VALIDATION
        start = factors.retuned(self._data.statistics, settings)
        run.descent = self._descent(start, run.descent.step, True)
        run.descent.rounds, run.last_round = rounds, min(most, rounds + left)
        run.split, run.warm = None, True
        return factors

    def finish(self) -> tuple[dict[str, Factors], list[Round]]:
        """The factors by objective, and the rounds of the starts that they came from."""
        while not all(run.is_done for run in self._runs):
            self._round()
        best = dict(self._main)
        for run in self._runs:
            if run.descent.loss < best[run.objective].descent.loss - constants.CLEARLY_LOWER:
                best[run.objective] = run
        winners = [run for run in self._runs if run is best[run.objective]]
        rounds = sorted(
            (each for run in winners for each in run.rounds), key=lambda each: each.index
        )
        return {run.objective: run.descent.result() for run in winners}, rounds

    def _descent(
        self, factors: Factors, step: float, warm: bool, statistics: Statistics | None = None
    ) -> Descent:
        statistics = statistics or self._data.statistics
        return Descent(factors, statistics, step, self._plan.tolerance, warm)

    def _round(self) -> None:
        started, statistics = time.perf_counter(), self._data.statistics
        runs = [run for run in self._runs if not run.is_done]
        batches = [run.next_batch(statistics, self._plan.seed) for run in runs]
        work = [(run.descent.factors, batch) for run, batch in zip(runs, batches, strict=True)]
        for run, batch, totals in zip(
            runs, batches, _totals(self._data, self._data.trustee_ids, work), strict=True
        ):
            if batch.share < 1:
                scale = run.descent.entries / max(totals["counts"][0, 1], 1)
                for values in totals.values():
                    values *= scale
            run.descent.advance(totals, same_rows=batch == run.batch)
            run.batch = batch
        seconds = (time.perf_counter() - started) / len(runs)
        for run, batch in zip(runs, batches, strict=True):
            run.rounds.append(
                Round(run.objective, run.descent.rounds, run.descent.loss, seconds, batch.share)
            )
            if run is self._main[run.objective]:
                self._plan.on_round(run.rounds[-1])


def fold_in_items(
    data: PackedRatings, factors: RankingFactors, trustee_ids: pa.Array, new: np.ndarray
) -> RankingFactors:
    """One pass gives new items factors. They also tell the model more about their users."""
    factors = factors.for_items(np.union1d(factors.items, np.flatnonzero(new)))
    (totals,) = _totals(data, trustee_ids, [(factors, _Batch())])
    return factors.with_new_items(totals, data.statistics, new)


def _totals(
    data: PackedRatings, trustee_ids: pa.Array, work: Sequence[tuple[Factors, _Batch]]
) -> list[Totals]:
    """One pass over the blocks, for all the factors."""
    sent = [(replace(factors, velocities={}), batch) for factors, batch in work]
    size = sum(factors.sum_bytes for factors, _ in sent)
    sums, _ = data.blocks.sum(_block_sums, (sent, trustee_ids), size)
    return [
        {table: values for (owner, table), values in sums.items() if owner == place}
        for place in range(len(work))
    ]


def _block_sums(
    block: Block, given: tuple[list[tuple[Factors, _Batch]], pa.Array]
) -> tuple[dict[tuple[int, str], Part], None]:
    work, trustee_ids = given
    parts: dict[tuple[int, str], Part] = {}
    for place, (factors, batch) in enumerate(work):
        users, _ = factors.user_rows(batch.of(block), trustee_ids)
        with np.errstate(all="ignore"):  # the driver deals with a step that diverged
            totals = block_totals(users, factors.item_side())
        parts |= {(place, table): part for table, part in totals.items()}
    return parts, None
