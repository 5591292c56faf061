import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trustrec_spark import evaluate
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation.metrics import compare, find
from trustrec_spark.evaluation.per_user import Outputs


def values(metrics):
    return {(row.segment, row.metric): row.value for row in metrics.collect()}


def test_worked_example(spark):
    test = spark.sql(
        "VALUES ('a', 1, 4.0, 3.0), ('a', 2, 2.0, 2.0), ('b', 3, 5.0, 3.0), ('c', 1, 1.0, 2.0)"
    ).toDF("user", "item", "rating", "prediction")
    lists = spark.sql(
        "VALUES ('a', 3, 2), ('a', 1, 1), ('a', 2, 9), ('b', 1, 9), ('b', 2, 3), ('z', 1, 7)"
    ).toDF("user", "rank", "item")
    train = spark.sql("VALUES ('a', 3), ('a', 7), ('b', 1), ('z', 2), ('z', 9)").toDF(
        "user", "item"
    )

    found = values(evaluate(test, lists, train=train, k=3, light=1))

    ndcg_a, ndcg_b = 1.5 / (1 + 1 / math.log2(3)), 1 / math.log2(3)
    expected = {
        ("all", "rmse"): math.sqrt(6 / 4),
        ("all", "mae"): 1.0,
        ("all", "precision"): (2 / 3 + 1 / 3 + 0) / 3,  # c has no list, and counts
        ("all", "recall"): 2 / 3,
        ("all", "hit_rate"): 2 / 3,
        ("all", "map"): ((1 + 2 / 3) / 2 + 1 / 2) / 3,
        ("all", "ndcg"): (ndcg_a + ndcg_b) / 3,
        ("all", "coverage"): 4 / 5,  # z is not held out, so item 7 is in no list that counts
        ("heavy", "ndcg"): ndcg_a,
        ("light", "ndcg"): ndcg_b,
        ("light", "rmse"): 2.0,
        ("light", "coverage"): 2 / 5,
        ("newcomers", "ndcg"): 0.0,
        ("newcomers", "coverage"): 0.0,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_a_hit_past_k_is_no_hit_in_nested_lists_with_odd_column_names(spark):
    test = spark.sql("VALUES (1, 30L)").toDF("user.id", "the `item`")
    lists = spark.sql(
        "SELECT 1 AS `user.id`, transform(array(10, 20, 30), "
        "i -> named_struct('the `item`', i, 'rating', 1 / i)) AS recommendations"
    )
    names = {"userCol": "user.id", "itemCol": "the `item`"}
    assert values(evaluate(test, lists, k=2, **names))["all", "recall"] == 0
    assert values(evaluate(test, lists, k=3, **names))["all", "recall"] == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT 1 user, 1 item, 1.0 rating, double('NaN') prediction", "not finite"),
        ("SELECT 1 user, 1 item, 1.0 rating, double(NULL) prediction", "null"),
        ("SELECT 1 user, 1 item, 1.0 rating, 1.0 prediction WHERE false", "no rows"),
        ("SELECT 1 user, 1 item, 1.0 rating", "no column `prediction`"),
    ],
)
def test_unusable_predictions_are_refused(spark, query, message):
    with pytest.raises(InputError, match=message):
        evaluate(spark.sql(query))


def test_random_lists_agree_with_plain_formulas_and_a_paired_t_interval(spark):
    rng, k, users = np.random.default_rng(0), 5, range(60)
    truth = {u: rng.choice(20, rng.integers(1, 9), replace=False) for u in users}
    test = pd.DataFrame([(u, i) for u in users for i in truth[u]], columns=["user", "item"])
    test["rating"] = rng.uniform(1, 5, len(test))
    test["fallback"] = test.item < 4
    outputs, ndcg, average_precision, squared = {}, {}, {}, {}
    for name in "ab":
        lists = {u: rng.permutation(20)[: rng.integers(0, 8)] for u in users}
        flat = [(u, r + 1, int(i)) for u in users for r, i in enumerate(lists[u])]
        test[name] = rng.uniform(1, 5, len(test))
        outputs[name] = Outputs(name, spark.createDataFrame(flat, ["user", "rank", "item"]))
        squared[name] = (test[name] - test.rating) ** 2
        hits = {u: 1 + np.flatnonzero(np.isin(lists[u][:k], truth[u])) for u in users}
        best = {u: 1 + np.arange(min(k, len(truth[u]))) for u in users}
        ndcg[name] = [sum(1 / np.log2(hits[u] + 1)) / sum(1 / np.log2(best[u] + 1)) for u in users]
        average_precision[name] = [
            sum((n + 1) / rank for n, rank in enumerate(hits[u])) / len(best[u]) for u in users
        ]

    rows = compare(spark.createDataFrame(test), outputs, k=k, differences={"lift": ("a", "b")})

    assert find(rows, "a", "ndcg").value == pytest.approx(np.mean(ndcg["a"]))
    assert find(rows, "a", "ndcg").std_error == pytest.approx(stats.sem(ndcg["a"]))
    assert find(rows, "b", "map").value == pytest.approx(np.mean(average_precision["b"]))
    assert find(rows, "a", "fallback_share").value == pytest.approx(test.fallback.mean())
    lift = find(rows, "lift", "ndcg")
    interval = stats.ttest_rel(ndcg["a"], ndcg["b"]).confidence_interval()
    assert (lift.low, lift.high) == pytest.approx(tuple(interval))

    draws = rng.integers(0, len(users), (4000, len(users)))
    rows_drawn = test.groupby("user").size().to_numpy()[draws].sum(1)
    a, b = (
        np.sqrt(squared[name].groupby(test.user).sum().to_numpy()[draws].sum(1) / rows_drawn)
        for name in "ab"
    )
    lift = find(rows, "lift", "rmse")
    assert lift.value == pytest.approx(squared["a"].mean() ** 0.5 - squared["b"].mean() ** 0.5)
    assert lift.std_error == pytest.approx(np.std(a - b), rel=0.1)
    assert find(rows, "a", "rmse").std_error == pytest.approx(np.std(a), rel=0.1)
