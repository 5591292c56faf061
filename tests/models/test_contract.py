"""What every model promises. Each case is a fault that users of other recommenders report."""

import math
from functools import partial

import numpy as np
import pytest

from trustrec_spark import IPCC, UPCC, Candidates, MostPopular, TrustSVD, WeightedRating, WSRec
from trustrec_spark.errors import ConfigError, InputError

ESTIMATORS = [partial(TrustSVD, maxIter=5), WeightedRating, MostPopular, UPCC, IPCC, WSRec]
TEXT = "user string, item string, rating double"
ITEMS = ["007", "7", "Ω", "=1+1", "東京", "z"]
ROWS = [
    *[("007", item, stars) for item, stars in zip(ITEMS, [5.0, 5.0, 4.0], strict=False)],
    *[
        ("7", item, stars)
        for item, stars in zip(ITEMS, [5.0, 4.0, 5.0, 2.0, 3.0, 1.0], strict=True)
    ],
    ("Юля", "007", 4.0),
    ("Юля", "7", 5.0),
    ("Юля", "東京", 2.0),
]


def lists_of(recommended):
    return {user: [tuple(entry) for entry in entries] for user, entries in recommended.collect()}


@pytest.fixture(
    scope="module", params=ESTIMATORS, ids=["TrustSVD", *(kind.__name__ for kind in ESTIMATORS[1:])]
)
def estimator(request):
    return request.param


@pytest.fixture(scope="module")
def small(frame):
    with TrustSVD().packed(frame(ROWS, TEXT)) as data:
        yield data


@pytest.fixture(scope="module")
def model(estimator, small):
    return estimator().fitPacked(small)


def test_lists_hold_all_the_unseen_and_nothing_else(model, frame):
    asked = frame([("007",), ("007",), ("7",), ("new",)], "user string")
    lists = lists_of(model.recommendForUserSubset(asked, 3))
    assert sorted(lists) == ["007", "7", "new"]
    assert {item for item, _ in lists["007"]} == set(ITEMS[3:])
    assert lists["7"] == []
    assert len(lists["new"]) == 3
    for entries in lists.values():
        assert entries == sorted(entries, key=lambda entry: -entry[1])


def test_every_pair_gets_a_prediction_inside_the_scale(model, frame):
    pairs = [
        ("007", "z", 0),
        ("007", "z", 1),
        ("new", "z", 2),
        ("7", "new", 3),
        ("new", "new", 4),
        (None, None, 5),
    ]
    rows = model.predict(frame(pairs, "user string, item string, n int")).orderBy("n").collect()
    assert [tuple(row[:3]) for row in rows] == pairs
    assert all(1 <= row.prediction <= 5 for row in rows)
    assert [row.fallback for row in rows] == [False, False, True, True, True, True]


def test_a_loaded_model_gives_the_same_lists(model, tmp_path):
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model"))
    assert sorted(loaded.lists(4).collect()) == sorted(model.lists(4).collect())
    assert loaded.uid == model.uid


def test_candidates_apply_before_the_cut_and_to_the_fallback(model, frame):
    candidates = Candidates(
        allow=frame([(item,) for item in [*ITEMS[:5], "not in the catalogue"]], "item string"),
        block=frame([("007",)], "item string"),
        exclude=frame([("new", "7"), ("7", "Ω")], "user string, item string"),
        keepSeen=True,
        categories=frame([("=1+1", 1), ("東京", 1)], "item string, category int"),
        maxPerCategory=1,
    )
    asked = frame([("7",), ("new",)], "user string")
    lists = {
        user: {item for item, _ in entries}
        for user, entries in lists_of(model.recommendForUserSubset(asked, 2, candidates)).items()
    }
    assert lists["7"] in ({"7", "=1+1"}, {"7", "東京"})
    assert lists["new"] in ({"Ω", "=1+1"}, {"Ω", "東京"})


@pytest.mark.parametrize(
    "rows",
    [
        [(user, item, 3.0) for user in range(4) for item in range(user, user + 3)],
        [(user, item, 0.0) for user in range(4) for item in range(user, user + 3)],
        [(1, 1, 2.0), (1, 2, 4.0)],
        [(1, 1, 2.0), (2**40, 1, 4.0)],
    ],
    ids=["constant", "zero", "one user", "one item"],
)
def test_degenerate_ratings_give_finite_results(rows, frame):
    low, high = min(row[2] for row in rows), max(row[2] for row in rows)
    with TrustSVD().packed(frame(rows)) as data:
        frames = [
            kind().fitPacked(data).lists(2, candidates=Candidates(keepSeen=True))
            for kind in (ESTIMATORS[0], WeightedRating, WSRec)
        ]
        entries = frames[0].union(frames[1]).union(frames[2]).collect()
    assert {entry.user for entry in entries} == {row[0] for row in rows}
    assert all(
        math.isfinite(entry.score) and low <= entry.predicted_rating <= high for entry in entries
    )


