"""Predictions of several models in one pass."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.id_types import as_id
from trustrec_spark.models.base import RecommenderModel
from trustrec_spark.ranking.predictions import predictions


def predictions_of(
    data: PackedRatings, models: Sequence[RecommenderModel], test: DataFrame
) -> DataFrame:
    """`test`, with `fallback` and a column `prediction_N` for the Nth model, all fitted on `data`.

    The rows reach the blocks once, not once for each model.
    """
    user = as_id(test, "user", "test rows", data.user_type)
    item = as_id(test, "item", "test rows", data.item_type)
    places = [f"c{place}" for place in range(len(test.columns))]
    rows = test.select(user, item, "*").toDF("user", "item", *places)
    found = predictions(data, [model._predictor() for model in models], rows)
    return found.toDF(*test.columns, *found.columns[len(places) :])
