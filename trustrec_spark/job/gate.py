"""The gate: whether a finished run is fit to replace the published one. See docs/nightly.md."""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from trustrec_spark.config.schema import Config, GateConfig
from trustrec_spark.data.scale import COUNTS, RATINGS
from trustrec_spark.errors import GateError
from trustrec_spark.job.evidence import CONSTANT, FORCED, Evidence, Feed
from trustrec_spark.job.gathering import BARRING, LISTABLE, SAMPLED_BARS
from trustrec_spark.warehouse.records import REFRESH, Log, RunRecord
from trustrec_spark.warehouse.warehouse import Run

logger = logging.getLogger(__name__)

_COMPARED_RUNS = 7
_REMEMBERED_RUNS = 400  # for a feed that advances as rarely as once a quarter
_STANDARD_ERRORS = 3.0  # by which a metric must move before the move counts
_FEWEST_PAIRS = 10  # a smaller sample says too little
_MOST_CHANGE = 0.5  # of the same pairs' values, in standard deviations
_MOST_OFF_SCALE = 0.05
_PAUSES = 3.25  # a feed has stopped after this many of its usual pauses; start times vary a little


class Night(NamedTuple):
    evidence: Evidence
    day: float  # `--as-of`, or else the start of the run, in days since 1970
    replayed: bool  # whether that is `--as-of`

    @classmethod
    def of(cls, record: RunRecord, evidence: Evidence) -> "Night":
        moment = record.as_of or record.started_at
        return cls(evidence, moment.timestamp() / 86_400, record.as_of is not None)


def good_runs(log: Log) -> list[Night]:
    """The published run and those before it, newest first, back to the last one that was forced."""
    shown, nights = log.publications(REFRESH), []
    for record in shown[:_REMEMBERED_RUNS]:
        is_good = record.status == "published" and record.started_at <= shown[0].started_at
        if is_good and (evidence := Evidence.of(record)):
            nights.append(Night.of(record, evidence))
            if FORCED in (record.cause or ""):
                break
    return nights


def decide(run: Run, evidence: Evidence, config: Config, force: bool = False) -> None:
    """Publish the run, or record it as rejected and raise GateError."""
    run.record.details["gate"] = evidence.model_dump()
    last, tonight = run.warehouse.published(), Night.of(run.record, evidence)
    found = " ".join(objections(tonight, good_runs(run.warehouse.log), config))
    if found and not force:
        run.reject(found)
        shown = f"Readers still see run {last.run_id}." if last else "Nothing is published."
        raise GateError(
            f"The gate stopped run {run.record.run_id}. {found}\n"
            f"{shown} To publish anyway, run again with --force."
        )
    if found:
        logger.warning("Publishing by force. %s", found)
    run.publish(f"{FORCED} {found}" if found else None)


def objections(tonight: Night, good: Sequence[Night], config: Config) -> Iterator[str]:
    """`good` is newest first."""
    now, limits = tonight.evidence, config.gate
    if not limits.enabled:
        return
    recent = [night.evidence for night in good[:_COMPARED_RUNS]]
    yield from _unusable(now)
    yield from _retyped(now, recent)
    yield from _shrunk(now, recent, limits)
    for name, feed in now.feeds.items():
        before = recent[0].feeds.get(name) if recent else None
        if name in BARRING:
            yield from _released(name, feed, before, limits)
            continue
        allowed = max(limits.max_input_drop, getattr(config, name).max_set_aside)
        if feed.lost > allowed + (before.lost if before else 0):
            yield f"{feed.lost:.0%} of the rows of [{name}] were set aside."
        if before:
            yield from _other_pairs(name, feed, before, limits)
            yield from _other_meaning(name, feed, before)
        if name != "trust":
            yield from _stopped(name, tonight, good, limits)
    yield from _worse_scores(now, recent, limits)


def _unusable(now: Evidence) -> Iterator[str]:
    if not now.listed:
        yield "The lists are empty."
    if now.not_finite:
        yield f"{now.not_finite:,} of {now.listed:,} listed items have a score that is not finite."
    for name, (value, count) in now.scores.items():
        if count and value is not None and not math.isfinite(value):
            yield f"{name.upper()} is not finite."


def _retyped(now: Evidence, recent: Sequence[Evidence]) -> Iterator[str]:
    for name, kind in now.id_types.items():
        if recent and kind != (was := recent[0].id_types[name]):
            fix = "Look for an id that is no integer." if kind == "text" else "Set text_ids = true."
            yield f"The `{name}` column would turn from {was} to {kind} for its readers. {fix}"


def _is_drop(was: float, now: float, share: float) -> bool:
    """Small counts move by chance, so they must also fall by two of their standard deviations."""
    return was - now > max(share * was, 2 * math.sqrt(was)) or (was > 0 and now == 0)


def _shrunk(now: Evidence, recent: Sequence[Evidence], limits: GateConfig) -> Iterator[str]:
    """Against the most of any recent run, so that a slow leak adds up."""
    for name, count in now.counts.items():
        was = max((earlier.counts.get(name, 0) for earlier in recent), default=0)
        if _is_drop(
            was, count, limits.max_list_drop if name == LISTABLE else limits.max_input_drop
        ):
            yield f"The number of {name} shrank from {was:,} to {count:,}."


