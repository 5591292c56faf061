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


def _block_predictions(
    block: Block, tables: Iterator[pa.Table], given: tuple[Scorer, pa.Array, tuple[float, float]]
) -> Iterator[pa.RecordBatch]:
    scorer, item_ids, bounds = given
    for table in tables:
        encoded = array_of(table, "user").dictionary_encode(null_encoding="encode")
        asked, users = block.select(encoded.dictionary), encoded.indices.to_numpy()
        items = places_of(table["item"], item_ids)
        predicted = np.clip(scorer.predict(asked, users, items).astype(float), *bounds)
        unknown = (items < 0) | (asked.history.lengths == 0)[users]
        table = table.drop(["user", "item"]).append_column("prediction", pa.array(predicted))
        yield from table.append_column("fallback", pa.array(unknown)).to_batches(100_000)
