import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from trustrec_spark import UPCC, TrustSVD
from trustrec_spark.config.loading import parse_config
from trustrec_spark.errors import InputError
from trustrec_spark.tools.study import split_each_user, study
from trustrec_spark.warehouse.warehouse import Warehouse


@pytest.fixture
def ratings():
    """Ten users with 10 items, ten with 20, and one with 3."""
    random = np.random.default_rng(0)
    sizes = [10] * 10 + [20] * 10 + [3]
    rows = [(u, i) for u, size in enumerate(sizes) for i in random.permutation(25)[:size]]
    return pd.DataFrame(rows, columns=["user", "item"]).assign(rating=random.uniform(1, 5, 303))


def config_for(folder, ratings, **settings):
    ratings.to_parquet(folder / "r.parquet")
    pd.DataFrame({"truster": range(20), "trustee": range(1, 21)}).to_parquet(folder / "t.parquet")
    tree = {"ratings": {"path": "r.parquet"}, "trust": {"path": "t.parquet"}, "study": settings}
    return parse_config(tree | {"model": {"rank": 4, "reg_param": 0.4}}, folder=folder)


def test_each_user_is_split_at_the_ratio_whatever_the_partitions(spark, ratings):
    rows = spark.createDataFrame(ratings)
    train, test = (set(side.collect()) for side in split_each_user(rows.coalesce(1), 0.3, 5))
    assert not train & test
    assert len(train | test) == len(ratings)
    assert list(np.bincount([row.user for row in train])) == [3] * 10 + [6] * 10 + [1]
    assert set(split_each_user(rows.repartition(17), 0.3, 5)[0].collect()) == train


def test_a_study_measures_every_model_and_publishes_no_lists(spark, ratings, tmp_path):
    grid = {"reg_params": [0.1, 1.0], "trust_reg_params": [0.5], "folds": 2}
    config = config_for(tmp_path, ratings, min_items=10, ratios=[0.5], seeds=[0], **grid)

    results = study(spark, config)

    sweep = results[results.experiment == "sweep"].set_index("model")
    papers = ["IPCC", "UPCC", "WSRec", "SVD++", "TrustSVD"]
    assert list(sweep.index) == [*papers, "Default TrustSVD", "User mean"]
    assert set(sweep.sparsity) == {1 - 150 / (20 * 25)}
    folds = results[results.experiment == "grid"]
    assert folds.groupby("reg_param")["count"].sum().to_dict() == {0.1: 300, 1.0: 300}
    train, test = split_each_user(spark.createDataFrame(ratings[ratings.user < 20]), 0.5, 0)
    alone = {"UPCC": UPCC(), "SVD++": TrustSVD(rank=4, regParam=0.4, objective="rating", seed=0)}
    trust = spark.read.parquet(str(tmp_path / "t.parquet"))
    alone["Default TrustSVD"] = TrustSVD(trust=trust, objective="rating", seed=0)
    known, asked = (pd.DataFrame(side.collect(), columns=side.columns) for side in (train, test))
    missed = asked.rating - asked.user.map(known.groupby("user").rating.mean())
    assert sweep.rmse["User mean"] == pytest.approx(np.sqrt(np.mean(missed**2)))
    for name, estimator in alone.items():
        error = F.col("prediction") - F.col("rating")
        predicted = estimator.fit(train).transform(test)
        expected = predicted.agg(F.sqrt(F.avg(error**2)), F.avg(F.abs(error))).first()
        assert tuple(sweep.loc[name, ["rmse", "mae"]]) == pytest.approx(expected, abs=1e-4)
    warehouse = Warehouse(spark, config)
    assert warehouse.read("study", warehouse.published("study")).count() == len(results)
    assert warehouse.published() is None


def test_a_study_without_active_users_says_so(spark, ratings, tmp_path):
    with pytest.raises(InputError, match="No user has 50 or more items"):
        study(spark, config_for(tmp_path, ratings, min_items=50))