@pytest.mark.parametrize("seed", range(2))
def test_list_invariants_on_random_input(seed, frame):
    rng = np.random.default_rng(seed)
    seen = rng.random((25, 12)) < rng.random((25, 1)) ** 0.5
    seen[0] = True
    rows = [(int(user), int(item), float(rng.integers(1, 6))) for user, item in np.argwhere(seen)]
    with TrustSVD().packed(frame(rows)) as data:
        for kind in ESTIMATORS[seed::2]:
            lists = lists_of(kind().fitPacked(data).recommendForAllUsers(5))
            assert set(lists) == set(np.flatnonzero(seen.any(axis=1)))
            for user, entries in lists.items():
                items = [item for item, _ in entries]
                assert len(set(items)) == len(items) == min(5, (~seen[user]).sum())
                assert not seen[user, items].any()
                assert entries == sorted(entries, key=lambda entry: (-entry[1], entry[0]))


def test_one_five_star_vote_loses_to_many_good_ones(frame):
    rows = [(0, 1, 5.0)] + [(user, 2, 5.0 if user % 5 < 3 else 4.0) for user in range(1, 501)]
    rows += [(user, item, 3.0 + item % 2) for item in range(3, 30) for user in range(1, item)]
    model = WeightedRating().fit(frame(rows))
    assert model.lists(1, frame([(999,)], "user long")).first()["item"] == 2
    assert model.itemRatings.where("item = 2").first()[1:3] == (500, pytest.approx(4.6))


def test_ids_keep_their_type_and_odd_names_stay_names(spark, frame):
    names = {
        "userCol": "a.b",
        "itemCol": "it`em",
        "ratingCol": "'stars'; --",
        "predictionCol": "p.q",
    }
    ratings = frame([(1, 5, 4), (2, 6, 2)], "u int, i short, r int").toDF(*list(names.values())[:3])
    model = MostPopular(**names).fit(ratings)
    lists = model.recommendForAllUsers(1)
    assert (
        lists.schema.simpleString()
        == "struct<a.b:int,recommendations:array<struct<it`em:smallint,rating:float>>>"
    )
    assert lists_of(lists) == {1: [(6, 1.0)], 2: [(5, 1.0)]}
    assert [row["p.q"] for row in model.transform(ratings).collect()] == [3.0, 3.0]
    beyond_int = frame([(2**40,)], "u long").toDF("a.b")
    assert lists_of(model.recommendForUserSubset(beyond_int, 1)) == {2**40: [(5, 1.0)]}


def test_of_a_pair_rated_twice_the_latest_counts_or_else_the_mean(frame):
    rows = frame(
        [(1, 1, 5.0, 20), (1, 1, 2.0, 10), (2, 2, 3.0, 10)],
        "user long, item long, rating double, timestamp long",
    )
    for ratings, expected in ((rows, 5.0), (rows.drop("timestamp"), 3.5)):
        model = WeightedRating().fit(ratings)
        assert model.itemRatings.where("item = 1").first()[1:3] == (1, expected)
        assert model.summary.repeats == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("null, 1, 1.0", "1 of the 2 ratings have no user"),
        ("1, null, 1.0", "have no item"),
        ("1, 2, null", "have no rating"),
        ("1, 2, double('nan')", "Item 2 has the rating nan"),
        ("1, 2, double('-inf')", "Item 2 has the rating -inf"),
    ],
)
def test_bad_rows_are_named(spark, row, message):
    with pytest.raises(InputError, match=message):
        MostPopular().fit(
            spark.sql(f"SELECT * FROM VALUES (1, 1, 1.0D), ({row}) AS t(user, item, rating)")
        )


def test_other_mistakes_are_named(frame):
    ratings = frame([(1, 1, 1.0)])
    with pytest.raises(InputError, match="no rows"):
        MostPopular().fit(ratings.limit(0))
    with pytest.raises(InputError, match="no column `userId`. They have: user, item, rating"):  # noqa: RUF043
        MostPopular(userCol="userId").fit(ratings)
    with pytest.raises(ConfigError, match="no parameter 'implicitPrefs'"):
        TrustSVD(implicitPrefs=True)
    with pytest.raises(ConfigError, match="rank must be greater than or equal to 1"):
        TrustSVD(rank=0)


@pytest.mark.parametrize(
    "ids", ["cast(id AS decimal(20, 0))", "double(id)", "date_add('2020-01-01', int(id))"]
)
def test_other_id_types_and_columns_pass_through(spark, ids):
    ratings = spark.range(3).selectExpr(
        f"{ids} AS user", f"{ids} AS item", "2.0 AS rating", "map('a', array(id)) AS extra"
    )
    model = MostPopular().fit(ratings)
    assert sorted(model.transform(ratings).drop("prediction").collect()) == sorted(
        ratings.collect()
    )
    first, second, _ = (row.user for row in ratings.collect())
    assert lists_of(model.recommendForUserSubset(ratings, 1))[first] == [(second, 1.0)]
