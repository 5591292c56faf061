"""The clock, recency and earlier states of a history, against plain formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest

from trustrec_spark.data.clock import Clock
from trustrec_spark.data.interactions import Interactions
from trustrec_spark.data.recency import recency_of


def history_of(rows, shape):
    ones = np.ones(len(rows))
    return Interactions.from_rows(
        *rows[["user", "item"]].to_numpy("i4").T, ones, shape, rows.time.to_numpy(float)
    )


def times_by_pair(history):
    earlier = history.earlier
    return {
        (user, item): [
            *([] if earlier is None else earlier.take(np.array([at])).values),
            history.times[at],
        ]
        for at, (user, item) in enumerate(
            zip(history.matrix.row_of_entry, history.items, strict=True)
        )
    }


@pytest.mark.parametrize("size", [2, 3, 100, 5000])
def test_an_age_is_the_share_of_later_entries(size):
    times = np.append(np.random.default_rng(0).integers(0, 400, size - 2), [-np.inf, 1e11])
    clock, asked = Clock.of(times), np.append(np.arange(-1.0, 402), [-np.inf, 1e11, 1e12])
    assert clock.ticks(asked).tolist() == (clock.marks > asked[:, None]).sum(axis=1).tolist()
    ages = clock.ages[clock.ticks(asked)]
    np.testing.assert_allclose(ages, (times > asked[:, None]).mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(clock.decay(0.25)[clock.ticks(asked)], 0.5 ** (4 * ages), rtol=1e-5)


@pytest.mark.parametrize("times", [[], [5.0], [5.0, 5.0], [-np.inf, -np.inf]])
def test_times_that_tell_nothing_apart_make_no_clock(times):
    clock = Clock.of(np.array(times))
    assert not clock
    assert clock.decay(0.1)[clock.ticks(np.array([0.0, 9.0]))].tolist() == [1, 1]


def test_a_cut_never_parts_equal_times():
    clock = Clock.of(np.repeat([1.0, 2.0, 3.0, 4.0], [50, 30, 15, 5]))
    assert clock.cut(0.04) == (4, pytest.approx(0.05))
    assert clock.cut(0.15) == (3, pytest.approx(0.2))
    assert clock.before(3).marks.tolist() == [1] * 50 + [2] * 30
    assert not clock.before(2)


def test_recency_counts_later_times_and_later_entries():
    rng, lengths = np.random.default_rng(0), [0, 1, 20, 400]
    rows = pd.DataFrame(
        [(u, i) for u, n in enumerate(lengths) for i in range(n)], columns=["user", "item"]
    )
    rows["time"] = np.where(
        rng.random(len(rows)) < 0.1, np.nan, 1.7e9 + rng.integers(0, 30, len(rows)) / 1e3
    )
    history = history_of(rows, (4, 400))
    recency = recency_of(history, np.arange(4, dtype=np.uint64), True)
    for first, end in zip(history.matrix.starts, history.matrix.starts[1:], strict=False):
        assert sorted(recency.order[first:end]) == list(range(first, end))
        times = history.times[recency.order[first:end]]
        assert times.tolist() == sorted(times, reverse=True)
        assert recency.later[first:end].tolist() == [(times > t).sum() for t in times]
        assert recency.places[first:end].tolist() == [len({*times[times > t]}) for t in times]


@pytest.mark.parametrize("cut", [0, 1, 20, 39, 40])
def test_a_history_before_a_time_is_that_of_the_earlier_rows(cut):
    drawn = np.random.default_rng(0).integers(0, [6, 8, 40], (120, 3))
    rows = pd.DataFrame(drawn, columns=["user", "item", "time"]).drop_duplicates()
    seen = pickle.loads(pickle.dumps(history_of(rows, (7, 8)))).before(cut)
    expected = rows[rows.time < cut].groupby(["user", "item"]).time.agg(sorted)
    assert times_by_pair(seen) == expected.to_dict()
    assert seen.counts.tolist() == [len(times) for times in expected]
    assert seen.first_times.tolist() == [times[0] for times in expected]


def test_a_pair_had_at_least_as_many_rows_as_times():
    """As when `foldIn` replaces the latest row, which held the count of all."""
    zeros, times, counts = np.zeros(3, "i4"), np.array([1.0, 2.0, 3.0]), np.array([0, 0, 1])
    assert Interactions.from_rows(zeros, zeros, np.ones(3), (1, 1), times, counts).counts == [3]
