from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from trustrec_spark import TrustSVD, TrustSVDModel
from trustrec_spark.blocks import collection, placement
from trustrec_spark.distributed import aggregation, platform, transport
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.ranking.preference import PLAIN_BLEND
from trustrec_spark.trustsvd import constants, starts

EDGES = "truster long, trustee long"


@pytest.fixture(scope="module")
def frames(clubs, frame):
    return frame(clubs[0]), frame(clubs[1]), frame(clubs[2], EDGES)


@pytest.fixture(scope="module")
def data(frames):
    with TrustSVD(trust=frames[2]).packed(frames[0]) as packed:
        yield packed


@pytest.fixture(scope="module")
def model(data):
    return TrustSVD(maxIter=200).fitPacked(data)


@pytest.fixture(scope="module")
def lists(model):
    return (
        model.lists(5, reasons="names").toPandas().sort_values(["user", "rank"], ignore_index=True)
    )


def rmse(model, test):
    rows = model.transform(test).where("user >= 20").toPandas()
    return np.sqrt(((rows.prediction - rows.rating) ** 2).mean())


def in_club(lists):
    return (lists.user % 4 == lists["item"] % 4).mean()


def test_it_learns_both_objectives_and_stops_by_itself(model, frames, lists):
    assert rmse(model, frames[1]) < 0.7  # the noise alone is 0.57; the ratings' deviation is 0.94
    assert in_club(lists[lists.source == "model"]) > 0.95
    assert max(each.index for each in model.summary.rounds) < 60


def test_a_strong_pattern_is_found_in_a_few_hundred_ratings(frame):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 40))
    users, items = np.nonzero(rng.random(truth.shape) < 0.25)
    rows = pd.DataFrame(
        {
            "user": users,
            "item": items,
            "rating": truth[users, items] + rng.normal(0, 0.2, len(users)),
        }
    )
    held = rng.random(len(rows)) < 0.2
    heard = []
    model = TrustSVD(objective="rating", onRound=heard.append).fit(frame(rows[~held]))
    assert rmse(model, frame(rows[held])) < 0.4 * rows.rating.std()
    assert model.summary.rounds[-1].loss < heard[-1].loss  # the curve is that of the second start


def test_newcomers_get_the_lists_of_whom_they_trust(lists):
    newcomers = lists[lists.user < 20]
    assert set(newcomers.source) == {"trust"}
    assert newcomers.user.nunique() == 20
    assert in_club(newcomers) > 0.95


def test_reasons_name_only_the_users_own_items_and_trusted_users(model, lists, clubs):
    history, trusted = (
        set(map(tuple, rows.to_numpy()[:, :2].astype(int))) for rows in (clubs[0], clubs[2])
    )
    for entry in lists.itertuples():
        assert all((entry.user, reason["item"]) in history for reason in entry.reason_items)
        assert all((entry.user, reason["user"]) in trusted for reason in entry.reason_users)
        assert len(entry.reason_users) == min(entry.trusted_count, 3)
    assert (lists[lists.user >= 20].reason_items.map(len) > 0).all()
    assert lists[lists.user < 20].trust_share.mean() > 0.5
    assert "reason_users" not in model.lists(1, reasons="counts").columns


def test_edge_weights_count_and_distrust_never_does(model, frame):
    edges = [
        (1000, 21, 50.0),
        (1000, 22, 1.0),
        (1001, 21, 1.0),
        (1001, 22, 50.0),
        (1002, 21, -1.0),
        (1003, 1003, 1.0),
        (1004, 21, 0.0),
    ]
    folded = model.foldIn(frame([(30, 0, 3.0)]), frame(edges, EDGES + ", weight double"))
    lists = folded.lists(3, frame([(user,) for user in range(1000, 1005)], "user long")).toPandas()
    clubs = (lists["item"] % 4).groupby(lists.user).agg(set)
    assert (clubs[1000], clubs[1001]) == ({1}, {2})
    assert set(lists[lists.user > 1001].source) == {"fallback"}


def test_fold_in_serves_new_users_and_new_history(model, lists, frame):
    top = int(lists[lists.user == 50]["item"].iloc[0])
    rows = [(2000, item, 5.0) for item in (3, 7, 11, 15, 999)] + [(50, top, 4.0)]
    after = model.foldIn(frame(rows)).lists(5).toPandas()
    assert set(after[after.user == 2000]["item"] % 4) == {3}
    assert top not in set(after[after.user == 50]["item"])
    assert after[after.user == 60]["item"].tolist() == lists[lists.user == 60]["item"].tolist()


