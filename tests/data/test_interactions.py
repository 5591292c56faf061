import pickle

import numpy as np
import pandas as pd
import pytest

from trustrec_spark.data.interactions import Interactions
from trustrec_spark.preferences.repeats import latest_ratings


def random_rows(seed, size=400):
    rng = np.random.default_rng(seed)
    times = np.where(rng.random(size) < 0.2, np.nan, rng.integers(0, 4, size))
    columns = {"user": rng.integers(0, 30, size), "item": rng.integers(0, 12, size)}
    return pd.DataFrame(columns | {"rating": rng.integers(1, 6, size) * 1.0, "timestamp": times})


def packed(rows, timed=True):
    arrays = (rows[name].to_numpy() for name in ("user", "item", "rating"))
    return Interactions.from_rows(*arrays, (31, 12), rows.timestamp.to_numpy() if timed else None)


def entries(found):
    columns = [found.matrix.row_of_entry, found.items, found.values, *found.arrays.values()]
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("timed", [True, False])
def test_repeated_pairs_merge_as_in_dataframes(spark, timed):
    rows = random_rows(0)
    frame = spark.createDataFrame(rows if timed else rows.drop(columns="timestamp"))
    expected = sorted(latest_ratings(frame).select("user", "item", "rating").collect())
    found = packed(rows, timed)
    np.testing.assert_allclose([entry[:3] for entry in entries(found)], expected, rtol=1e-6)
    pairs = rows.groupby(["user", "item"])
    assert found.counts.tolist() == pairs.size().tolist()
    assert not timed or found.times.tolist() == pairs.timestamp.max().fillna(-np.inf).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_every_array_stays_with_its_entry(seed):
    rows = random_rows(seed)
    whole = packed(rows)
    assert entries(packed(rows.sample(frac=1, random_state=seed))) == entries(whole)
    whole = whole.weighted(np.arange(len(whole.items))).weighted(np.full(len(whole.items), 0.5))
    assert whole.weights[3] == 1.5
    assert entries(pickle.loads(pickle.dumps(whole))) == entries(whole)

    keys, shares = np.arange(31, dtype=np.uint64) * 1000, np.full(31, 0.4)
    seen, hidden = (entries(whole.thinned(keys, shares, side)) for side in (False, True))
    assert seen and hidden and sorted(seen + hidden) == entries(whole)
    taken = entries(whole.take(np.array([-1, 7])))
    assert taken == [(1, *entry[1:]) for entry in entries(whole) if entry[0] == 7]


def test_plain_ratings_have_no_further_arrays():
    assert packed(random_rows(0).drop_duplicates(["user", "item"]), timed=False).arrays == {}
