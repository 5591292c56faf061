"""Whole fits without Spark: planted patterns, rules, odd data and warm starts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.memory import STRANGER, club_log, lists_of, pack
from trustrec_spark import MostPopular, Trending, TrustSVD
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.ranking.item_lists import Directions
from trustrec_spark.ranking.signal_gains import signal_gains
from trustrec_spark.ranking.targets import Targets

KEEP_SEEN = Rules(keep_seen=True)


def fitted(*tables, blocks=1, **params):
    params = {"objective": "ranking", "rank": 8, "maxIter": 8} | params
    return TrustSVD(**params).fitPacked(pack(*tables, blocks=blocks))


def log_of(rows):
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def assert_same(one, other):
    columns = ["user", "rank", "item", "score", "source", "reason"]
    pd.testing.assert_frame_equal(one[columns], other[columns], atol=2e-3)


@pytest.fixture(scope="module")
def log():
    return club_log()


@pytest.fixture(scope="module")
def model(log):
    return fitted(*log)


def test_a_rising_item_beats_one_that_was_popular(log):
    rows, rng = log[0], np.random.default_rng(0)
    start, span = rows.time.min(), np.ptp(rows.time)
    old = [(user, 100, start + span * rng.uniform(0, 0.3)) for user in range(6, 90)]
    new = [(user, 101, start + span * rng.uniform(0.8, 1)) for user in range(50, 90)]
    data = pack(pd.concat([rows, log_of(old + new)]))
    firsts = [
        tuple(lists_of(each.fitPacked(data), 1, users=[STRANGER]).loc[0, ["item", "reason"]])
        for each in (
            TrustSVD(rank=8),
            Trending(),
            TrustSVD(rank=8, fallback="popular"),
            MostPopular(),
        )
    ]
    assert firsts == [(101, "trending")] * 2 + [(100, "popular")] * 2


def test_the_next_item_is_found_and_the_last_one_is_its_reason():
    rng = np.random.default_rng(0)
    firsts, starts = rng.integers(0, 100, 600), rng.uniform(0, 1000, 600)
    rows = log_of(
        [(u, (firsts[u] + n) % 100, starts[u] + 30 * n) for u in range(600) for n in range(6)]
    )
    lists = lists_of(fitted(rows), 1)
    found = lists[lists["item"] == (firsts + 6) % 100]
    assert len(found) > 0.9 * len(lists)  # without their order, the item before is as likely
    assert (found.reason == "similar").mean() > 0.95
    assert (
        np.mean([(each.item - 1) % 100 in each.reason_items for each in found.itertuples()]) > 0.9
    )


def test_an_item_that_no_one_has_is_found_by_its_tags(model):
    lists = lists_of(model, 1, Rules(np.arange(64) >= 60)).query("source == 'model'")
    assert len(lists) == 114
    assert (lists["item"] % 4 == lists.user % 4).mean() > 0.95
    assert (lists.reason == "content").mean() > 0.95


def test_a_habit_is_listed_again_and_is_not_its_own_reason(log):
    rows, rng = log[0], np.random.default_rng(0)
    habits = [(u, u * 7 % 60, t) for u in range(6, 120) for t in rng.choice(rows.time, 6)]
    lists = lists_of(fitted(pd.concat([rows, log_of(habits)])), 5, KEEP_SEEN)
    firsts = lists[lists["rank"] == 1]
    assert (firsts["item"] == firsts.user * 7 % 60).mean() > 0.95
    assert (firsts.reason == "repeat").mean() > 0.95
    assert not any(each.item in each.reason_items for each in lists.itertuples())


@pytest.mark.parametrize("timed", [True, False])
def test_a_hit_that_everyone_has_is_listed_for_its_popularity(timed):
    rows, rng = club_log(users=400, items=200)[0], np.random.default_rng(0)
    hits = log_of([(user, 999, rng.choice(rows.time)) for user in range(46, 400)])
    rows = pd.concat([rows, hits])
    lists = lists_of(fitted(rows if timed else rows.drop(columns="time")), 5)
    hit, others = lists[lists["item"] == 999], lists[lists["item"] != 999]
    assert len(hit) > 30
    assert set(hit.reason) == {"trending" if timed else "popular"}
    assert not hit.reason_items.map(len).any()
    assert (others.reason == "similar").mean() > 0.6


@pytest.mark.parametrize("bad", [1.0, -1.0])
def test_a_flop_that_everyone_has_just_tried_is_listed_to_no_one(log, bad):
    rows, trust, items = log
    stars = np.random.default_rng(0).integers(3, 6, len(rows)) if bad > 0 else 1.0
    flop = log_of([(user, 61, rows.time.max() - 90 * user) for user in range(30, 120)])
    model = fitted(pd.concat([rows.assign(rating=stars), flop.assign(rating=bad)]), trust, items)
    for rules in (Rules(), KEEP_SEEN):
        assert 61 not in set(lists_of(model, 10, rules, list(range(STRANGER, 120)))["item"])


def test_tags_that_say_nothing_are_switched_off():
    rows = club_log(users=4000, items=400)[0].drop(columns="time")
    tags = np.random.default_rng(0).integers(0, 30, (400, 2)).astype(str).tolist()
    model = fitted(rows, None, pd.DataFrame({"item": range(400), "tags": tags}), maxIter=4)
    weights = model.summary.settings["ranking"]["weights"]
    assert weights["tags"][0] == 0 and weights["factors"][0] > 0


def test_only_those_who_trust_someone_are_told_of_friends(model):
    weights = {name: 0 * table for name, table in model.checkpoint.weights.items()}
    weights["trust_factors"][:, 0] = 1
    only_trust = type(model)(model._data, replace(model.checkpoint, weights=weights), [])
    for lists in (lists_of(model, 64), lists_of(only_trust, 64)):
        assert "friends" not in set(lists.reason[lists.user >= 60])
        assert set(lists.reason[lists.user < 6]) == {"friends", "trending"}


@pytest.mark.parametrize("validation", ["latest", "random"])
def test_lists_do_not_depend_on_blocks_or_row_order(log, validation):
    rows, trust, items = log
    one = fitted(rows, trust, items, validation=validation, maxIter=3)
    many = fitted(rows[::-1], trust[::-1], items[::-1], blocks=45, validation=validation, maxIter=3)
    assert any(not len(block.history.items) for block in many._data.blocks.blocks)
    assert_same(lists_of(one, 3, KEEP_SEEN), lists_of(many, 3, KEEP_SEEN))


def test_one_repeated_pair_changes_play_counts_alike_in_every_block(log):
    rows = log[0].drop_duplicates(["user", "item"])
    plays = np.ceil(np.random.default_rng(0).lognormal(2, 1.3, len(rows)))
    rows = rows.assign(rating=plays).iloc[[0, *range(len(rows))]]
    one, many = (fitted(rows, blocks=blocks, maxIter=1) for blocks in (1, 3))
    assert one.summary.kind == "counts"
    assert_same(lists_of(one, 3, KEEP_SEEN), lists_of(many, 3, KEEP_SEEN))


@pytest.mark.parametrize("time", [np.nan, 1.7e9])
def test_times_that_tell_nothing_apart_count_as_none(time):
    """A saved model does not keep them."""
    rows = club_log(users=20, items=900, length=400)[0].drop(columns="time")
    with_times, without = (lists_of(fitted(each), 3) for each in (rows.assign(time=time), rows))
    pd.testing.assert_frame_equal(with_times, without, check_exact=True)


@pytest.mark.parametrize(
    "rules",
    [
        Rules(),
        Rules(np.zeros(64, bool)),
        Rules(np.arange(64) >= 60),
        Rules(np.arange(64) % 4 == 1, keep_seen=True),
        Rules(None, np.arange(64) % 4, 1),
        Rules(np.arange(64) > 20, np.minimum(np.arange(64) % 9, 3) - 1, 2),
    ],
)
@pytest.mark.parametrize("n", [5, 1000])
def test_rules_hold_and_lists_stay_full(model, log, rules, n):
    users = [STRANGER, 0, *range(55, 65)]
    lists = lists_of(model, n, rules, users)
    groups = np.full(64, -1) if rules.categories is None else rules.categories
    for user in users:
        free = np.ones(64, bool) if rules.allowed is None else rules.allowed.copy()
        free[log[0]["item"][log[0].user == user]] &= rules.keep_seen
        own = lists[lists.user == user]
        items, sizes = own["item"].to_numpy(int), np.bincount(groups[free] + 1, minlength=1)
        room = sizes[0] + np.minimum(sizes[1:], rules.cap or 64).sum()
        assert len(set(items)) == len(items) == min(n, room) and free[items].all()
        assert np.bincount(groups[items] + 1)[1:].max(initial=0) <= (rules.cap or 64)
        assert own.score.is_monotonic_decreasing


ODD = {
    "one user": lambda rows: rows.assign(user=6),
    "one item": lambda rows: rows.assign(item=3),
    "one row each": lambda rows: rows.drop_duplicates("user"),
    "only dislikes": lambda rows: rows.assign(rating=-1.0),
    "one like": lambda rows: rows.assign(rating=np.where(rows.index == 0, 1.0, -1.0)),
    "some times unknown": lambda rows: rows.assign(time=rows.time.where(rows.index % 3 == 0)),
    "two times": lambda rows: rows.assign(time=1.0 * (rows.index % 10 == 0)),
    "absurd times": lambda rows: rows.assign(time=(rows.time - rows.time.mean()) ** 3),
    "all users new at the end": lambda rows: rows.assign(time=rows.user),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ODD)
def test_odd_logs_give_full_lists_with_finite_scores(log, name):
    rows, trust, items = log
    items = items.assign(
        mean_rating=np.resize([4, np.nan, 1e300, 2], 64), votes=np.resize([0, -1, np.nan], 64)
    )
    model = fitted(ODD[name](rows), trust, items, blocks=3, maxIter=3)
    for rules in (Rules(), KEEP_SEEN):
        lists = lists_of(model, 3, rules)
        assert set(lists.groupby("user").size()) == {3} and np.isfinite(lists.score).all()
    assert np.isfinite(model._factors_of_all_items()).all()


def test_text_ids_find_the_clubs(log):
    rows, trust, items = log
    model = fitted(
        rows.astype({"user": str, "item": str}),
        trust.astype(str),
        items.astype({"item": str}),
        blocks=2,
    )
    lists = lists_of(model, 3).astype({"user": int, "item": int})
    assert (lists.user % 4 == lists["item"] % 4).mean() > 0.9


def test_a_rare_item_gains_factors_in_a_warm_start(log, monkeypatch):
    monkeypatch.setattr("trustrec_spark.trustsvd.constants.FEWEST_FITTED_ITEMS", 10)
    rows, time = log[0], log[0].time.max()
    before = fitted(pd.concat([rows, log_of([(9, 61, time)])]))
    assert before.checkpoint.factors["ranking"].items.tolist() == list(range(60))
    assert before._factors_of_all_items()[60].any()

    after = fitted(
        pd.concat([rows, log_of([(u, 61, time) for u in range(9, 80, 4)])]), warmStart=before
    )

    assert after.checkpoint.weights is before.checkpoint.weights
    q = after.checkpoint.factors["ranking"].q
    assert set(np.argsort(-q[:60] @ q[60])[:5] % 4) == {1}


def test_a_warm_start_learns_its_weights_again_when_times_come_or_go(log, model):
    timeless = fitted(log[0].drop(columns="time"), *log[1:])
    for earlier, cold in ((timeless, model), (model, timeless)):
        warm = TrustSVD(warmStart=earlier, **cold.given()).fitPacked(cold._data)
        pd.testing.assert_frame_equal(lists_of(warm, 2), lists_of(cold, 2))


def test_a_stray_mean_rating_does_not_hide_the_quality_of_the_others(log):
    items = pd.DataFrame({"item": range(200), "mean_rating": [*np.resize([2, 4], 199), 9999]})
    lists = lists_of(fitted(log[0], None, items, maxIter=1), 1, Rules(np.arange(200) // 2 == 50))
    scores = lists_of(
        fitted(log[0], None, items[:-1], maxIter=1), 1, Rules(np.arange(199) // 2 == 50)
    ).score
    assert set(lists["item"]) == {101}
    np.testing.assert_allclose(lists.score, scores, atol=0.005)


def test_a_signal_gains_what_lists_lose_without_it(model):
    ranker, firsts = model._ranker(), lists_of(model, 1).query("user >= 6")
    users, ones = firsts.user.to_numpy(), np.ones(len(firsts))
    wanted = CSR(np.arange(len(users) + 1), firsts["item"].to_numpy("i4"), ones.astype("f4"))
    gains = signal_gains(model._data, ranker, Targets(pa.array(users), ones, wanted), 1, False)
    assert gains.keys() == {each.name for each in ranker.signals} - {"repeats"}
    for name, gain in gains.items():
        state = ranker.weights, ranker.priors, [s for s in ranker.signals if s.name != name]
        without = lists_of(type(model)(model._data, model.checkpoint, [], state), 1)
        assert gain.any()
        assert gain.tolist() == (without["item"][firsts.index] != firsts["item"]).tolist()


@pytest.mark.parametrize("values", [[1, 4, 5, 5], [-1, 1, 1, 1]])
def test_what_a_user_disliked_is_not_listed_again(log, values):
    rows = log[0].drop_duplicates(["user", "item"])
    rows = rows.assign(rating=np.random.default_rng(0).choice(values, len(rows)))
    again = lists_of(fitted(rows, *log[1:]), 10, KEEP_SEEN).merge(rows)
    assert set(again.rating) == set(values[1:])


def test_what_an_item_gives_to_its_own_score_counts_as_a_repeat():
    rows = pd.DataFrame({"user": np.arange(40), "item": np.arange(40) % 8})
    lists = lists_of(fitted(rows), 1, KEEP_SEEN)
    assert lists["item"].tolist() == rows["item"].tolist() and set(lists.reason) == {"repeat"}


def test_a_similar_item_needs_support():
    votes = np.array([0, 1, 5, 30, *[500] * 9])
    directions = Directions.of(np.full((len(votes), 2), 3.0), votes)
    np.testing.assert_allclose(np.linalg.norm(directions.vectors, axis=1), 1, rtol=1e-6)
    assert (np.diff(directions.support[:4]) > 0).all() and (directions.support[3:] == 1).all()
    assert directions.support[1] < 0.25
    assert (Directions.of(np.ones((3, 2)), np.ones(3)).support == 1).all()
