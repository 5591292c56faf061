"""Synchronous rounds: broadcast the item side, fit the users in their blocks, sum, step.

The sums do not depend on how users are split into blocks, so neither does the model. Training a
copy per block and merging the copies looks fine on two cores, and falls apart on sixty-four.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.engine import validation
from trustrec_spark.engine.block import Block
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.factor_scoring import RankingScorer, users_of
from trustrec_spark.engine.validation import Slice
from trustrec_spark.kernels.blend import Probes, fit_blend
from trustrec_spark.kernels.descent import Descent
from trustrec_spark.kernels.factors import Factors
from trustrec_spark.kernels.ranking import RankingFactors
from trustrec_spark.kernels.sparse import draws, thinned
from trustrec_spark.kernels.totals import Part, block_totals

_FIRST_BATCH = 2_000_000  # ratings, or this many per item if that is more
_FIRST_BATCH_PER_ITEM = 30
_BATCH_GROWTH = 1.4  # at least
_MOST_BATCHES = 5
_FEWEST_ROUNDS = 6  # from a random start, the loss may pause before the factors emerge
_ROUNDS_AFTER_VALIDATION = 3
_CLEARLY_LOWER = 0.1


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


class _View(NamedTuple):
    """The rows that one objective sees in one round."""

    batch_share: float
    salt: int
    hidden: Slice | None


@dataclass
class _Run:
    """One objective's progress."""

    plan: Plan
    descent: Descent
    warm: bool
    hidden: Slice | None
    last_round: int
    view: _View | None = None
    rounds: list[Round] = field(default_factory=list)

    @classmethod
    def of(cls, factors: Factors, warm: bool, data: PackedRatings, plan: Plan) -> "_Run":
        hidden, last_round = None, plan.most_rounds
        can_validate = plan.most_rounds > 1 and data.profile.users >= validation.FEWEST_USERS
        if can_validate and isinstance(factors, RankingFactors) and not factors.blend.size:
            hidden = Slice.of(data.profile, plan.seed)
            factors = factors.for_share(hidden.visible)
            last_round -= min(_ROUNDS_AFTER_VALIDATION, max(plan.most_rounds // 4, 1))
        descent = Descent(factors, data.profile, plan.step, plan.tolerance, warm)
        return cls(plan, descent, warm, hidden, last_round)

    def next_view(self, data: PackedRatings) -> _View:
        """Mini-batches grow: a rough gradient is enough far from the optimum, but not near it."""
        first = max(_FIRST_BATCH, _FIRST_BATCH_PER_ITEM * len(data.item_ids)) / data.profile.ratings
        rounds = self.descent.rounds
        share = max(
            first * max(_BATCH_GROWTH, first ** (-1 / _MOST_BATCHES)) ** min(rounds, _MOST_BATCHES),
            0.5 ** max(self.last_round - 2 - rounds, 0),
        )
        if self.warm or share > 0.7:
            return _View(1.0, 0, self.hidden)
        return _View(share, 2 * (self.plan.seed + 1000 * rounds) + 1, self.hidden)

    @property
    def at_rest(self) -> bool:
        settled = self.descent.converged and (self.warm or self.descent.rounds >= _FEWEST_ROUNDS)
        return settled or self.descent.rounds >= self.last_round


def train(
    data: PackedRatings, starts: list[tuple[Factors, bool]], plan: Plan
) -> tuple[dict[str, Factors], list[Round]]:
    """Train from every start, warm or not, in the same Spark jobs.

    A second start for an objective is a challenger: it counts only if it ends clearly lower, and
    `on_round` does not hear of it. The rounds returned are those of the starts that count.
    """
    runs = [_Run.of(factors, warm, data, plan) for factors, warm in starts]
    best = {run.descent.factors.name: run for run in reversed(runs)}
    while active := [run for run in runs if not run.at_rest]:
        _round(data, active)
        for run in active:
            if run is best[run.descent.factors.name]:
                plan.on_round(run.rounds[-1])
            if run.at_rest and run.hidden:
                _fit_blend(data, run)
    for run in runs:
        if run.descent.loss < best[run.descent.factors.name].descent.loss - _CLEARLY_LOWER:
            best[run.descent.factors.name] = run
    winners = [run for run in runs if run is best[run.descent.factors.name]]
    rounds = sorted((each for run in winners for each in run.rounds), key=lambda each: each.index)
    return {run.descent.factors.name: run.descent.result() for run in winners}, rounds


def fold_in_items(
    data: PackedRatings, factors: RankingFactors, trustee_ids: pa.Array, new: np.ndarray
) -> RankingFactors:
    """One pass gives new items factors. They also tell the model more about their users."""
    work: list[tuple[Factors, _View]] = [(factors, _View(1.0, 0, None))]
    sums, _ = data.blocks.sum(_block_round, (work, trustee_ids), factors.sum_bytes)
    return factors.with_new_items(
        {table: values for (_, table), values in sums.items()}, data.profile, new
    )


def _round(data: PackedRatings, runs: list[_Run]) -> None:
    started = time.perf_counter()
    work = [(replace(run.descent.factors, velocities={}), run.next_view(data)) for run in runs]
    size = sum(factors.sum_bytes for factors, _ in work)
    sums, _ = data.blocks.sum(_block_round, (work, data.trustee_ids), size)
    for place, (run, (_, view)) in enumerate(zip(runs, work, strict=True)):
        totals = {table: values for (owner, table), values in sums.items() if owner == place}
        if view.batch_share < 1:
            whole = data.profile.ratings / max(totals["counts"][0, 1], 1)
            for values in totals.values():
                values *= whole
        run.descent.advance(totals, same_rows=view == run.view)
        run.view = view
    seconds = (time.perf_counter() - started) / len(runs)
    for run, (factors, view) in zip(runs, work, strict=True):
        run.rounds.append(
            Round(factors.name, run.descent.rounds, run.descent.loss, seconds, view.batch_share)
        )


def _block_round(
    block: Block, given: tuple[list[tuple[Factors, _View]], pa.Array]
) -> tuple[dict[tuple[int, str], Part], None]:
    work, trustee_ids = given
    parts: dict[tuple[int, str], Part] = {}
    for place, (factors, view) in enumerate(work):
        visible = block
        if view.hidden or view.batch_share < 1:
            shares = view.hidden.hidden_shares(block) if view.hidden else np.zeros(len(block))
            shares[draws(block.keys, view.salt) >= view.batch_share] = 1
            visible = replace(block, history=thinned(block.history, block.keys, shares, False))
        with np.errstate(all="ignore"):  # the driver deals with a step that diverged
            totals = block_totals(users_of(visible, factors, trustee_ids)[0], factors.terms())
        parts |= {(place, table): part for table, part in totals.items()}
    return parts, None


def _fit_blend(data: PackedRatings, run: _Run) -> None:
    """Choose the blend on the hidden rows, then let the last rounds learn from them too."""
    factors = run.descent.result()
    assert isinstance(factors, RankingFactors) and run.hidden
    profile, plan = data.profile, run.plan
    scorer = RankingScorer(
        factors, data.trustee_ids, profile.positives, profile.item_liking(), (0, 1)
    )
    parts = data.blocks.collect(validation.probe, (scorer, run.hidden), shelves=True)
    blend = fit_blend(
        Probes(*map(np.concatenate, zip(*parts, strict=True))), tilt=factors.penalty is None
    )
    rounds = run.descent.rounds
    left = 1 if run.hidden.others < 0.2 else _ROUNDS_AFTER_VALIDATION
    run.descent = Descent(
        replace(factors.for_share(1 / run.hidden.visible), blend=blend),
        profile,
        run.descent.step,
        plan.tolerance,
        warm=True,
    )
    run.descent.rounds, run.last_round = rounds, min(plan.most_rounds, rounds + left)
    run.hidden, run.warm = None, True
