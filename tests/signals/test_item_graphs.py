import numpy as np
import pandas as pd
import pytest

from tests.memory import club_log, pack
from trustrec_spark import MostPopular
from trustrec_spark.signals import item_graphs as graphs


def dense(data):
    return np.array(
        [each.to_scipy(len(data.catalog)).toarray() for each in graphs.item_graphs(data)]
    )


def reference(rows, size):
    """For histories that fit in both windows."""
    found, scale = (
        np.zeros((2, size, size)),
        (np.bincount(rows["item"]) + graphs._SHRINKAGE) ** -0.5,
    )
    for _, own in rows.groupby("user"):
        items, times = own["item"].to_numpy(), own.time.to_numpy()
        steps = np.unique(times, return_inverse=True)[1]
        gaps = steps - steps[:, None]
        side = np.select([gaps > 0, gaps == 0], [graphs._LATER, graphs._TIED], graphs._EARLIER)
        ages = (rows.time.to_numpy() > times[:, None]).mean(axis=1)
        weights = 0.5 ** (ages / graphs._NEXT_HALF_LIFE) + graphs._NEXT_FLOOR
        found[0][np.ix_(items, items)] += len(items) ** -0.5
        found[1][np.ix_(items, items)] += weights[:, None] * side / (1 + abs(gaps) / 2)
    return found * np.outer(scale, scale) * (1 - np.eye(size))


@pytest.fixture(scope="module")
def rows():
    rows = club_log(items=20, length=6)[0].drop_duplicates(["user", "item"])
    return rows.assign(time=rows.time // 3000)  # with baskets


def test_graphs_equal_the_dense_reference(rows):
    np.testing.assert_allclose(dense(pack(rows)), reference(rows, 20), rtol=1e-5)


def test_only_the_strongest_neighbours_stay(rows, monkeypatch):
    monkeypatch.setattr(graphs, "_NEIGHBOURS", (3, 3))
    found, expected = (np.sort(each, axis=2) for each in (dense(pack(rows)), reference(rows, 20)))
    assert not found[..., :-3].any()
    np.testing.assert_allclose(found[..., -3:], expected[..., -3:], rtol=1e-5)


def test_dislikes_link_nothing_and_nothing_follows_without_times(rows):
    together, following = dense(
        pack(rows[["user", "item"]].assign(rating=np.where(rows["item"] == 3, -1, 1)))
    )
    assert together.any() and not (together[3].any() or together[:, 3].any() or following.any())


def test_graphs_are_the_same_for_any_blocks_and_shards(rows, spark, monkeypatch):
    for name, value in {"_WINDOW": 2, "_ANCHORS": 300, "_FEWEST_ANCHORS": 1}.items():
        monkeypatch.setattr(graphs, name, value)
    one = dense(pack(rows))
    monkeypatch.setattr(graphs, "_ANCHORS_PER_SHARD", 50)
    for blocks in (1, 3, 50):
        np.testing.assert_array_equal(dense(pack(rows[::-1], blocks=blocks)), one)
    monkeypatch.undo()  # the tasks do not see patches
    frame = spark.createDataFrame(rows.rename(columns={"time": "timestamp"}))
    with MostPopular(ratingCol="", numUserBlocks=3).packed(frame, keepTimes=True) as data:
        np.testing.assert_array_equal(dense(data), dense(pack(rows)))


def test_a_huge_user_and_a_huge_item_cost_bounded_work(monkeypatch):
    size, seen = 20_000, []
    monkeypatch.setattr(graphs, "_ANCHORS", 2 * size + 100)
    combine = graphs._combine
    monkeypatch.setattr(
        graphs, "_combine", lambda parts, plan: seen.extend(parts) or combine(parts, plan)
    )
    many, once = np.arange(1, size + 1), np.zeros(size, int)
    rows = pd.DataFrame({"user": np.r_[once, many, many], "item": np.r_[many, once, size + many]})

    together, _ = graphs.item_graphs(pack(rows))

    spans = np.concatenate([part.spans for part in seen])
    owners = np.concatenate([part.items[part.spans[:, 1]] for part in seen])
    assert (spans[:, 2] - spans[:, 0]).max() == 2 * graphs._WINDOW + 1
    assert 60 < np.count_nonzero(owners == 0) < 140
    assert together.lengths.max() <= graphs._NEIGHBOURS[1]
    assert together.lengths.all()
