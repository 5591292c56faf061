"""The job's steps as a team would write them around Spark's ALS."""

from pathlib import Path

from protocol import K
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark import evaluate, weighted_ratings

SPARE = 20  # ALS cannot leave out seen items, so ask for more. Heavy users still come up short


def explicit(ratings: DataFrame, blocks: int, rank: int = 32, rounds: int = 10) -> ALSModel:
    settings = {"numUserBlocks": blocks, "numItemBlocks": blocks, "coldStartStrategy": "drop"}
    return ALS(rank=rank, maxIter=rounds, regParam=0.08, seed=0, **settings).fit(ratings)  # type: ignore[arg-type]


def implicit(ratings: DataFrame, blocks: int, rank: int = 64) -> ALSModel:
    settings = {"numUserBlocks": blocks, "numItemBlocks": blocks, "implicitPrefs": True}
    return ALS(rank=rank, maxIter=10, regParam=0.3, alpha=3.0, seed=0, **settings).fit(ratings)  # type: ignore[arg-type]


def unseen_top(flat: DataFrame, seen: DataFrame) -> DataFrame:
    """From user, place, item: the first K that the user does not have."""
    fresh = flat.join(seen.select("user", "item"), ["user", "item"], "left_anti")
    rank = F.row_number().over(Window.partitionBy("user").orderBy("place"))
    return fresh.select("user", "item", rank.alias("rank")).where(F.col("rank") <= K)


def lists(model: ALSModel, users: DataFrame | None, seen: DataFrame) -> DataFrame:
    n = K + SPARE
    nested = (
        model.recommendForAllUsers(n) if users is None else model.recommendForUserSubset(users, n)
    )
    return unseen_top(
        nested.select("user", F.posexplode("recommendations.item").alias("place", "item")), seen
    )


def overall(metrics: DataFrame) -> dict[str, float]:
    return dict(metrics.where("segment = 'all'").select("metric", "value").collect())  # type: ignore[arg-type]


def assess(
    rater: ALSModel, ranker: ALSModel, train: DataFrame, test: DataFrame
) -> dict[str, float]:
    """The model's metrics; the the baselines are measured too, as the job does."""
    users, rated = (
        test.select("user").distinct(),
        weighted_ratings(train, distinct_pairs=True, keep_strays=True),
    )
    for order in ("votes", "weighted_rating"):
        best = [row[0] for row in rated.orderBy(F.desc(order)).limit(K + SPARE).collect()]
        same = users.select("user", F.posexplode(F.lit(best)).alias("place", "item"))
        evaluate(test, unseen_top(same, train)).collect()
    ranking = overall(evaluate(test, lists(ranker, users, train)))
    return ranking | overall(evaluate(rater.transform(test)))


def publish(ratings: DataFrame, blocks: int, folder: Path) -> None:
    """ALS has no warm start, so it fits all the data anew."""
    rater, ranker = explicit(ratings, blocks), implicit(ratings, blocks)
    rater.setColdStartStrategy("nan").transform(lists(ranker, None, ratings)).write.mode(
        "overwrite"
    ).parquet(str(folder / "lists"))
    weighted_ratings(ratings, distinct_pairs=True, keep_strays=True).write.mode(
        "overwrite"
    ).parquet(str(folder / "items"))
