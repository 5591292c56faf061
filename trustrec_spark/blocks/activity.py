"""What has happened to each item, and how lately: one pass over the blocks."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.collection import Blocks
from trustrec_spark.data.clock import Clock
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
    is_positive = (history.values > scale.threshold).astype(np.float32)
    lightness = np.repeat(np.maximum(history.lengths, 1).astype("f4") ** -0.5, history.lengths)
    oldest, returns = np.zeros(items, np.int16), np.zeros_like(is_positive)
    if clock and history.times is not None:
        ticks = firsts = clock.ticks(history.times)
        if history.earlier is not None:
            firsts, returns = (
                clock.ticks(history.first_times),
                is_positive * (history.earlier.lengths > 0),
            )
        np.maximum.at(oldest, history.items, firsts)
        short, medium, long = (is_positive * clock.decay(h)[ticks] for h in (SHORT, MEDIUM, LONG))
        known = history.lengths > 0
        arrivals = np.maximum.reduceat(firsts, history.matrix.starts[:-1][known])
        stays = np.repeat(arrivals, history.lengths[known]) - ticks
        first_visits = long * (stays < _FIRST_VISIT * len(clock.marks))
    else:  # as if each item's rows were spread evenly over time
        short, medium, long = (
            is_positive * np.float32(h / np.log(2)) for h in (SHORT, MEDIUM, LONG)
        )
        first_visits = returns
    surplus = np.clip(history.values, scale.floor, scale.cap) - np.float32(scale.mean)
    weights = None, is_positive, short, long, medium * lightness, first_visits, returns, surplus
    places = history.items.astype(np.intp)
    sums = np.column_stack([np.bincount(places, each, items) for each in weights]).astype(float)
    rated = np.flatnonzero(sums[:, 0])
    return {"items": Part(items, rated, sums[rated])}, oldest
