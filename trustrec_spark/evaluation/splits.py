"""Hold-outs that depend on the rows alone, never on how they are partitioned."""

from dataclasses import dataclass
from itertools import accumulate

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.columns import column
from trustrec_spark.errors import ConfigError

_HASH_STEPS = 1 << 30
# A time cut is sought among steps of 2^36 microseconds (19 hours), then among ever finer ones,
# until the held-out rows number within this share of those asked for.
_TIME_STEP_BITS = (36, 24, 12, 0)
_CLOSE_ENOUGH = 0.02


@dataclass(frozen=True)
class HashSplit:
    """Holds out the (user, item) pairs whose seeded hash, as a share, is in [start, stop).

    All rows of one pair fall on the same side.
    """

    start: float
    stop: float
    seed: int = 0

    def held_out(self) -> Column:
        hashed = F.xxhash64(F.lit(self.seed).cast("long"), "user", "item")
        share = F.pmod(hashed, F.lit(_HASH_STEPS)) / _HASH_STEPS
        return (share >= self.start) & (share < self.stop)


@dataclass(frozen=True)
class TimeSplit:
    """Holds out the rows from `cut`, in epoch microseconds, on. Rows without a time train."""

    cut: int

    def held_out(self) -> Column:
        return F.coalesce(micros() >= self.cut, F.lit(False))


Split = HashSplit | TimeSplit


def divide(rows: DataFrame, split: Split) -> tuple[DataFrame, DataFrame]:
    """The training rows, and the held-out rows of the pairs that do not occur among them."""
    train, test = sides(rows, split)
    return train, unseen(test, train, split)


def unseen(test: DataFrame, train: DataFrame, split: Split) -> DataFrame:
    """The rows of `test` whose pair is not in `train`."""
    if not isinstance(split, TimeSplit):  # only a time cut can part the rows of one pair
        return test
    return test.join(train, ["user", "item"], "left_anti").select(*map(column, test.columns))


def sides(rows: DataFrame, split: Split) -> tuple[DataFrame, DataFrame]:
    """The training rows, and all the others."""
    held_out = split.held_out()
    return rows.where(~held_out), rows.where(held_out)


def hash_split(fraction: float = 0.2, seed: int = 0) -> HashSplit:
    """Holds out about `fraction` of the pairs."""
    _check(fraction)
    return HashSplit(0.0, fraction, seed)


def hash_folds(folds: int, seed: int = 0) -> list[HashSplit]:
    """Splits that hold out every pair exactly once."""
    if folds < 2:
        raise ConfigError(f"Cross-validation needs at least 2 folds, not {folds}.")
    return [HashSplit(fold / folds, (fold + 1) / folds, seed) for fold in range(folds)]


def time_split(rows: DataFrame, fraction: float = 0.2) -> TimeSplit | None:
    """Holds out about the latest `fraction` of the rows, by their column `timestamp`.

    The cut follows row counts, so a few absurd dates do not move it. It comes from histograms,
    since Spark's approximate quantiles vary with partitioning and its exact ones hold every value
    in one task. Returns None where times are so often equal or missing that no cut holds out
    between half and twice the rows asked for and leaves some to train on.
    """
    _check(fraction)
    times = rows.select(micros().alias("time"))
    total, later = 0, 0  # `later` counts the rows after the step being refined
    for bits in _TIME_STEP_BITS:
        histogram = times.groupBy(F.shiftright("time", bits)).count().collect()
        total = total or sum(count for _, count in histogram)
        wanted = fraction * total
        steps = sorted((tuple(row) for row in histogram if row[0] is not None), reverse=True)
        if not steps:
            return None
        held = [later + count for count in accumulate(count for _, count in steps)]
        at = next((i for i, count in enumerate(held) if count >= wanted), len(steps) - 1)
        step, later = steps[at][0], held[at] - steps[at][1]
        cuts = [(held[at], step << bits), (later, (step + 1) << bits)]
        count, cut = min(cuts, key=lambda option: abs(option[0] - wanted))
        if abs(count - wanted) <= max(_CLOSE_ENOUGH * wanted, 0.5):
            break
        times = times.where(F.shiftright("time", bits) == step)
    return TimeSplit(cut) if wanted / 2 <= count <= min(2 * wanted, total - 1) else None


def micros() -> Column:
    return F.unix_micros(F.col("timestamp").cast("timestamp"))


def _check(fraction: float) -> None:
    if not 0 < fraction < 1:
        raise ConfigError(f"The held-out fraction must be between 0 and 1, not {fraction}.")
