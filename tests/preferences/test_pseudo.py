from collections import Counter
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from trustrec_spark import pseudo_ratings
from trustrec_spark.preferences.pseudo import held_out_pseudo_ratings
from trustrec_spark.preferences.values import seconds, tag_list

DAY = 86_400
EVENTS = "user long, item long, timestamp long, tag string"


def by_pair(frame):
    return {(row.user, row.item): row for row in frame.collect()}


def random_events(seed, count=300):
    random = np.random.default_rng(seed)
    tags = [None, None, "a", "b", "c", "d"]
    return [
        (int(user), int(item), int(time), tags[tag])
        for user, item, time, tag in random.integers(0, [12, 25, 90 * DAY, 6], (count, 4))
    ]


def reference(events, ratings, listed):
    """The documented formulas, pair by pair: (quality, recency, tag affinity)."""
    items = ratings.groupby("item").rating.agg(["count", "mean"])
    m, prior = items["count"].quantile(0.9), items["mean"].mean()
    weighted = (items["count"] * items["mean"] + m * prior) / (items["count"] + m)
    low, high = ratings.rating.min(), ratings.rating.max()
    signals = {}
    for user in {event[0] for event in events}:
        own = [event[1:] for event in events if event[0] == user]
        last = {item: max(t for i, t, _ in own if i == item) for item, _, _ in own}
        ages = {item: max(last.values()) - time for item, time in last.items()}
        half_life = max(np.median(list(ages.values())), DAY)
        tags = {
            item: {tag for i, _, tag in own if i == item and tag} or set(listed.get(item, []))
            for item in last
        }
        uses = Counter(tag for item_tags in tags.values() for tag in item_tags)
        for item in last:
            signals[user, item] = (
                (weighted.get(item, prior) - low) / (high - low),
                2 ** (-ages[item] / half_life),
                sum(uses[tag] / uses.total() for tag in tags[item]),
            )
    return signals


def test_all_signals_follow_the_formulas(spark):
    events, random = random_events(1), np.random.default_rng(2)
    ratings = pd.DataFrame({"user": np.arange(90), "item": random.integers(0, 18, 90)})
    ratings["rating"] = random.integers(1, 6, 90).astype(float)
    listed = {item: ["a", f"x{item % 3}"] for item in range(0, 25, 2)}

    result = pseudo_ratings(
        spark.createDataFrame(events, EVENTS),
        spark.createDataFrame(ratings),
        spark.createDataFrame(list(listed.items()), "item long, tags array<string>"),
        quality_weight=3,
        tag_weight=2,
    )

    assert result.columns == ["user", "item", "rating", "quality", "recency", "tag_affinity"]
    rows, expected = by_pair(result), reference(events, ratings, listed)
    assert rows.keys() == expected.keys()
    for pair, (b, c, d) in expected.items():
        assert tuple(rows[pair])[2:] == pytest.approx(((3 * b + c + 2 * d) / 6, b, c, d))


def test_missing_signals_drop_out(spark):
    events = spark.createDataFrame(
        [(1, 1, date(2024, 1, 1)), (1, 2, date(2024, 1, 1) + timedelta(20))],
        "user long, item long, timestamp date",
    )
    old = by_pair(pseudo_ratings(events, half_life_days=10))[1, 1]
    assert tuple(old)[2:] == (0.25, None, 0.25, None)
    bare = by_pair(pseudo_ratings(events.drop("timestamp")))[1, 1]
    assert tuple(bare)[2:] == (1.0, None, None, None)


def test_quality_from_a_catalogue(spark):
    events = spark.createDataFrame([(1, item) for item in (1, 2, 3, 4)], "user long, item long")
    items = spark.createDataFrame(
        [(1, 5.0, 1), (2, 3.0, 9), (3, 1.0, 3)], "item long, mean_rating double, votes long"
    )

    def qualities(catalogue):
        rows = by_pair(pseudo_ratings(events, items=catalogue, min_votes=3))
        return [rows[1, item].quality for item in (1, 2, 3, 4)]

    assert qualities(items) == pytest.approx([0.625, 0.5, 0.25, 0.5])
    assert qualities(items.drop("votes")) == pytest.approx([1.0, 0.5, 0.0, 0.5])


def test_counts_and_types_strengthen_the_rating(spark):
    rows = [(1, 1, "view", 1), (1, 2, "view", 2), (1, 2, "view", 1), (1, 3, "Buy", 1)]
    events = spark.createDataFrame(
        [*rows, (1, 4, "hide", 1)], "user long, item long, type string, count long"
    )
    result = by_pair(pseudo_ratings(events, type_weights={"view": 1, "buy": 5, "hide": 0}))
    levels = np.log1p([1, 3, 5])
    assert [result[pair].rating for pair in sorted(result)] == pytest.approx(levels / (1 + levels))
    with pytest.raises(Exception, match="lacks the event type hide"):
        pseudo_ratings(events, type_weights={"view": 1, "buy": 5}).collect()


def test_held_out_pairs_are_rated_from_the_whole_history(spark):
    events = spark.createDataFrame(random_events(3), EVENTS)
    early = F.col("timestamp") < 70 * DAY
    trained, whole = by_pair(pseudo_ratings(events.where(early))), by_pair(pseudo_ratings(events))

    held_out = by_pair(held_out_pseudo_ratings(events.where(early), events.where(~early)))

    assert held_out
    assert held_out == {pair: row for pair, row in whole.items() if pair not in trained}


def test_tags_in_every_form(spark):
    forms = ["a|b c", "a; b c", " a, b c,", "['a', 'b c']", '["a","b c"]']
    frame = spark.createDataFrame([(form,) for form in forms], "tags string")
    assert [row[0] for row in frame.select(tag_list(frame)).collect()] == [["a", "b c"]] * 5
    one = spark.createDataFrame([("slow, sad/dark",)], "tag string")
    assert tuple(one.select(tag_list(one), tag_list(one, "/")).first()) == (
        ["slow, sad/dark"],
        ["slow, sad", "dark"],
    )


def test_times_in_every_form(spark):
    forms = ["1700000000", "1700000000000", "1700000000000000", "2023-11-14T23:13:20+01:00"]
    frame = spark.createDataFrame([(form,) for form in forms], "timestamp string")
    assert {row[0] for row in frame.select(seconds(frame)).collect()} == {1_700_000_000}


def test_an_event_with_several_tags_counts_once(spark):
    events = spark.createDataFrame(
        [(1, 1, "a|b|a", 2)], "user long, item long, tags string, count long"
    )
    assert pseudo_ratings(events, tag_weight=0).first().rating == pytest.approx(
        np.log(3) / (1 + np.log(3))
    )
