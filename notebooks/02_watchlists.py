# Databricks notebook source
# MAGIC %md
# MAGIC # From watchlists to recommendations
# MAGIC Without ratings, trustrec makes pseudo-ratings from an item's quality, from how recently the
# MAGIC user chose it, and from the user's liking for its tags.

# COMMAND ----------

import matplotlib.pyplot as plt
import pandas as pd
from pyspark.sql import SparkSession

from trustrec_spark import MostPopular, Synthetic, TrustSVD, evaluate, pseudo_ratings

spark = SparkSession.builder.getOrCreate()

# Synthetic data. Put your own here.
world = Synthetic(users=1000, items=300)
events = world.frame(spark, "events", 20_000)  # user, item, timestamp, tag
follows = world.frame(spark, "trust", 6_000)  # truster, trustee

# COMMAND ----------

# MAGIC %md
# MAGIC ## Hold out first, derive second
# MAGIC Otherwise held-out events would shape the training ratings. Every tenth user is held out
# MAGIC altogether, to show what a newcomer gets.

# COMMAND ----------

is_test = "(pmod(hash(user, item), 5) = 0 OR user % 10 = 0)"
test = events.where(is_test).select("user", "item").distinct()
train = pseudo_ratings(events.where(f"NOT {is_test}"))

signals = train.select("recency", "tag_affinity", "rating").limit(100_000).toPandas()
signals.hist(bins=30, layout=(1, 3), figsize=(11, 3))
plt.show()

# COMMAND ----------

# MAGIC %md
# MAGIC ## What trust adds

# COMMAND ----------

options = {"objective": "ranking", "ratingKind": "counts"}  # a low pseudo-rating is no dislike
estimators = {
    "Most popular": MostPopular(),
    "Without trust": TrustSVD(**options),
    "With trust": TrustSVD(trust=follows, **options),
}
models = {name: estimator.fit(train) for name, estimator in estimators.items()}
users = test.select("user")
ndcg = {}
for name, model in models.items():
    metrics = evaluate(test, model.recommendForUserSubset(users, 10), train=train).toPandas()
    ndcg[name] = metrics[metrics.metric == "ndcg"].set_index("segment").value

table = pd.DataFrame(ndcg)
print(table.round(3))
table.plot.bar(rot=0, ylabel="NDCG@10", xlabel="", figsize=(8, 4))
plt.show()

# COMMAND ----------

# MAGIC %md
# MAGIC ## The lists
# MAGIC User 0 is a newcomer, whose list comes from the people they follow.

# COMMAND ----------

some = spark.createDataFrame([(0,), (1,)], "user long")
models["With trust"].lists(3, users=some).show()