@pytest.mark.parametrize("count", [8, pytest.param(64, marks=pytest.mark.platform)])
def test_the_model_does_not_depend_on_the_blocks(data, frames, count, monkeypatch):
    # Also mini-batches, and sums that Spark adds up in several shards.
    monkeypatch.setattr(constants, "FIRST_BATCH", 1)
    monkeypatch.setattr(constants, "FIRST_BATCH_PER_ITEM", 15)
    monkeypatch.setattr(aggregation, "_DRIVER_SUMS_BYTES", 0)
    monkeypatch.setattr(aggregation, "_SHARD_BYTES", 100_000)
    one = TrustSVD(maxIter=4).fitPacked(data)
    many = TrustSVD(maxIter=4, trust=frames[2], numUserBlocks=count).fit(frames[0])
    assert one.summary.rounds[0].batch_share < 1
    assert [each.loss for each in many.summary.rounds] == pytest.approx(
        [each.loss for each in one.summary.rounds], rel=1e-3
    )
    assert rmse(many, frames[1]) == pytest.approx(rmse(one, frames[1]), abs=1e-4)
    monkeypatch.setattr(collection, "_FEW_QUERIES", 5)
    few = frames[1].where("user < 30")
    first, second = (
        each.lists(3, few).toPandas().sort_values(["user", "rank"]) for each in (one, many)
    )
    np.testing.assert_allclose(first.score, second.score, atol=0.01)


@pytest.mark.parametrize("room", [1 << 30, 50_000], ids=["at once", "in turns"])
def test_rounds_on_the_driver_give_the_lists_of_rounds_in_the_tasks(frames, monkeypatch, room):
    monkeypatch.setattr(placement, "_TINY", 0)
    for module in (placement, transport):
        monkeypatch.setattr(module, "result_room", lambda _: room)
    lists = []
    for count, kind in ((None, collection.DriverBlocks), (2, collection.ExecutorBlocks)):
        estimator = TrustSVD(maxIter=2, trust=frames[2], numUserBlocks=count)
        with estimator.packed(frames[0]) as data:
            assert (type(data.blocks), data.blocks.count) == (kind, 2)
            lists.append(estimator.fitPacked(data).lists(3).orderBy("user", "rank").toPandas())
    pd.testing.assert_frame_equal(*lists, rtol=1e-4)


