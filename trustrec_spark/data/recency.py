"""Each user's entries in order, latest first."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.data.interactions import Interactions
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.sampling import uniform

_TIE_BREAK = 5e-4  # seconds: less than the gap between two timestamps in milliseconds
_SHORT = 300
_LONG_AGO = -1e11  # in place of an unknown time


class Recency(NamedTuple):
    """Entries with equal times, such as a basket's, are ordered by hash and share a place."""

    order: np.ndarray  # the entries; each user's stay within that user's range
    places: np.ndarray  # in that order: how many later times the user has
    later: np.ndarray  # in that order: how many later entries the user has


def recency_of(history: Interactions, keys: np.ndarray, timed: bool) -> Recency:
    """Unless `timed`, all entries tie, as they do in a saved model, which then keeps no times."""
    size = len(history.items)
    times = history.times if timed and history.times is not None else np.zeros(size)
    recency = Recency(*np.zeros((3, size), np.int32))
    _fill(history.matrix, times, keys, recency)
    return recency


@kernel
def _argsort(values: np.ndarray) -> np.ndarray:
    """Counting the lesser values needs no branch, and beats sorting on a short history."""
    if len(values) > _SHORT:
        return np.argsort(values)
    order = np.full(len(values), -1, np.int64)
    for at in range(len(values)):
        rank, value = 0, values[at]
        for other in range(len(values)):
            rank += values[other] < value
        while order[rank] >= 0:  # taken by an equal value
            rank += 1
        order[rank] = at
    return order


@kernel
def _fill(history: CSR, times: np.ndarray, keys: np.ndarray, into: Recency) -> None:
    for user in range(len(keys)):
        first, end = history.starts[user], history.starts[user + 1]
        ages = np.empty(end - first)
        for at in range(first, end):
            jitter = _TIE_BREAK * uniform(keys[user] ^ np.uint64(history.columns[at]))
            ages[at - first] = -max(times[at], _LONG_AGO) - jitter
        order = _argsort(ages)
        for n in range(end - first):
            at = first + n
            into.order[at] = first + order[n]
            if n:
                is_tied = times[into.order[at]] == times[into.order[at - 1]]
                into.places[at] = into.places[at - 1] + (not is_tied)
                into.later[at] = into.later[at - 1] if is_tied else n
