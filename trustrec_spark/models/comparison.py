"""Rating errors of several models at once, for studies that fit hundreds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from trustrec_spark.engine.block import Block
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.ids import as_id
from trustrec_spark.engine.predictions import _block_predictions
from trustrec_spark.engine.scoring import Scorer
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
    given = [model._predictor() for model in models], data.item_ids, data.bounds
    parts = data.blocks.map(_error_sums, given, "model long, sums array<double>", rows).collect()
    totals = np.zeros((len(models), 3))
    for model, sums in parts:
        totals[model] += sums
    return [
        Errors((squared / n) ** 0.5, absolute / n, int(n))
        for squared, absolute, n in totals.tolist()
    ]


def _error_sums(
    block: Block,
    tables: Iterator[pa.Table],
    given: tuple[list[Scorer], pa.Array, tuple[float, float]],
) -> Iterator[pa.RecordBatch]:
    scorers, item_ids, bounds = given
    for table in tables:
        for model, scorer in enumerate(scorers):
            for batch in _block_predictions(block, iter([table]), (scorer, item_ids, bounds)):
                errors = np.abs(np.asarray(batch["prediction"]) - np.asarray(batch["rating"]))
                sums = [errors @ errors, errors.sum(), float(len(errors))]
                yield pa.RecordBatch.from_pydict({"model": [model], "sums": [sums]})
