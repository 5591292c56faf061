"""The public data sets, as their authors published them."""

import pytest


@pytest.fixture
def file(public_data):
    return lambda path, **columns: {"path": str(public_data / path), "columns": columns}


def name_of(inputs, item):
    return inputs.items.where(inputs.items.item == item).first()["name"]


def test_filmtrust(load, file):
    inputs = load(ratings=file("filmtrust/ratings.txt"), trust=file("filmtrust/trust.txt"))
    assert inputs.counts["ratings"] - inputs.counts["ratings.repeated_pairs"] == 35_494
    assert (inputs.counts["trust"], inputs.rating_scale) == (1_853, (0.5, 4.0))


def test_movielens(load, file):
    ids = {"user": "userId", "item": "movieId"}
    inputs = load(
        ratings=file("movielens/ratings.csv", **ids),
        events=file("movielens/tags.csv", **ids),
        items=file("movielens/movies.csv", item="movieId", name="title", tags="genres"),
    )
    assert [inputs.counts[name] for name in ("ratings", "events", "items")] == [100_004, 1296, 9125]
    assert name_of(inputs, 11) == "American President, The (1995)"
    assert inputs.set_aside == {}


def test_lastfm_plays(load, file):
    inputs = load(
        events=file("lastfm/user_artists.dat", user="userID", item="artistID", count="weight"),
        trust=file("lastfm/user_friends.dat", truster="userID", trustee="friendID"),
        items=file("lastfm/artists.dat", item="id"),
    )
    assert [inputs.counts[name] for name in ("events", "trust", "items")] == [
        92_834,
        25_434,
        17_632,
    ]
    assert name_of(inputs, 1686) == '"Weird Al" Yankovic'


def test_lastfm_tags(load, file):
    inputs = load(
        events=file("lastfm/user_taggedartists.dat", user="userID", item="artistID", tag="tagID"),
        items=file("lastfm/tags.dat", item="tagID", name="tagValue"),
    )
    assert (inputs.counts["events"], inputs.counts["items"]) == (186_479, 11_946)
    assert inputs.time_range[0] < 0  # 1956
    assert inputs.items.where("name = 'español'").count() == 1
