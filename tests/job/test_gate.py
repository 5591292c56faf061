"""The gate's rules that span many nights, on evidence written by hand."""

import math
import shutil

import numpy as np
import pytest

from tests.warehouse.test_stored import STORED
from trustrec_spark import Warehouse, parse_config
from trustrec_spark.errors import GateError
from trustrec_spark.evaluation.metrics import Metric
from trustrec_spark.job import gate
from trustrec_spark.job.evidence import Evidence, Feed
from trustrec_spark.job.gathering import pooled_ndcg

CONFIG = parse_config({"ratings": {"path": "unread"}})


def night(day=0, users=400, last_day=None, rows=1000, gap=1, replayed=False, **changes):
    evidence = Evidence(
        feeds={"ratings": Feed(sample="", rows=rows, last_day=last_day, gap=gap)},
        counts={"users": users},
        id_types={"user": "integer", "item": "text"},
        scores={"ndcg": (0.3, 2000), "rmse": (0.9, 5000)},
        split="TimeSplit",
        listed=10,
        not_finite=0,
    )
    return gate.Night(evidence.model_copy(update=changes), day, replayed)


def said(tonight, *good):
    return " ".join(gate.objections(tonight, good, CONFIG))


def first_stopped(nights):
    """Each night that passes joins the good ones."""
    good = []
    for at, tonight in enumerate(nights):
        if said(tonight, *good):
            return at
        good.insert(0, tonight)
    return None


@pytest.mark.parametrize(("loss", "stopped"), [(0.25, 1), (0.1, 3), (0.05, 5), (0.01, None)])
def test_a_slow_leak_adds_up(loss, stopped):
    assert first_stopped([night(users=int(4000 * (1 - loss) ** n)) for n in range(30)]) == stopped


@pytest.mark.parametrize(
    ("last_day", "gap", "stopped"),
    [
        pytest.param(lambda n: min(n, 10), 1, 14, id="stops"),
        pytest.param(lambda n: min(n, 10), 2, 17, id="stops, and rests at weekends"),
        pytest.param(lambda n: n if n < 20 else 5, 1, 20, id="an old copy is restored"),
        pytest.param(lambda n: n - 40, 1, None, id="always late"),
        pytest.param(lambda n: n // 7 * 7, 1, None, id="weekly delivery"),
        pytest.param(lambda n: n // 30 * 30, 31, None, id="dated by the month"),
        pytest.param(lambda n: 0, 1, None, id="never advanced"),
    ],
)
def test_a_feed_that_used_to_advance_must_go_on(last_day, gap, stopped):
    assert (
        first_stopped([night(n, last_day=100 + last_day(n), gap=gap) for n in range(70)]) == stopped
    )


def test_a_feed_without_times_stops_when_its_rows_do():
    assert first_stopped([night(n, rows=1000 + min(n, 10)) for n in range(30)]) == 14
    assert first_stopped([night(n, rows=1000 + min(n, 1)) for n in range(30)]) is None


def test_replayed_nights_and_the_clock_are_not_compared():
    replay = [night(n, last_day=n, replayed=True) for n in range(1, 9)]
    assert first_stopped([*replay, night(5000, last_day=8), night(5001, last_day=8)]) is None


def test_unusable_lists_are_stopped_even_on_the_first_night():
    assert said(night(listed=0)) == "The lists are empty."
    assert "2 of 10 listed items" in said(night(not_finite=2))


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"ndcg": (0.15, 2000)}, "NDCG went from 0.3000 to 0.1500."),
        ({"ndcg": (0.15, 20)}, ""),
        ({"rmse": (1.3, 5000)}, "RMSE went from 0.9000 to 1.3000."),
        ({"rmse": (1.3, 10)}, ""),
        ({"rmse": (math.nan, 5000)}, "RMSE is not finite."),
        ({"rmse": (None, 0)}, ""),
    ],
)
def test_a_fall_counts_only_beyond_noise(scores, expected):
    assert said(night(scores=scores), night()) == expected


def test_scores_are_compared_with_the_median_of_like_runs():
    lucky, usual = (night(scores={"ndcg": (value, 2000)}) for value in (0.6, 0.3))
    assert said(usual, lucky, usual, usual) == ""
    assert (
        said(usual, lucky._replace(evidence=lucky.evidence.model_copy(update={"split": ""}))) == ""
    )
    assert first_stopped([night(scores={"ndcg": (0.3 * 0.85**n, 9000)}) for n in range(9)]) <= 5


@pytest.mark.parametrize("users", [10, 50, 300])
def test_sampling_noise_almost_never_trips_it(users):
    random = np.random.default_rng(users)

    def drawn():
        ndcg = (random.random(users) < 0.2) * random.uniform(0.3, 1, users)
        errors = random.normal(size=3 * users)
        rmse = np.sqrt(np.mean(errors**2))
        return night(scores={"ndcg": (ndcg.mean(), users), "rmse": (rmse, 3 * users)})

    assert sum(bool(said(drawn(), drawn())) for _ in range(500)) <= 1


def test_a_short_period_shows_a_halved_ndcg_and_raises_no_false_alarm():
    random = np.random.default_rng(0)

    def drawn(hit_rate):
        ndcg = (random.random((2, 500)) < hit_rate) * random.uniform(0.05, 0.4, (2, 500))
        rows = [Metric("", "", "ndcg", 10, x.mean(), 500, x.std() / 500**0.5) for x in ndcg]
        return night(scores={"ndcg": pooled_ndcg(rows)})

    assert sum(bool(said(drawn(0.2), drawn(0.2))) for _ in range(300)) <= 1
    assert sum(bool(said(drawn(0.1), drawn(0.2))) for _ in range(300)) > 270


def test_force_starts_a_new_baseline_and_a_rollback_restores_the_old(spark, tmp_path):
    warehouse = Warehouse(spark, parse_config({"ratings": {"path": "unread"}}, folder=tmp_path))

    def publish(run_id, users, force=False):
        with warehouse.begin(run_id) as run:
            gate.decide(run, night(users=users).evidence, CONFIG, force)

    publish("1", 400)
    with pytest.raises(GateError, match="Readers still see run 1"):
        publish("2", 100)
    publish("2", 100, force=True)
    assert "shrank" in warehouse.published().cause
    publish("3", 100)
    assert [run.status for run in warehouse.history()] == [
        "published",
        "rejected",
        *["published"] * 2,
    ]
    warehouse.rollback("1")
    with pytest.raises(GateError, match="from 400 to 100"):
        publish("4", 100)


def test_a_run_of_the_first_release_is_a_baseline(spark, tmp_path):
    shutil.copytree(STORED / "layout-1", tmp_path / "warehouse")
    warehouse = Warehouse(spark, parse_config({"ratings": {"path": "unread"}}, folder=tmp_path))
    (stored,) = gate.good_runs(warehouse.log)
    assert said(stored, stored) == ""
    assert (
        len(stored.evidence.feeds["ratings"].pairs) == stored.evidence.counts["pairs in [ratings]"]
    )
    feed = stored.evidence.feeds["ratings"]
    unchanged = [night(stored.day + n, last_day=feed.last_day, rows=feed.rows) for n in (9, 2, 1)]
    assert "used to advance" not in said(*unchanged, stored)
    objections = said(night(counts={"users with a list": 3}), stored)
    assert "users with a list shrank" in objections
    assert "`item` column would turn from integer to text" in objections
