from datetime import UTC, datetime

import numpy as np
import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.data.scale import liking_at
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation.splits import HashSplit, TimeSplit
from trustrec_spark.inputs.load import Inputs
from trustrec_spark.job.assessment import unassessed
from trustrec_spark.job.estimators import estimator
from trustrec_spark.job.feedback import Feedback

CONFIG = parse_config({"ratings": {"path": "unused.csv"}})
DAY = 86_400
CUT = TimeSplit(int(datetime(1970, 1, 11, tzinfo=UTC).timestamp()) * 10**6)


def frame(spark, values, last):
    rows = spark.sql(f"SELECT * FROM VALUES {values} AS t(user, item, day, value)")
    return rows.selectExpr("user", "item", "timestamp_seconds(day * 86400) AS timestamp", last)


def ratings(spark, values):
    return frame(spark, values, "double(value) AS rating")


def events(spark, values):
    return frame(spark, values, "array(value) AS tags")


def sides(**inputs):
    with Feedback.of(Inputs(**inputs, rating_rule=ValueRule("ratings")), CONFIG).hold_out(
        CUT
    ) as held:
        assert held.validation == "latest"
        frames = held.train.rows, held.test, held.train.items
        return [None if rows is None else sorted(map(tuple, rows.collect())) for rows in frames]


def test_rows_after_the_cut_do_not_shape_training_rows(spark):
    early_events = "(1, 'a', 1, 'x'), (1, 'b', 5, 'y'), (2, 'a', 3, 'x')"
    early_ratings = "(3, 'a', 1, 5), (3, 'b', 2, 2), (2, 'a', 2, 4)"
    one, other = (
        sides(
            events=events(spark, f"{early_events}, {late_events}"),
            ratings=ratings(spark, f"{early_ratings}, {late_ratings}"),
        )
        for late_events, late_ratings in [
            ("(1, 'c', 11, 'x'), (1, 'a', 12, 'z')", "(4, 'a', 11, 1), (1, 'b', 11, 1)"),
            ("(1, 'd', 90, 'y'), (2, 'b', 10, 'x')", "(4, 'b', 30, 9)"),
        ]
    )
    assert one[0] == other[0]
    assert one[2] == other[2] == [("a", ["x"]), ("b", ["y"])]
    train = {(user, item): rating for user, item, rating, _, _ in one[0]}
    assert train.keys() == {(1, "a"), (1, "b"), (2, "a"), (3, "a"), (3, "b")}
    # A rating overrules a pseudo-rating, but the event's time stays.
    assert [row[2:] for row in one[0] if row[:2] == (2, "a")] == [(4, 2 * DAY, 1), (4, 3 * DAY, 1)]
    assert all(2 <= rating <= 5 for rating in train.values())
    assert one[1] == [(1, "c", None, True), (4, "a", 1, True)]


def test_a_pair_rated_on_both_sides_of_the_cut_trains_only_on_its_early_ratings(spark):
    rows = ratings(spark, "(1, 'a', 1, 1), (1, 'a', 2, 2), (1, 'a', 12, 5), (1, 'b', 12, 3)")
    counts = {"ratings.repeated_pairs": 2}
    train, test, _ = sides(ratings=rows, counts=counts)
    assert ([row[-1] for row in train], test) == ([1, 2], [(1, "b", 3, True)])


def test_dislikes_are_no_hits_and_events_among_likes_are_likes(spark):
    inputs = Inputs(
        ratings=ratings(spark, "(1, 'a', 1, 1), (1, 'b', 1, -1), (2, 'a', 12, 0), (2, 'b', 12, 1)"),
        events=events(spark, "(3, 'a', 1, 'x'), (2, 'a', 12, 'x')"),
        rating_rule=ValueRule("likes"),
        threshold=0.0,
    )
    with Feedback.of(inputs, CONFIG).hold_out(CUT) as held:
        assert (3, "a", 1) in held.train.rows.select("user", "item", "rating").collect()
        assert set(held.test.collect()) == {(2, "a", 0, False), (2, "b", 1, True)}


def test_without_usable_times_auto_splits_by_hash_and_time_is_an_error(spark):
    rows = ratings(spark, "(1, 'a', 1, 1), (1, 'b', 1, 2), (2, 'a', 1, 5)")
    feedback = Feedback.of(Inputs(ratings=rows), CONFIG)
    assert feedback.choose_split("auto", 0.2, 7) == HashSplit(0, 0.2, 7)
    with pytest.raises(InputError, match="Cannot split by time"):
        feedback.choose_split("time", 0.2, 7)