def test_the_same_seed_gives_the_same_lists_after_a_shuffle(clubs, frame, lists):
    ratings, _, trust = (rows.sample(frac=1, random_state=1) for rows in clubs)
    again = TrustSVD(maxIter=200, trust=frame(trust, EDGES).repartition(2)).fit(
        frame(ratings).repartition(3)
    )
    found = again.lists(5).toPandas().sort_values(["user", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(found, lists[found.columns], check_exact=True)


def test_any_rating_scale_gives_the_same_model(model, frames):
    train, test = (
        rows.selectExpr("user", "item", "rating * 250 - 1000 AS rating") for rows in frames[:2]
    )
    scaled = TrustSVD(trust=frames[2], objective="rating", maxIter=200).fit(train)
    assert rmse(scaled, test) / 250 == pytest.approx(rmse(model, frames[1]), abs=1e-3)


@pytest.mark.parametrize("step", [5.0, 1e12])
def test_it_recovers_from_an_absurd_step(data, frames, step):
    model = TrustSVD(stepSize=step).fitPacked(data)
    assert rmse(model, frames[1]) < 0.7
    assert in_club(model.lists(3).toPandas()) > 0.9
    cut_short = TrustSVD(stepSize=step, maxIter=1).fitPacked(data).checkpoint.factors.values()
    assert all(np.abs(factors.q).max() < 10 for factors in cut_short)


def test_an_item_that_everyone_dislikes_does_not_rise(clubs, frame):
    panned = pd.DataFrame({"user": range(40, 240), "item": 500, "rating": 1.0})
    model = TrustSVD(objective="ranking").fit(frame(pd.concat([clubs[0], panned])))
    assert 500 not in set(model.lists(20).toPandas()["item"])


def test_a_warm_start_needs_few_rounds_though_items_come_and_go(model, clubs, frames, frame):
    rows = pd.concat(clubs[:2]).replace({"item": {0: 900}})
    warm = TrustSVD(trust=frames[2], warmStart=model).fit(frame(rows))
    cold = TrustSVD(trust=frames[2]).fit(frame(rows))
    assert len(warm.summary.rounds) <= len(cold.summary.rounds) / 2
    assert rmse(warm, frame(rows)) == pytest.approx(rmse(cold, frame(rows)), abs=0.02)


def test_interactions_need_no_ratings(frames):
    model = TrustSVD(ratingCol="").fit(frames[0].drop("rating"))
    assert in_club(model.lists(5).toPandas()) > 0.95
    rows = model.transform(frames[1].where("user >= 20")).toPandas()
    assert rows.prediction.between(0, 1).all()
    assert rows[rows.user % 4 == rows["item"] % 4].prediction.mean() > rows.prediction.mean()


def test_factors_give_the_predictions_and_the_scores_of_audiences(data, clubs, frame):
    model = TrustSVD(objective="ranking").fitPacked(data.without_trust())
    users, items = (
        pd.DataFrame(dict(factors.collect())).sort_index(axis=1)
        for factors in (model.userFactors, model.itemFactors)
    )
    scores = users.T @ items
    rows = model.transform(frame(clubs[1].query("user >= 20"))).toPandas()
    products = scores.stack()[list(zip(rows.user, rows["item"], strict=True))]
    np.testing.assert_allclose(rows.prediction, 1 + 4 * products.clip(0, 1), atol=1e-5)
    for user, item in clubs[0][["user", "item"]].to_numpy():
        scores.loc[user, item] = -np.inf
    audiences = dict(
        model.recommendForItemSubset(frame([(5,), (5,), (777,)], "item long"), 4).collect()
    )
    assert [user for user, _ in audiences[5]] == scores[5].nlargest(4).index.tolist()
    assert audiences[777] == []


def test_audiences_agree_with_the_lists_of_the_factors_where_trust_counts(model, data):
    plain = TrustSVDModel(data, replace(model.checkpoint, blend=PLAIN_BLEND), [])
    scores = plain.lists(80).toPandas().sort_values(["score", "user"], ascending=[False, True])
    audiences = dict(model.recommendForAllItems(3).collect())
    assert len(audiences) == 80
    for item, best in scores.groupby("item").head(3).groupby("item"):
        assert [score for _, score in audiences[item]] == pytest.approx(
            best.score.tolist(), abs=1e-5
        )


def test_similar_items_are_of_the_same_club(model):
    similar = model.similarItems(4).toPandas()
    assert len(similar) == 320
    assert (similar["item"] != similar.similar_item).all()
    assert (similar["item"] % 4 == similar.similar_item % 4).mean() > 0.95


def test_trust_that_matches_no_user_is_an_error_with_samples(frame):
    with pytest.raises(InputError, match=r"such as \[1\], and the graph such as \[7, 8\]"):
        TrustSVD(trust=frame([(7, 8)], EDGES)).fit(frame([(1, 1, 1.0)]))
    with pytest.raises(InputError, match="`truster` of the trust edges is string"):
        TrustSVD(trust=frame([("1", "2")], "truster string, trustee string")).fit(
            frame([(1, 1, 1.0)])
        )


def test_a_model_too_large_to_broadcast_is_refused_before_training(data, monkeypatch):
    monkeypatch.setattr(starts, "LARGEST_BROADCAST", 2 << 20)
    rounds = []
    with pytest.raises(
        ConfigError, match=r"80 items and 2\d\d trusted users take 1 MiB .* Lower `rank`"
    ):
        TrustSVD(rank=1024, onRound=rounds.append).fitPacked(data)
    assert not rounds


def test_cross_validator_and_pipeline_work_with_trust(spark, frames, tmp_path):
    if platform.is_connect(spark):
        pytest.skip("pyspark.ml's own evaluators need Spark 4 and a JVM-side ML service on Connect")
    estimator = TrustSVD(trust=frames[2], objective="rating")
    grid = ParamGridBuilder().addGrid(estimator.regParam, [50.0, 0.03]).build()
    evaluator = RegressionEvaluator(labelCol="rating")
    tuned = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=1
    ).fit(frames[0])
    assert tuned.bestModel.getRegParam() == 0.03
    assert tuned.bestModel.summary.trust_edges > 1000
    pipeline = Pipeline(stages=[estimator]).fit(frames[0])
    pipeline.save(str(tmp_path / "pipeline"))
    assert rmse(PipelineModel.load(str(tmp_path / "pipeline")), frames[1]) == pytest.approx(
        rmse(pipeline, frames[1])
    )
