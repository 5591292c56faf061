# Databricks notebook source
# MAGIC %md
# MAGIC # The nightly refresh
# MAGIC Reads, trains, measures, and publishes if the gate agrees. Schedule this notebook, and set
# MAGIC `run_id` to `{{job.run_id}}` so that a retry is harmless. If the gate stops a run, the
# MAGIC notebook fails and readers keep the last good lists.
# MAGIC
# MAGIC As plain Python, the widgets are environment variables such as `TRUSTREC_RATINGS_TABLE`.

# COMMAND ----------

import os
import tempfile

from pyspark.sql import SparkSession

from trustrec_spark import Synthetic, parse_config, render_report, run

spark = SparkSession.builder.getOrCreate()
dbutils = globals().get("dbutils")


def widget(name, label, default=""):
    if dbutils is None:
        return os.environ.get(f"TRUSTREC_{name.upper()}", default)
    dbutils.widgets.text(name, default, label)
    return dbutils.widgets.get(name)


ratings_table = widget("ratings_table", "Ratings table (empty: synthetic data)")
trust_table = widget("trust_table", "Trust table (optional)")
schema = widget("schema", "Schema to publish to", "trustrec_sample" if dbutils else "")
run_id = widget("run_id", "Run id (optional)")
force = widget("force", "Publish even if the gate objects (true or false)", "false")

# COMMAND ----------

settings = {"warehouse": {"schema": schema} if schema else {"path": tempfile.mkdtemp()}}
if ratings_table:
    settings["ratings"] = {"table": ratings_table}
elif schema:
    if schema != "trustrec_sample":  # made-up lists must never replace real ones
        raise ValueError("Name a ratings table, or publish to trustrec_sample.")
    spark.sql("CREATE SCHEMA IF NOT EXISTS trustrec_sample")
    sample = Synthetic(users=1000, items=300).frame(spark, "ratings", 20_000)
    sample.write.saveAsTable("trustrec_sample.synthetic_ratings", mode="ignore")
    settings["ratings"] = {"table": "trustrec_sample.synthetic_ratings"}
else:
    path = f"{settings['warehouse']['path']}/ratings.parquet"
    Synthetic(users=1000, items=300).frame(spark, "ratings", 20_000).write.parquet(path)
    settings["ratings"] = {"path": path}
if trust_table:
    settings["trust"] = {"table": trust_table}

config = parse_config(settings)
result = run(spark, config, run_id=run_id or None, force=force.lower() == "true")
print(f"Run {result.record.run_id} is {result.record.status} in {result.warehouse.location}.")

# COMMAND ----------

result.warehouse.read("recommendations").orderBy("user", "rank").show(10)

# COMMAND ----------

page = render_report(spark, config)
page  # noqa: B018 (a notebook shows the value of a cell's last line)