def test_with_keep_seen_repeats_are_tested_in_lists_but_have_no_rating_to_predict(spark):
    config = parse_config({"ratings": {"path": "unused.csv"}, "lists": {"keep_seen": True}})
    values = "(1, 'a', 1, 1), (1, 'a', 12, 5), (1, 'a', 13, 4), (1, 'b', 12, 3), (2, 'a', 1, 2)"
    rated = Inputs(ratings=ratings(spark, values), counts={"ratings.repeated_pairs": 2})
    watched = Inputs(events=events(spark, values).drop("tags"))
    recency = 0.5  # b is a day older than a, and that is the least half-life
    for inputs, rating in ((rated, 3), (watched, recency)):
        with Feedback.of(inputs, config).hold_out(CUT) as held:
            assert held.keep_seen
            assert sorted(held.test.collect()) == [(1, "a", None, True), (1, "b", rating, True)]
    with Feedback.of(rated, config).hold_out(HashSplit(0, 0.5)) as held:
        assert not held.keep_seen  # no pair is on both sides, so a listed repeat could never hit
        assert held.validation == "random"


def training(**inputs):
    inputs = Inputs(**inputs, rating_rule=ValueRule("ratings"))
    with Feedback.of(inputs, CONFIG).derived() as derived:
        rows, items = derived.training
        return rows.toPandas(), items and {row.item: row[1:] for row in items.collect()}


def test_the_model_gets_each_time_the_amount_and_the_tags_of_events(spark):
    values = "(1, 'a', 1, 0.2), (1, 'a', 2, 1.1), (1, 'a', NULL, 1), (1, 'b', NULL, 1e12)"
    counted = frame(spark, values, "double(value) AS count")
    tagged = counted.selectExpr("*", "array('x', string(day(timestamp))) AS tags")
    listed = spark.sql("VALUES ('a', 'A', array('own')), ('new', 'N', NULL) AS t(item, name, tags)")
    rows, items = training(events=tagged, items=listed)
    found = rows.fillna(-1)[["item", "timestamp", "trustrec_count"]].itertuples(index=False)
    assert sorted(found) == [("a", DAY, 0), ("a", 2 * DAY, 3), ("b", -1, 10**6)]
    assert items == {"a": ("A", ["own", "x", "2", "3"]), "b": (None, ["x"]), "new": ("N", [])}
    rows, _ = training(events=counted.select("user", "item"))
    assert dict(zip(rows.item, rows.trustrec_count, strict=True)) == {"a": 3, "b": 1}


def test_a_pseudo_rating_is_never_a_dislike(spark):
    watched = events(spark, "(1, 'a', 1, 'x'), (1, 'b', 90, 'y'), (1, 'c', 90, 'y')")
    rated = ratings(spark, "(2, 'a', 1, 1), (2, 'b', 1, 5), (2, 'c', 1, 5)").drop("timestamp")
    rows, _ = training(events=watched, ratings=rated)
    own = rows[rows.user == 1].sort_values("item")
    assert own.rating.iloc[0] < own.rating.iloc[1]
    assert (liking_at(np.array(own.rating - 1) / (rows.rating.mean() - 1)) == 1).all()
    assert list(own.timestamp) == [DAY, 90 * DAY, 90 * DAY]
    assert estimator("trustsvd", CONFIG, Inputs(events=watched)).setting("ratingKind") == "counts"


@pytest.mark.parametrize(
    ("name", "chosen", "with_times", "without"),
    [
        ("trustsvd", "auto", "trending", "popular"),
        ("trustsvd", "trending", "trending", "popular"),
        ("trustsvd", "popular", "popular", "popular"),
        ("trending", "auto", "trending", "popular"),
        ("most_popular", "auto", "popular", "popular"),
        ("most_popular", "weighted_rating", "weighted_rating", "weighted_rating"),
        ("weighted_rating", "auto", "weighted_rating", "weighted_rating"),
    ],
)
def test_a_run_names_the_fallback_that_it_serves(name, chosen, with_times, without):
    tree = {"ratings": {"path": "-"}, "model": {"name": name}, "lists": {"fallback": chosen}}
    for times, served in (((0, 1), with_times), (None, without)):
        feedback = Feedback.of(Inputs(time_range=times), parse_config(tree))
        assert unassessed(feedback).fallback == served
