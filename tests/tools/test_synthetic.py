import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from trustrec_spark.tools.demo import write_demo
from trustrec_spark.tools.synthetic import END_SECONDS, SCHEMAS, Synthetic

WORLD = Synthetic(users=5000, items=600, topics=7)
TRENDING = replace(WORLD, trends=True)


@pytest.fixture(scope="module")
def timely():
    return TRENDING.table("ratings", 60_000).to_pandas().sort_values("timestamp")


@pytest.mark.parametrize("world", [WORLD, TRENDING])
def test_spark_makes_the_same_rows_as_one_process(spark, world):
    local = world.table("ratings", 20_000).select(["user", "item", "rating"]).to_pylist()
    made = world.frame(spark, "ratings", 20_000).drop("timestamp").collect()
    assert sorted(made) == sorted(tuple(row.values()) for row in local)
    assert len({row[:2] for row in made}) == 20_000


def test_picks_ratings_and_follows_reflect_taste():
    ratings, trust = (WORLD.table(kind, 100_000).to_pandas() for kind in ("ratings", "trust"))
    favourite = WORLD.item_topics[ratings.item] == ratings.user % 7
    assert favourite.mean() > 3 / 7
    assert ratings.rating[favourite].mean() > ratings.rating[~favourite].mean() + 0.3
    assert np.mean(trust.truster % 7 == trust.trustee % 7) > 0.6
    assert not trust.duplicated().any()
    assert (trust.truster != trust.trustee).all()
    for counts in (ratings.user.value_counts(), ratings.item.value_counts()):
        assert counts.max() > 10 * counts.median()


def test_without_trends_the_rows_are_those_of_the_first_release():
    texts = (WORLD.table(kind, 20_000).to_pandas().to_csv() for kind in SCHEMAS)
    assert [zlib.crc32(text.encode()) for text in texts] == [1208034060, 2144431949, 3599127297]


def test_items_come_out_rise_and_fade(timely):
    released = TRENDING.item_trends.released
    seconds = timely.timestamp.dt.as_unit("s").astype("int64")
    days = (seconds - released[timely.item]) / 86_400
    assert days.min() > 0
    new, peak, old = (days.between(start, start + 3).sum() for start in (0, 14, 300))
    assert peak > 2 * new and peak > 5 * old
    early, late = (
        rows.value_counts().index[:20] for rows in (timely.item[:9999], timely.item[-9999:])
    )
    assert len(early.intersection(late)) <= 5
    brand_new = np.bincount(timely.item, minlength=600)[released >= END_SECONDS - 7 * 86_400]
    assert (brand_new == 0).sum() >= 10 and (brand_new > 0).sum() >= 10


def test_sequels_follow_and_tags_suit_a_taste(timely):
    previous = timely.groupby("user").item.shift().dropna().astype(int)
    assert np.mean(TRENDING.item_trends.sequel[previous] == timely.item[previous.index]) > 0.1
    rows = timely.assign(
        tag=TRENDING.item_tags[timely.item], topic=TRENDING.item_topics[timely.item]
    )
    two = rows.merge(rows, on=["user", "topic"]).query("item_x < item_y")
    apart = ((two.rating_x - two.rating_y) ** 2).groupby(two.tag_x == two.tag_y).mean()
    assert apart[True] < 0.85 * apart[False]


def test_the_demo_has_new_services_and_names_them_after_their_tags(tmp_path):
    write_demo(tmp_path)
    services, ratings, events = (
        pd.read_csv(tmp_path / f"{name}.csv") for name in ("services", "ratings", "watchlists")
    )
    assert len(set(services.item) - set(ratings.item) - set(events.item)) >= 8
    assert list(services.name.str.split().str[1].str.lower()) == list(services.tag)
    assert np.mean(events.tag == events.item.map(services.tag)) > 0.8
