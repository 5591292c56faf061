"""What time does to a synthetic catalogue: items come out, catch on, fade, and have sequels."""

from typing import NamedTuple, Self

import numpy as np

_DAY = 86_400
_BACK_CATALOGUE, _LAST_WEEK, _UNUSED = 0.25, 0.03, 0.02  # shares of the items
_RISE_DAYS, _FADE_DAYS = 7, 75
_LASTING_APPEAL = 0.05
_SEQUEL_SHARE = 0.35  # of the rows, where the user's last item has a sequel that is out


class Trends(NamedTuple):
    released: np.ndarray  # epoch seconds
    fade: np.ndarray  # seconds in which an item's appeal falls by a factor of e
    sequel: np.ndarray  # the next item to come out with the same tag, or -1

    @classmethod
    def drawn(
        cls, rng: np.random.Generator, topic: np.ndarray, tag: np.ndarray, start: int, end: int
    ) -> Self:
        count = len(topic)
        shares = [0, _BACK_CATALOGUE, 1 - _LAST_WEEK - _UNUSED, 1 - _UNUSED]
        times = [start - 365 * _DAY, start, end - 7 * _DAY, end]
        released = np.interp(rng.permutation(count) / count, shares, times).astype(np.int64)
        released[np.unique(topic, return_index=True)[1]] = times[0]  # no topic is ever empty
        order, sequel = np.lexsort((released, tag)), np.full(count, -1)
        sequel[order[:-1]] = np.where(np.diff(tag[order]) == 0, order[1:], -1)
        return cls(released, _FADE_DAYS * _DAY * rng.lognormal(0, 0.5, count), sequel)

    def appeal(self, item: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """From 0 to 1; it multiplies the item's popularity, and is 0 until its release."""
        age = np.maximum(seconds - self.released[item], 0)
        fading = np.maximum(np.exp(-age / self.fade[item]), _LASTING_APPEAL)
        return -np.expm1(-age / (_RISE_DAYS * _DAY)) * fading

    def with_sequels(
        self, rng: np.random.Generator, who: np.ndarray, item: np.ndarray, seconds: np.ndarray
    ) -> np.ndarray:
        """`item`, with some replaced by the sequel of their user's previous one."""
        order = np.lexsort((seconds, who))
        previous, row = order[:-1], order[1:]
        sequel = self.sequel[item[previous]]
        follows = (who[row] == who[previous]) & (rng.random(len(row)) < _SEQUEL_SHARE)
        follows &= (sequel >= 0) & (self.released[sequel] < seconds[row])
        follows[1:] &= ~follows[:-1]  # the previous item must stay what it is
        changed = item.copy()
        changed[row[follows]] = sequel[follows]
        return changed
