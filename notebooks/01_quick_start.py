# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC Train on ratings and on who follows whom, measure the result, and list ten items per user.
# MAGIC
# MAGIC On Databricks, first install the trustrec wheel as a library or with `%pip install`.
# MAGIC Anywhere else, this file runs as plain Python.

# COMMAND ----------

from pyspark.sql import SparkSession

from trustrec_spark import Synthetic, TrustSVD, evaluate

spark = SparkSession.builder.getOrCreate()

# Synthetic data. Put your own here, such as spark.table("main.shop.ratings").
world = Synthetic(users=1000, items=300)
ratings = world.frame(spark, "ratings", 20_000)  # user, item, rating
follows = world.frame(spark, "trust", 6_000)  # truster, trustee

# COMMAND ----------

# MAGIC %md
# MAGIC ## Train and measure
# MAGIC There is nothing to tune first, and ids may be numbers or text.

# COMMAND ----------

is_test = "pmod(hash(user, item), 5) = 0"
train, test = ratings.where(f"NOT {is_test}"), ratings.where(is_test)

model = TrustSVD(trust=follows).fit(train)
metrics = evaluate(model.transform(test), model.recommendForAllUsers(10), train=train)
metrics.where("segment = 'all'").select("metric", "k", "value").show()

# COMMAND ----------

# MAGIC %md
# MAGIC ## Lists
# MAGIC No list holds an item that its user has rated. User -1 is unknown, and still gets one.

# COMMAND ----------

users = spark.createDataFrame([(0,), (1,), (-1,)], "user long")
model.recommendForUserSubset(users, 3).show(truncate=False)
