"""Surprise, implicit and Spark ALS, each giving predictions or lists for a split."""

import numpy as np
import pandas as pd
import scipy.sparse
from protocol import K, Split
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession


def surprise_svdpp(data: Split, **settings: float) -> pd.DataFrame:
    from surprise import Dataset, Reader, SVDpp

    scale = Reader(rating_scale=(data.train.rating.min(), data.train.rating.max()))
    rows = Dataset.load_from_df(data.train, scale).build_full_trainset()
    model = SVDpp(random_state=0, cache_ratings=True, **settings).fit(rows)
    pairs = zip(data.test.user, data.test.item, strict=True)
    return data.test.assign(prediction=[model.predict(*pair).est for pair in pairs])


def implicit_als(data: Split, **settings: float) -> pd.DataFrame:
    from implicit.als import AlternatingLeastSquares

    users, user_ids = pd.factorize(data.train.user)
    items, item_ids = pd.factorize(data.train.item)
    matrix = scipy.sparse.csr_matrix((np.ones(len(users), np.float32), (users, items)))
    model = AlternatingLeastSquares(factors=64, random_state=0, **settings)
    model.fit(matrix, show_progress=False)
    listed, _ = model.recommend(np.arange(len(user_ids)), matrix, N=K)
    ranks = np.tile(np.arange(1, K + 1), len(user_ids))
    lists = pd.DataFrame(
        {"user": user_ids.repeat(K), "item": item_ids[listed.ravel()], "rank": ranks}
    )
    return with_popular_for_the_rest(data, lists)


def with_popular_for_the_rest(data: Split, lists: pd.DataFrame) -> pd.DataFrame:
    """The peers have nothing for unknown users; their users would show the best-sellers."""
    popular = pd.DataFrame(
        {"item": data.train.item.value_counts().index[:K], "rank": range(1, K + 1)}
    )
    rest = data.test.loc[~data.test.user.isin(lists.user), ["user"]].drop_duplicates()
    return pd.concat([lists, rest.merge(popular, how="cross")])


def friends_count(data: Split) -> pd.DataFrame:
    """For newcomers: the items that most of their friends have, ties to the more popular."""
    assert data.trust is not None
    edges = data.trust[data.trust.truster.isin(data.test.user)]
    counts = (
        edges.merge(data.train, left_on="trustee", right_on="user")
        .groupby(["truster", "item"])
        .size()
    )
    rows = counts.rename("friends").reset_index().rename(columns={"truster": "user"})
    rows["votes"] = rows.item.map(data.train.item.value_counts())
    rows = rows.sort_values(["friends", "votes"], ascending=False)
    rows["rank"] = rows.groupby("user").cumcount() + 1
    return with_popular_for_the_rest(data, rows[["user", "item", "rank"]])


def spark_als(spark: SparkSession, data: Split, **settings: float) -> pd.DataFrame:
    model = ALS(seed=0, numUserBlocks=2, numItemBlocks=2, **settings).fit(
        spark.createDataFrame(data.train)
    )  # type: ignore[arg-type]
    predicted = model.transform(spark.createDataFrame(data.test)).toPandas()
    return predicted.fillna({"prediction": data.train.rating.mean()})
