"""One odd value must not change what the others mean."""

import numpy as np
import pandas as pd
import pytest

from trustrec_spark import (
    MostPopular,
    TrustSVD,
    TrustSVDModel,
    evaluate,
    pseudo_ratings,
    weighted_ratings,
)
from trustrec_spark.errors import InputError

HATED = 500


def plus(rows, *added):
    return pd.concat([rows, pd.DataFrame(added, columns=rows.columns)], ignore_index=True)


def lists(model, n=5):
    return model.lists(n).toPandas().sort_values(["user", "rank"], ignore_index=True)


@pytest.fixture(scope="module")
def stars(clubs):
    return plus(clubs[0], *((user, HATED, 1.0) for user in range(20, 160)))


@pytest.fixture(scope="module")
def plays(clubs):
    counts = np.ceil(np.random.default_rng(0).lognormal(2, 1.3, len(clubs[0])))
    return clubs[0].assign(rating=counts)


@pytest.mark.parametrize(("data", "odd"), [("stars", 50.0), ("stars", -1.0), ("plays", -1.0)])
def test_a_stray_is_set_aside_and_changes_nothing(request, frame, data, odd):
    rows = request.getfixturevalue(data)
    user, item, _ = rows.iloc[0]
    dirty = plus(rows, (int(user), int(item), odd), (999, 999, odd))
    clean, model = (TrustSVD(maxIter=4).fit(frame(each)) for each in (rows, dirty))
    assert (clean.summary.set_aside, model.summary.set_aside) == ({}, {"stray_rating": 2})
    assert model.summary.kind == {"stars": "ratings", "plays": "counts"}[data]
    pd.testing.assert_frame_equal(lists(model), lists(clean))


def test_a_huge_count_and_a_half_star_stay_and_change_little(frame, stars, plays):
    for rows, rare in ((plays, 1e9), (stars, 0.5)):
        clean, model = (
            TrustSVD(objective="ranking").fit(frame(each))
            for each in (rows, plus(rows, (20, 79, rare)))
        )
        assert model.summary.set_aside == {} and rare in model.summary.scale
        before, after = (lists(each)[["user", "item"]] for each in (clean, model))
        assert len(before.merge(after)) > 0.8 * len(before)


def test_a_film_that_everyone_hates_is_offered_to_no_one(frame, stars):
    model = TrustSVD().fit(frame(plus(stars, (30, 70, 50.0))))
    newcomer = model.lists(5, frame([(-1,)], "user long")).toPandas()
    assert HATED not in {*lists(model).item, *newcomer.item}
    assert lists(model).predicted_rating.max() <= 5


def test_one_pair_with_both_values_leaves_clicks_clicks(frame):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 60)) < np.where(np.arange(60) < 10, 0.7, 0.4))
    clicked = rng.random(len(users)) < np.where(items < 10, 0.01, 0.3)
    rows = pd.DataFrame({"user": users, "item": items, "rating": clicked * 1.0})
    model = TrustSVD().fit(frame(plus(rows, (900, 20, 0.0), (900, 20, 1.0))))
    assert model.summary.kind == "likes"
    assert lists(model).item.min() >= 10


def test_dislikes_and_zeros_are_neither_listed_nor_popular_nor_hits(frame, clubs):
    rows = clubs[0].assign(rating=np.sign(clubs[0].rating - 3))
    rows = plus(rows, *((user, HATED + v, v) for user in range(20, 200) for v in (-1, 0)))
    train = frame(rows.astype({"rating": float}))
    for estimator in (TrustSVD(), MostPopular()):
        model = estimator.fit(train)
        newcomer = model.lists(5, frame([(-1,)], "user long")).toPandas()
        assert max(*lists(model).item, *newcomer.item) < HATED - 1
    test = frame([(1, 1, 1.0), (1, 2, -1.0), (2, 3, 0.0), (3, 4, 1.0)])
    shown = frame([(1, 1, 2), (2, 1, 3), (3, 1, 4)], "user long, rank long, item long")
    found = evaluate(test, shown, train=train).where("metric = 'hit_rate' AND segment = 'all'")
    assert found.select("value", "count").first() == (0.5, 2)


def test_declarations_hold_through_fold_in_and_saving(frame, stars, tmp_path):
    rows = frame(plus(stars, *((user, 600, 0.0) for user in range(500)), (20, 601, 7.0)))
    model = MostPopular(unrated=[0], ratingScale=(1, 6), ratingKind="ratings").fit(rows)
    assert model.summary.set_aside == {"unrated": 500, "stray_rating": 1}
    assert model.summary.scale == (1, 6)
    user, item, _ = stars.iloc[0]
    folded = model.foldIn(frame([(int(user), int(item), 99.0), (700, 1, 0.0), (700, 2, 3.0)]))
    assert folded.summary.set_aside == {"unrated": 1, "stray_rating": 1}
    assert folded.summary.ratings == len(stars) + 1

    inferred = MostPopular().fit(frame(stars)).foldIn(frame([(700, 1, -1.0), (700, 2, 50.0)]))
    assert inferred.summary.set_aside == {"stray_rating": 2}

    fitted = TrustSVD(ratingKind="counts", maxIter=2).fit(frame(plus(stars, (20, 79, 50.0))))
    fitted.save(str(tmp_path / "model"))
    loaded = TrustSVDModel.load(str(tmp_path / "model"))
    assert (loaded.summary.kind, loaded.summary.scale) == ("counts", (1, 50))
    pd.testing.assert_frame_equal(lists(loaded), lists(fitted))


def test_too_many_strays_are_an_error_that_names_the_fix(frame, stars):
    with pytest.raises(InputError, match=r"such as 99, .*`unrated`"):
        MostPopular().fit(frame(plus(stars, *((user, 600, 99.0) for user in range(900)))))


def test_a_stray_moves_no_weighted_rating_and_no_pseudo_rating(frame, stars):
    clean, dirty = frame(stars), frame(plus(stars, (999, 1, 50.0)))
    events = clean.select("user", "item").where("user = 20")
    for derive in (weighted_ratings, lambda ratings: pseudo_ratings(events, ratings)):
        assert sorted(derive(dirty).collect()) == sorted(derive(clean).collect())


def test_one_huge_trust_weight_does_not_silence_the_other_edges(frame, clubs):
    weights = np.where(np.arange(len(clubs[2])) == 500, 1e12, 1.0)
    trust = frame(clubs[2].assign(weight=weights), "truster long, trustee long, weight double")
    newcomers = lists(TrustSVD(trust=trust, objective="ranking").fit(frame(clubs[0]))).query(
        "user < 20"
    )
    assert (newcomers.user % 4 == newcomers["item"] % 4).mean() > 0.95
