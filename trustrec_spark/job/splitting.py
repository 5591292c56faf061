"""Choosing a hold-out that resembles the next night, and can tell a good model from a bad one."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.config.schema import Config
from trustrec_spark.distributed.platform import cached
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation.splits import Split, TimeSplit, hash_split, micros, time_split

USUAL_SHARE = 0.2  # of a random split, and the most that the default period holds
_ENOUGH_KNOWN = 1000  # held-out users with training rows; newcomers only measure the fallback
_FEWEST_KNOWN = 20
_FEW_USERS = 100  # with fewer, no split would have many such users
_CHECKED_ROWS = 300_000  # a split is checked on a sample of the users, who have about this many
_SPARSEST_SAMPLE = 8  # one user in this many still counts `_ENOUGH_KNOWN` to within a tenth
_NEARLY = 0.75  # whole days that hold this much of the usual share save the search for a finer cut
_HEAVY_USERS = 0.95  # the quantile of pairs per user beyond which a user gains no say in the cut
_DAY = 86_400 * 10**6
_UNDATED = -(2**31)  # a day before all others, since rows without a time train


@dataclass(frozen=True)
class History:
    rows: DataFrame  # user, item[, timestamp]
    count: int  # about so many rows
    drops_repeats: bool  # whether pairs repeat, and a repeat is then not tested

    @property
    def one_in(self) -> int:
        return self.count // _CHECKED_ROWS + 1


class _Days(NamedTuple):
    """The days that have rows, latest first."""

    number: np.ndarray  # since 1970
    rows: np.ndarray
    tested: np.ndarray  # sampled users whom a cut at the day's start tests
    known: np.ndarray  # those of them who have training rows

    def split(self, at: int) -> TimeSplit:
        return TimeSplit(int(self.number[at]) * _DAY)


def choose_split(history: History, method: str, fraction: float | None, seed: int) -> Split:
    """By time or by hash, as `method` ("auto", "time" or "random") and the data allow.

    Without a `fraction`, a time split holds out the fewest days that test enough users.
    """
    share = fraction or USUAL_SHARE
    if method != "random" and "timestamp" in history.rows.columns:
        split = _latest_share(history, method, share) if fraction else _latest_days(history, method)
        if split:
            return split
    if method == "time":
        raise InputError(
            "Cannot split by time: ratings and events need timestamps, and enough different "
            f'ones to hold out the latest {share:.0%}. Use "auto" in place of "time".'
        )
    return hash_split(share, seed)


def describe_split(split: Split, latest: float | None, config: Config) -> str:
    """`latest` is the time of the latest row, in epoch seconds."""
    if not isinstance(split, TimeSplit):
        return f"a random {split.stop - split.start:.0%} of the pairs"
    start = split.cut // 10**6
    hours = max(round(((latest or start) - start) / 3600), 1)
    length = f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours} hours" if hours > 1 else "hour"
    repeats = ", repeats included" if config.lists.keep_seen else ""
    moment = datetime.fromtimestamp(start, UTC)
    return f"rows from {moment:%Y-%m-%d %H:%M} UTC on (the last {length}){repeats}"


def protocol_of(split: Split, config: Config) -> str:
    """The gate compares the scores of runs for which this is equal.

    It follows the config and not the period's length, or bad data could dodge the comparison by
    moving the cut. Runs of 0.1.0 have the class's name alone, which stands for the usual share.
    """
    name, fraction = type(split).__name__, config.evaluation.holdout
    if isinstance(split, TimeSplit) and fraction != USUAL_SHARE:
        name += f" of {fraction:g}" if fraction else " of the latest days"
    return name + " with repeats" * config.lists.keep_seen


def _latest_days(history: History, method: str) -> TimeSplit | None:
    """Cuts lie at midnight UTC, so new rows only move them forward, as warm starts need."""
    one_in = min(history.one_in, _SPARSEST_SAMPLE)
    days = _by_day(history, one_in)
    held, most = np.cumsum(days.rows), USUAL_SHARE * days.rows.sum()
    fitting = np.count_nonzero((days.number > _UNDATED) & (held <= most))
    # A day that has only begun tests the rest of some sessions, which is easier than a next day.
    is_long = held >= np.append(days.rows[1:], 0) / 2
    enough = np.flatnonzero((days.known * one_in >= _ENOUGH_KNOWN) & is_long)
    if len(enough) and enough[0] < fitting:
        return days.split(enough[0])
    at = int(fitting) - 1
    is_near = fitting and held[at] >= _NEARLY * most
    if is_near and _is_telling(days.tested[-1], days.tested[at], days.known[at]):
        return days.split(at)
    split = _latest_share(history, method, USUAL_SHARE)
    if split and len(enough):  # a bot's rows can make a short period look long
        return TimeSplit(max(split.cut, days.split(enough[0]).cut))
    return split


def _by_day(history: History, one_in: int) -> _Days:
    day = F.coalesce(F.floor(micros() / _DAY), F.lit(_UNDATED))
    marks = _spans(history, day, one_in).selectExpr(
        "stack(2, first, 'first', last, 'last') AS (day, mark)"
    )
    counted = (
        marks.union(history.rows.select(day, F.lit("row")))
        .groupBy("day")
        .agg(*(F.count_if(F.col("mark") == mark) for mark in ("row", "first", "last")))
    )
    table = np.array(sorted(counted.collect(), reverse=True), np.int64).reshape(-1, 4)
    days, rows, firsts, lasts = table.T
    return _Days(days, rows, np.cumsum(lasts), np.cumsum(lasts - firsts))


def _latest_share(history: History, method: str, fraction: float) -> TimeSplit | None:
    split = time_split(history.rows, fraction)
    if split and _tests_known_users(history, split):
        return split
    with cached(_typical_pairs(history.rows)) as pairs:
        other = time_split(pairs, fraction)
    if other and (method == "time" or _tests_known_users(history, other)):
        return other
    return split if method == "time" else None


def _tests_known_users(history: History, split: TimeSplit) -> bool:
    users = _spans(history, split.held_out(), history.one_in)
    counts = users.selectExpr("count(*)", "count_if(last)", "count_if(last AND NOT first)")
    return _is_telling(*counts.collect()[0])


def _is_telling(everyone: int, tested: int, known: int) -> bool:
    return known >= _FEWEST_KNOWN if everyone >= _FEW_USERS else tested > min(1, everyone - 1)


def _spans(history: History, time: Column, one_in: int) -> DataFrame:
    """For a sample of the users, the `time` of the `first` row and of the `last` that is tested."""
    sampled = history.rows.where(F.pmod(F.xxhash64("user"), F.lit(one_in)) == 0)
    rows = sampled.select("user", "item", time.alias("time"))
    if history.drops_repeats:
        rows = rows.repartition("user").groupBy("user", "item").agg(F.min("time").alias("time"))
    return rows.groupBy("user").agg(F.min("time").alias("first"), F.max("time").alias("last"))


def _typical_pairs(rows: DataFrame) -> DataFrame:
    """The first time of each pair, thinned for heavy users, so that no bot decides the cut."""
    pairs = rows.groupBy("user", "item").agg(F.min("timestamp").alias("timestamp"))
    sizes = pairs.groupBy("user").count()
    most = sizes.agg(F.percentile("count", _HEAVY_USERS).alias("most"))
    place = F.row_number().over(Window.partitionBy("user").orderBy(F.xxhash64("item")))
    numbered = pairs.withColumn("place", place).crossJoin(F.broadcast(most))
    return numbered.where("place <= ceil(most)").select("timestamp")
