"""Trains and lists over Connect with more item factors than one message can hold.

python -m tests.platforms.large_factors sc://127.0.0.1:15002
"""

import sys

import numpy as np
from pyspark.sql import SparkSession

from trustrec_spark import TrustSVD

ITEMS, RANK, USERS = 560_000, 64, 2000

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
assert ITEMS * RANK * 4 > 128 << 20
# Each item has two ratings. Even users give 5 and odd users 1.
ratings = (
    spark.range(2 * ITEMS)
    .selectExpr(f"pmod(hash(id), {USERS}) AS user", "id DIV 2 AS item")
    .selectExpr("*", "5.0D - 4 * (user % 2) AS rating")
)
# With a given penalty and no y, the factors are all that is sent.
settings = {"objective": "rating", "regParam": 0.05, "implicitItems": False}
model = TrustSVD(rank=RANK, maxIter=2, numUserBlocks=2, **settings).fit(ratings)

scored = model.transform(ratings.where("item % 1000 = 0")).toPandas()
assert np.corrcoef(scored.rating, scored.prediction)[0, 1] > 0.9
lists = model.recommendForUserSubset(spark.range(4).toDF("user"), 5).collect()
assert [len(row.recommendations) for row in lists] == [5] * 4
