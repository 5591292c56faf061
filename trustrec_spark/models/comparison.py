"""Rating errors of several models at once, for studies that fit hundreds."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame

from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.ids import as_id
from trustrec_spark.engine.predictions import error_sums
from trustrec_spark.models.base import RecommenderModel


class Errors(NamedTuple):
    rmse: float
    mae: float
    pairs: int


def rating_errors(
    data: PackedRatings, models: Sequence[RecommenderModel], test: DataFrame
) -> list[Errors]:
    """For models fitted on `data`. The test rows reach the blocks once, not once per model."""
    user, item = (
        as_id(test, "user", "test rows", data.user_type),
        as_id(test, "item", "test rows", data.item_type),
    )
    rows = test.select(user.alias("user"), item.alias("item"), "rating")
    totals = error_sums(data, [model._predictor() for model in models], rows)
    return [
        Errors((squared / n) ** 0.5, absolute / n, int(n))
        for squared, absolute, n in totals.tolist()
    ]
