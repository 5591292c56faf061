"""Times and the catalogue, from the caller's frames to saved and folded models."""

import pandas as pd
import pytest

from tests.memory import STRANGER, club_log, lists_of
from trustrec_spark import Trending, TrustSVD, TrustSVDModel
from trustrec_spark.errors import InputError
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.signals.factors import LatentFactors

SETTINGS = {"ratingCol": "", "timestampCol": "time", "rank": 8, "maxIter": 4}
EVENTS, EDGES = "user long, item long, time double", "truster long, trustee long"
KEEP_SEEN = Rules(keep_seen=True)
LOG = club_log()


@pytest.fixture(scope="module")
def frames(frame):
    rows, trust, items = LOG
    items = frame(items.assign(tags=items.tags.str.join("|")), "item long, tags string").selectExpr(
        "int(item) ITEM",
        "if(item = 5, NULL, tags) Tags",
        "item % 4 Category",
        "NULL name",
        "if(item = 1, 'n/a', string(item % 3)) Mean_Rating",
        "cast(item AS decimal(9, 0)) votes",
        "map('a', array(item)) `ex.tra`",
    )
    return frame(rows, EVENTS), frame(trust, EDGES), items


@pytest.fixture(scope="module")
def model(frames):
    return TrustSVD(trust=frames[1], items=frames[2], **SETTINGS).fit(frames[0])


def test_a_loaded_model_has_the_same_lists_and_earlier_times(model, tmp_path):
    model.save(tmp_path)
    loaded = TrustSVDModel.load(tmp_path)
    assert loaded.checkpoint.timed
    for rules in (Rules(), KEEP_SEEN):
        pd.testing.assert_frame_equal(
            lists_of(loaded, 5, rules), lists_of(model, 5, rules), check_exact=True
        )


def test_a_loaded_model_keeps_default_weights_that_have_changed_since(frame, tmp_path, monkeypatch):
    model = TrustSVD(**SETTINGS).fit(frame(LOG[0].query("user < 20"), EVENTS))
    lists = lists_of(model, 3)
    model.save(tmp_path)
    monkeypatch.setattr(LatentFactors, "terms", (LatentFactors.terms[0]._replace(default=(9, 0)),))
    pd.testing.assert_frame_equal(lists_of(TrustSVDModel.load(tmp_path), 3), lists)


def test_executors_give_the_lists_and_reasons_of_the_driver(model, frames):
    estimator = TrustSVD(trust=frames[1], items=frames[2], numUserBlocks=2, **SETTINGS)
    found = estimator.fit(frames[0]).lists(2, reasons="counts").orderBy("user", "rank").toPandas()
    columns = ["user", "item", "score", "source", "reason"]
    pd.testing.assert_frame_equal(found[columns], lists_of(model, 2)[columns], atol=2e-3)


def test_fold_in_keeps_the_signals_and_adds_to_a_history(model, frame):
    user, item = LOG[0].iloc[-1, :2].astype(int).tolist()
    folded = model.foldIn(
        frame([(user, item), (500, 2)], "user long, item long"), frame([(501, 7)], EDGES)
    )
    assert folded._learned.signals is model._learned.signals
    before, after = (lists_of(each, 3, KEEP_SEEN) for each in (model, folded))
    # Reasons are relative to the average user, whom new rows change.
    others = (each.query(f"user < {user}")[["user", "item", "score"]] for each in (before, after))
    pd.testing.assert_frame_equal(*others, check_exact=True)
    pair = f"user = {user} and item = {item}"
    times = sorted(row.time for row in folded._data.ratings().where(pair).collect())
    had = LOG[0].time[(LOG[0].user == user) & (LOG[0]["item"] == item)]
    assert times == [*sorted(had), LOG[0].time.max() + 1]
    assert set(after[after.user == 500]["item"] % 4) == {2}
    assert set(after[after.user == 501]["item"] % 4) == {3}


def test_fold_in_scores_a_new_item_highest_for_the_club_that_took_it(model, frame):
    folded = model.foldIn(frame([(user, 900, 2e9) for user in range(9, 60, 4)], EVENTS))
    lists = lists_of(folded, 65).query("user >= 60 and item == 900")
    in_club = lists.user % 4 == 1
    assert in_club.sum() == 15 and lists.score[in_club].min() > lists.score[~in_club].max()
    assert set(lists.reason[in_club]) == {"similar"}
    assert lists_of(folded, 1, users=[STRANGER])["item"].tolist() == [900]


def test_folded_rows_without_times_are_no_older_than_rows_that_share_one(frame):
    model = Trending(ratingCol="", timestampCol="time").fit(
        frame([(1, 1, 9.0), (2, 2, 9.0)], EVENTS)
    )
    folded = model.foldIn(frame([(3, 3), (4, 3)], "user long, item long"))
    assert lists_of(folded, 1, users=[STRANGER])["item"].tolist() == [3]


def test_the_column_of_times_may_be_ignored_but_not_missing(frame):
    rows = frame([(1, 1, 1), (2, 1, 2), (3, 2, 3)], "user long, item long, timestamp long")
    firsts = [
        tuple(
            lists_of(Trending(ratingCol="", **given).fit(rows), 1, users=[STRANGER]).loc[
                0, ["item", "reason"]
            ]
        )
        for given in ({}, {"timestampCol": ""})
    ]
    assert firsts == [(2, "trending"), (1, "popular")]
    with pytest.raises(InputError, match="no column `when`"):
        Trending(ratingCol="", timestampCol="when").fit(rows)


def test_similar_items_have_support_and_may_be_asked_of_an_item_without_rows(model, frame):
    similar = model.similarItems(14, frame([(60,), (1,)], "item long")).toPandas()
    assert (similar["item"] % 4 == similar.similar_item % 4).all() and len(similar) == 28
    assert similar.similar_item[similar["rank"] <= 10].max() < 60
