import numpy as np
import pandas as pd
import pytest

from trustrec_spark import weighted_ratings
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.preferences.repeats import latest_ratings
from trustrec_spark.preferences.weighted import weigh_arrays

RATINGS = "user long, item string, rating double"


@pytest.mark.parametrize("options", [{"quantile": 0.85}, {"min_votes": 7}])
def test_frames_and_arrays_follow_the_formula(spark, options):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(400), "item": random.zipf(1.5, 400) % 23})
    rows["rating"] = random.integers(1, 6, 400).astype(float)
    items = rows.groupby("item").rating.agg(["count", "mean"])
    v, r = items["count"].to_numpy(), items["mean"].to_numpy()
    m = options.get("min_votes") or np.percentile(v, 85)
    expected = v / (v + m) * r + m / (v + m) * r.mean()

    result = weighted_ratings(spark.createDataFrame(rows), **options).toPandas().sort_values("item")

    assert list(result.columns) == ["item", "votes", "mean_rating", "weighted_rating"]
    np.testing.assert_array_equal(result.votes, v)
    np.testing.assert_allclose(result.weighted_rating, expected)
    with_unrated = weigh_arrays(np.append(v, 0), np.append(r, np.nan), **options)[0]
    np.testing.assert_allclose(with_unrated, np.append(expected, r.mean()))


def test_many_good_votes_beat_one_perfect_vote(spark):
    rows = [(0, "lucky", 5.0)] + [(u, "proven", 5.0 if u % 5 < 3 else 4.0) for u in range(500)]
    rows += [(u, f"plain{i}", 3.0) for i in range(20) for u in range(30)]
    result = weighted_ratings(spark.createDataFrame(rows, RATINGS)).toPandas()
    assert result.sort_values("weighted_rating").item.iloc[-1] == "proven"


def test_a_user_votes_once_and_only_with_a_number(spark):
    rows = [(1, "a", 1.0), (1, "a", 3.0), (2, "a", 5.0), (3, "a", None), (4, "a", float("nan"))]
    result = weighted_ratings(spark.createDataFrame(rows, RATINGS)).collect()
    assert [tuple(row) for row in result] == [("a", 2, 3.5, 3.5)]


def test_the_latest_rating_counts_and_ties_are_averaged(spark):
    rows = [(1, "a", 5.0, 10), (1, "a", 1.0, 20), (1, "a", 4.0, None)]
    rows += [(1, "b", 2.0, 10), (1, "b", 3.0, 10), (1, "c", 2.0, None), (1, "c", 4.0, None)]
    result = latest_ratings(spark.createDataFrame(rows, RATINGS + ", timestamp long")).collect()
    assert {row.item: row.rating for row in result} == {"a": 1.0, "b": 2.5, "c": 3.0}


def test_wrong_arguments_are_named(spark):
    ratings = spark.createDataFrame([(1, "a", 1.0)], RATINGS)
    with pytest.raises(ConfigError, match="between 0 and 1"):
        weighted_ratings(ratings, quantile=90)
    with pytest.raises(InputError, match="no column `rating`"):
        weighted_ratings(ratings.drop("rating"))
