"""Synchronous rounds: broadcast the item side, fit the users in their blocks, sum, step.

The sums do not depend on how users are split into blocks, so neither does the model. Training a
copy per block and merging the copies looks fine on two cores, and falls apart on sixty-four.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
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
_BATCH_GROWTH = 1.4
_FEWEST_ROUNDS = 6  # from a random start, the loss may pause before the factors emerge
_ROUNDS_AFTER_VALIDATION = 3


class Round(NamedTuple):
    objective: str
    index: int  # type: ignore[assignment]
    loss: float
    seconds: float
    batch_share: float


class Plan(NamedTuple):
    most_rounds: int
    step: float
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

    descent: Descent
    warm: bool
    hidden: Slice | None
    last_round: int
    view: _View | None = None

    def next_view(self, data: PackedRatings, plan: Plan) -> _View:
        """Mini-batches grow: a rough gradient is enough far from the optimum, but not near it."""
        first = max(_FIRST_BATCH, _FIRST_BATCH_PER_ITEM * len(data.item_ids)) / data.profile.ratings
        rounds = self.descent.rounds
        share = max(
            first * _BATCH_GROWTH ** min(rounds, 99), 0.5 ** max(self.last_round - 2 - rounds, 0)
        )
        if self.warm or share > 0.7:
            return _View(1.0, 0, self.hidden)
        return _View(share, 2 * (plan.seed + 1000 * rounds) + 1, self.hidden)

    @property
    def at_rest(self) -> bool:
        settled = self.descent.converged and (self.warm or self.descent.rounds >= _FEWEST_ROUNDS)
        return settled or self.descent.rounds >= self.last_round


def train(data: PackedRatings, starts: list[tuple[Factors, bool]], plan: Plan) -> list[Factors]:
    """Train every objective, each from its start, warm or not, in the same Spark jobs."""
    runs = {}
    for factors, warm in starts:
        validate = (
            isinstance(factors, RankingFactors) and not factors.blend.size and plan.most_rounds > 1
        )
        validate &= data.profile.users >= validation.FEWEST_USERS
        hidden = Slice.of(data.profile, plan.seed) if validate else None
        if hidden and isinstance(factors, RankingFactors):
            factors = factors.for_share(hidden.visible)
        runs[factors.name] = _Run(
            Descent(factors, data.profile, plan.step, warm),
            warm,
            hidden,
            plan.most_rounds
            - validate * min(_ROUNDS_AFTER_VALIDATION, max(plan.most_rounds // 4, 1)),
        )
    while active := {name: run for name, run in runs.items() if not run.at_rest}:
        _round(data, active, plan)
        for run in active.values():
            if run.at_rest and run.hidden:
                _fit_blend(data, run, plan)
    return [run.descent.result() for run in runs.values()]


def _round(data: PackedRatings, runs: dict[str, _Run], plan: Plan) -> None:
    started = time.perf_counter()
    views = {name: run.next_view(data, plan) for name, run in runs.items()}
    work = [
        (replace(run.descent.factors, velocities={}), views[name]) for name, run in runs.items()
    ]
    size = sum(factors.sum_bytes for factors, _ in work)
    sums, _ = data.blocks.sum(_block_round, (work, data.trustee_ids), size)
    losses = {}
    for name, run in runs.items():
        totals = {table: values for (owner, table), values in sums.items() if owner == name}
        if views[name].batch_share < 1:
            whole = data.profile.ratings / max(totals["counts"][0, 1], 1)
            for values in totals.values():
                values *= whole
        losses[name] = run.descent.advance(totals, same_rows=views[name] == run.view)
        run.view = views[name]
    seconds = (time.perf_counter() - started) / len(runs)
    for name, run in runs.items():
        plan.on_round(
            Round(name, run.descent.rounds, losses[name], seconds, views[name].batch_share)
        )


def _block_round(
    block: Block, given: tuple[list[tuple[Factors, _View]], pa.Array]
) -> tuple[dict[tuple[str, str], Part], None]:
    work, trustee_ids = given
    parts = {}
    for factors, view in work:
        visible = block
        if view.hidden or view.batch_share < 1:
            shares = view.hidden.hidden_shares(block) if view.hidden else np.zeros(len(block))
            shares[draws(block.keys, view.salt) >= view.batch_share] = 1
            visible = replace(block, history=thinned(block.history, block.keys, shares, False))
        with np.errstate(all="ignore"):  # the driver deals with a step that diverged
            totals = block_totals(users_of(visible, factors, trustee_ids)[0], factors.terms())
        parts |= {(factors.name, table): part for table, part in totals.items()}
    return parts, None


def _fit_blend(data: PackedRatings, run: _Run, plan: Plan) -> None:
    """Choose the blend on the hidden rows, then let the last rounds learn from them too."""
    factors = run.descent.result()
    assert isinstance(factors, RankingFactors) and run.hidden
    profile = data.profile
    scorer = RankingScorer(factors, data.trustee_ids, profile.votes, profile.item_liking(), (0, 1))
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
        warm=True,
    )
    run.descent.rounds, run.last_round = rounds, min(plan.most_rounds, rounds + left)
    run.hidden, run.warm = None, True
