"""What has happened to each item, and how lately: one pass over the blocks."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.collection import Blocks
from trustrec_spark.data.clock import Clock
from trustrec_spark.numerics.csr import CSR, entries_of
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.partial_sums import Part

# Half-lives, as shares of the log.
SHORT, MEDIUM, LONG = 0.02, 0.05, 0.1
_FIRST_VISIT = 0.002  # its length, as such a share


class Activity(NamedTuple):
    """Each user counts once for an item, at the latest time, so that no bot makes a trend."""

    votes: np.ndarray
    positives: np.ndarray  # the votes that show interest. The next five count only those.
    short: np.ndarray  # decayed with the short half-life
    long: np.ndarray
    light: np.ndarray  # with the medium half-life; a user weighs the history's length to the −½
    first_visits: np.ndarray  # with the long half-life; only what users took as they arrived
    returns: np.ndarray  # users who came back for the item
    surplus: np.ndarray  # Σ (value − the mean of all values)
    ages: np.ndarray  # of the item's first row; 0 without one, and without times

    @property
    def loyalty(self) -> np.ndarray:
        """The share of the item's users who came back for it, pulled towards an eighth."""
        return (self.returns + 1) / (self.positives + 8)

    @property
    def trend(self) -> np.ndarray:
        """Mostly the latest rows, with the older ones to break ties."""
        return self.short + self.long / 10 + self.positives / 300


def activity_of(blocks: Blocks, items: int, clock: Clock) -> Activity:
    tables, oldest = blocks.sum(_block_activity, (items, clock), 64 * items)
    sums = np.ascontiguousarray(tables["items"].T, np.float32)
    return Activity._make([*sums, clock.ages[np.maximum.reduce(oldest)]])


def _block_activity(block: Block, given: tuple[int, Clock]) -> tuple[dict[str, Part], np.ndarray]:
    items, clock = given
    history, scale = block.history, block.history.scale
    assert scale
    # Without times, as if each item's rows were spread evenly over time.
    decays = np.array([[SHORT, LONG, MEDIUM]], np.float32) / np.float32(np.log(2))
    ticks = firsts = np.zeros(len(history.items), np.int16)
    if clock and history.times is not None:
        decays = np.column_stack([clock.decay(half_life) for half_life in (SHORT, LONG, MEDIUM)])
        ticks = clock.ticks(history.times)
        firsts = ticks if history.earlier is None else clock.ticks(history.first_times)
    sums, oldest = np.zeros((items, len(Activity._fields) - 1)), np.zeros(items, np.int16)
    meaning = np.array([scale.threshold, scale.floor, scale.cap, scale.mean])
    _add_entries(history.matrix, ticks, firsts, decays, meaning, sums, oldest)
    rated = np.flatnonzero(sums[:, 0])
    return {"items": Part(items, rated, sums[rated])}, oldest


@kernel
def _add_entries(
    history: CSR,
    ticks: np.ndarray,
    firsts: np.ndarray,
    decays: np.ndarray,
    meaning: np.ndarray,
    sums: np.ndarray,
    oldest: np.ndarray,
) -> None:
    """The columns of `sums` are the fields of `Activity`."""
    threshold, floor, cap, mean = meaning
    visit = _FIRST_VISIT * (len(decays) - 1)
    for user in range(len(history.starts) - 1):
        arrival, lightness = 0, (history.starts[user + 1] - history.starts[user]) ** -0.5
        for at in entries_of(history, user):
            arrival = max(arrival, firsts[at])
        for at in entries_of(history, user):
            item, tick, value = history.columns[at], ticks[at], history.values[at]
            oldest[item] = max(oldest[item], firsts[at])
            sums[item, 0] += 1
            sums[item, 7] += min(max(value, floor), cap) - mean
            if value > threshold:
                sums[item, 1] += 1
                sums[item, 2] += decays[tick, 0]
                sums[item, 3] += decays[tick, 1]
                sums[item, 4] += decays[tick, 2] * lightness
                sums[item, 5] += decays[tick, 1] * (arrival - tick < visit)
                sums[item, 6] += firsts[at] > tick
