"""One rating for each (user, item) pair, for results that are DataFrames.

Models get the same from `Interactions.from_rows`, without a shuffle.
"""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.columns import has_column
from trustrec_spark.preferences.values import seconds


def latest_ratings(ratings: DataFrame) -> DataFrame:
    """The latest rating of each pair; the mean where times are missing or tied."""
    if not has_column(ratings, "timestamp"):
        return ratings.groupBy("user", "item").agg(F.avg("rating").alias("rating"))
    newest_first = Window.partitionBy("user", "item").orderBy(seconds(ratings).desc_nulls_last())
    return (
        ratings.withColumn("place", F.rank().over(newest_first))
        .where(F.col("place") == 1)
        .groupBy("user", "item")
        .agg(F.avg("rating").alias("rating"), F.max("timestamp").alias("timestamp"))
    )
