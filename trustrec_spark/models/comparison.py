"""Predictions of several models at once, for studies that fit hundreds."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.id_types import as_id
from trustrec_spark.models.base import RecommenderModel
from trustrec_spark.ranking.predictions import predictions


def predictions_of(
    data: PackedRatings, models: Sequence[RecommenderModel], test: DataFrame
) -> DataFrame:
    """model (a position in `models`), user, rating, prediction, for models fitted on `data`.

    The test rows reach the blocks once, not once for each model.
    """
    user = as_id(test, "user", "test rows", data.user_type).alias("user")
    item = as_id(test, "item", "test rows", data.item_type).alias("item")
    rows = test.select(user, item, user.alias("rater"), "rating")
    found = predictions(data, [model._predictor() for model in models], rows)
    each = F.array(*(f"prediction_{place}" for place in range(len(models))))
    return found.select(
        F.col("rater").alias("user"), "rating", F.posexplode(each).alias("model", "prediction")
    )
