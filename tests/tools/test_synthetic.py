import numpy as np

from trustrec_spark.tools.synthetic import Synthetic

WORLD = Synthetic(users=5000, items=600, topics=7)


def test_spark_makes_the_same_rows_as_one_process(spark):
    local = WORLD.table("ratings", 20_000).select(["user", "item", "rating"]).to_pylist()
    made = WORLD.frame(spark, "ratings", 20_000).drop("timestamp").collect()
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
