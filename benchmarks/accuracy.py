"""Default settings against tuned peers on the public data: python benchmarks/accuracy.py

Each cell is the mean ± standard deviation over the five folds, then fold 0 in brackets. A peer gets
the setting that is best on fold 0's test rows, which favours it.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import peers
from harness import header, row, session
from protocol import RANKED, RATED, SOCIAL, K, Split, ndcg, rmse, split
from pyspark.sql import SparkSession

from trustrec_spark import MostPopular, TrustSVD

COLUMNS = [("RMSE", name) for name in RATED] + [("NDCG", name) for name in RANKED]
COLUMNS += [("Newcomers", name) for name in SOCIAL]
SURPRISE = [{}, {"n_factors": 10, "reg_all": 0.05, "lr_all": 0.007, "n_epochs": 30}]
ALS = [{"regParam": value} for value in (0.1, 0.2, 0.4)]
IMPLICIT = [
    {"alpha": alpha, "regularization": penalty}
    for alpha, penalties in ((5, (20, 50, 100)), (20, (50, 100, 200)))
    for penalty in penalties
]


def score(metric: str, data: Split, output: pd.DataFrame) -> float:
    return rmse(data, output) if metric == "RMSE" else ndcg(data.test, output)


def ours(spark: SparkSession, metric: str, data: Split) -> Iterator[tuple[str, float]]:
    train, test = spark.createDataFrame(data.train), spark.createDataFrame(data.test)

    def scored(estimator: TrustSVD | MostPopular) -> float:
        model = estimator.fit(train)
        output = model.transform(test) if metric == "RMSE" else model.lists(K, test)
        return score(metric, data, output.toPandas())

    fit = partial(TrustSVD, objective="rating" if metric == "RMSE" else "ranking")
    trust = None if data.trust is None else spark.createDataFrame(data.trust)
    yield "trustrec", scored(fit(trust=trust))
    if metric == "RMSE":
        yield "trustrec, no y", scored(fit(trust=trust, implicitItems=False))
    else:
        yield "Most popular", scored(MostPopular())
    if data.trust is not None:
        yield "trustrec, no trust", scored(fit())
        shuffled = data.trust.assign(
            truster=np.random.default_rng(0).permutation(data.trust.truster)
        )
        yield "trustrec, shuffled trust", scored(fit(trust=spark.createDataFrame(shuffled)))


def tuned_peers(
    spark: SparkSession, metric: str, splits: list[Split]
) -> Iterator[tuple[str, float]]:
    entrants: dict[str, dict[str, tuple[Callable[..., pd.DataFrame], list[dict]]]] = {
        "RMSE": {
            "Surprise SVD++": (peers.surprise_svdpp, SURPRISE),
            "Spark ALS": (partial(peers.spark_als, spark), ALS),
        },
        "NDCG": {"implicit ALS": (peers.implicit_als, IMPLICIT)},
        "Newcomers": {"Friends' items": (peers.friends_count, [{}])},
    }
    for name, (run, grid) in entrants[metric].items():
        scores = [score(metric, splits[0], run(splits[0], **settings)) for settings in grid]
        best = int(np.argmin(scores) if metric == "RMSE" else np.argmax(scores))
        yield name, scores[best]
        for data in splits[1:]:
            yield name, score(metric, data, run(data, **grid[best]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--only", choices=["ours", "peers"])
    parser.add_argument("--columns", type=int, nargs="+", default=range(len(COLUMNS)))
    options = parser.parse_args()
    spark, cells = session("4g"), defaultdict(list)
    spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
    columns = [COLUMNS[place] for place in options.columns]
    for metric, name in columns:
        splits = [split(name, fold, metric == "Newcomers") for fold in range(options.folds)]
        results = (
            []
            if options.only == "peers"
            else [each for data in splits for each in ours(spark, metric, data)]
        )
        results += [] if options.only == "ours" else tuned_peers(spark, metric, splits)
        for model, value in results:
            cells[model, metric, name].append(value)
    header(["", *(" ".join(column) for column in columns)])
    for model in dict.fromkeys(key[0] for key in cells):
        values = (cells.get((model, *column)) for column in columns)
        row(
            model,
            *(f"{np.mean(v):.4f} ± {np.std(v):.4f} ({v[0]:.4f})" if v else "" for v in values),
        )


if __name__ == "__main__":
    main()