def _comparable(before: Feed, now: Feed, partial: bool = True) -> np.ndarray:
    """Those of the earlier sample's pairs that tonight's sample must hold if they still exist."""
    pairs = before.pairs
    if partial and len(now.pairs):
        pairs = pairs[pairs["hash"] <= now.pairs["hash"].max()]
    if now.first_day is not None:  # a window of days leaves the older ones behind on purpose
        pairs = pairs[~(pairs["day"] < np.float32(now.first_day))]
    return pairs


def _released(name: str, now: Feed, before: Feed | None, limits: GateConfig) -> Iterator[str]:
    if before is None:
        return
    earlier = _comparable(before, now, partial=len(now.pairs) == SAMPLED_BARS)["hash"]
    kept = np.isin(earlier, now.pairs["hash"]).sum()
    # A partial sample can miss the entries that came back.
    shows = now.returned or len(before.pairs) == SAMPLED_BARS
    if shows and _is_drop(len(earlier), kept, limits.max_list_drop):
        yield f"[{name}] lost {1 - kept / len(earlier):.0%} of its rows, so barred items return."


def _other_pairs(name: str, now: Feed, before: Feed, limits: GateConfig) -> Iterator[str]:
    """Scrambled ids can leave every count and metric exactly as it was, but not the pairs."""
    earlier = _comparable(before, now)
    if len(earlier) >= _FEWEST_PAIRS:
        found = np.isin(earlier["hash"], now.pairs["hash"])
        kept = np.average(found, weights=earlier["weight"].astype(float))
        if kept < limits.min_pairs_kept:
            yield f"Only {kept:.0%} of the last run's pairs remain in [{name}]: are ids mixed up?"


def _other_meaning(name: str, now: Feed, before: Feed) -> Iterator[str]:
    if None in (now.kind, before.kind) or before.kind == CONSTANT:
        return
    if now.kind != before.kind:
        yield f"The values of [{name}] were {before.kind}, and now look like {now.kind} values."
        return
    old, new = before.pairs, now.pairs
    if before.kind == RATINGS and before.scale:
        low, high = np.array(before.scale, np.float32)
        off = np.mean((new["value"] < low) | (new["value"] > high))
        if off > _MOST_OFF_SCALE and len(old) >= 1 / _MOST_OFF_SCALE**2:
            yield f"{off:.0%} of the ratings are outside the last run's {low:g} to {high:g}."
            return
    _, at_old, at_new = np.intersect1d(old["hash"], new["hash"], return_indices=True)
    values = np.array([old["value"][at_old], new["value"][at_new]], float)
    if len(at_old) >= _FEWEST_PAIRS:
        was, tonight = np.log1p(values) if before.kind == COUNTS else values
        usual = max(was.std(), before.kind == COUNTS)  # counts grow from night to night
        if np.abs(tonight - was).mean() > _MOST_CHANGE * usual > 0:
            changed = np.mean(tonight != was)
            yield f"{changed:.0%} of the pairs in [{name}] have another value than in the last run."


def _stopped(name: str, tonight: Night, good: Sequence[Night], limits: GateConfig) -> Iterator[str]:
    def advanced(new: Night, old: Night) -> bool:
        after, before = new.evidence.feeds[name], old.evidence.feeds[name]
        if after.last_day is None or before.last_day is None:
            return after.rows != before.rows
        return after.last_day > before.last_day

    nights = [n for n in good if n.replayed == tonight.replayed and name in n.evidence.feeds]
    stalled = next((at for at, night in enumerate(nights) if advanced(tonight, night)), len(nights))
    advances = [new.day for new, old in pairwise(nights) if advanced(new, old)]
    feed = tonight.evidence.feeds[name]
    # Without times, one change may be a corrected file and no sign of a feed.
    if not stalled or len(advances) < (1 if feed.last_day else 2):
        return
    intervals = [new - old for new, old in pairwise([*advances, nights[-1].day])]
    patience = limits.max_stale_days or _PAUSES * max(feed.gap, median_low(intervals), 1)
    if (days := tonight.day - nights[stalled - 1].day) > patience:
        yield f"[{name}] used to advance, but has had nothing new for {days:.0f} days."


def _worse_scores(now: Evidence, recent: Sequence[Evidence], limits: GateConfig) -> Iterator[str]:
    for name, sign, allowed in (
        ("ndcg", -1, limits.max_ndcg_drop),
        ("rmse", 1, limits.max_rmse_rise),
    ):
        earlier = [
            (value, count)
            for run in recent
            for value, count in [run.scores.get(name, (None, 0))]
            if run.split == now.split and value is not None and count and not _is_constant(run)
        ]
        new, n = now.scores.get(name, (None, 0))
        if not earlier or new is None or not n:
            continue
        old, m = sorted(earlier, key=lambda score: sign * score[0])[len(earlier) // 2]
        pooled = (new * n + old * m) / (n + m)
        # For NDCG, the most that a value in [0, 1] can vary. For RMSE, that of errors with tails
        # somewhat heavier than normal.
        variance = max(pooled * (1 - pooled), 0) if name == "ndcg" else 0.75 * pooled**2
        noise = _STANDARD_ERRORS * math.sqrt(variance * (1 / n + 1 / m))
        if sign * (new - old) > max(allowed * old, noise, 1e-6):
            yield f"{name.upper()} went from {old:.4f} to {new:.4f}."


def _is_constant(run: Evidence) -> bool:
    """Such ratings are predicted without error, which no repaired feed can match."""
    return "ratings" in run.feeds and run.feeds["ratings"].kind == CONSTANT
