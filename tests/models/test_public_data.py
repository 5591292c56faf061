"""Defaults on fold 0 of real data, against what tuned peers reach there (docs/benchmarks.md)."""

import pytest

from trustrec_spark import TrustSVD, evaluate


def read(spark, folder):
    ratings, trust = (
        spark.read.parquet(str(folder / name)) for name in ("ratings.parquet", "trust.parquet")
    )
    return ratings.withColumnRenamed("plays", "rating"), trust


def overall(model, test):
    rows = evaluate(model.transform(test), model.recommendForUserSubset(test, 10))
    return dict(rows.where("segment = 'all'").select("metric", "value").collect())


def test_filmtrust(spark, public_data):
    ratings, trust = read(spark, public_data / "filmtrust")
    found = overall(
        TrustSVD(trust=trust).fit(ratings.where("fold != 0")), ratings.where("fold = 0")
    )
    assert found["rmse"] < 0.795  # Surprise's SVD++ has 0.808
    assert found["ndcg"] > 0.599  # the better of implicit and EASE


@pytest.mark.platform
def test_lastfm_newcomers_and_fold_in(spark, public_data):
    ratings, trust = read(spark, public_data / "lastfm")
    late, estimator = "user % 10 = 0", TrustSVD(trust=trust, objective="ranking")
    assert overall(estimator.fit(ratings.where(f"not {late}")), ratings.where(late))["ndcg"] > 0.45
    train, test = ratings.where("fold != 0"), ratings.where(f"fold = 0 and {late}")
    folded = estimator.fit(train.where(f"not {late}")).foldIn(train.where(late))
    scores = [overall(model, test)["ndcg"] for model in (folded, estimator.fit(train))]
    print("NDCG@10 folded in, and retrained:", scores)
    assert scores[0] > 0.95 * scores[1]
