"""Predictions for given pairs. Rows travel whole to their user's block, so nothing is joined."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DoubleType, StructField, StructType

from trustrec_spark.engine.block import Block
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.scoring import Scorer
from trustrec_spark.engine.transport import array_of, places_of


def predictions(
    data: PackedRatings, scorer: Scorer, bounds: tuple[float, float], rows: DataFrame
) -> DataFrame:
    """Drop the first two columns, `user` and `item`, and add `prediction` and `fallback`."""
    added = [StructField("prediction", DoubleType()), StructField("fallback", BooleanType())]
    schema = StructType([*rows.schema.fields[2:], *added])
    return data.blocks.map(_block_predictions, (scorer, data.item_ids, bounds), schema, rows)


def error_sums(data: PackedRatings, scorers: list[Scorer], rows: DataFrame) -> np.ndarray:
    """Σ error², Σ |error| and the count, for each scorer, on rows of `user, item, rating`."""
    given = scorers, data.item_ids, data.bounds
    parts = data.blocks.map(_block_errors, given, "scorer long, sums array<double>", rows)
    totals = np.zeros((len(scorers), 3))
    for scorer, sums in parts.collect():
        totals[scorer] += sums
    return totals


def _block_predictions(
    block: Block, tables: Iterator[pa.Table], given: tuple[Scorer, pa.Array, tuple[float, float]]
) -> Iterator[pa.RecordBatch]:
    for table in tables:
        predicted, unknown = _predicted(block, table, *given)
        table = table.drop(["user", "item"]).append_column("prediction", pa.array(predicted))
        yield from table.append_column("fallback", pa.array(unknown)).to_batches(100_000)


def _block_errors(
    block: Block,
    tables: Iterator[pa.Table],
    given: tuple[list[Scorer], pa.Array, tuple[float, float]],
) -> Iterator[pa.RecordBatch]:
    scorers, item_ids, bounds = given
    for table in tables:
        for place, scorer in enumerate(scorers):
            predicted, _ = _predicted(block, table, scorer, item_ids, bounds)
            errors = np.abs(predicted - np.asarray(table["rating"]))
            sums = [errors @ errors, errors.sum(), float(len(errors))]
            yield pa.RecordBatch.from_pydict({"scorer": [place], "sums": [sums]})


def _predicted(
    block: Block, pairs: pa.Table, scorer: Scorer, item_ids: pa.Array, bounds: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The predictions, and which of them are for a user or an item without ratings."""
    encoded = array_of(pairs, "user").dictionary_encode(null_encoding="encode")
    asked, users = block.select(encoded.dictionary), encoded.indices.to_numpy()
    items = places_of(pairs["item"], item_ids)
    predicted = np.clip(scorer.predict(asked, users, items).astype(float), *bounds)
    return predicted, (items < 0) | (asked.history.lengths == 0)[users]
