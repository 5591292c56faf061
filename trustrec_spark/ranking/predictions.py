"""Predictions for given pairs. Rows travel whole to their user's block, so nothing is joined."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DoubleType, StructField, StructType

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.ids import array_of, places_of
from trustrec_spark.ranking.scorer import Scorer


class _Request(NamedTuple):
    scorers: Sequence[Scorer]
    item_ids: pa.Array
    is_rated: np.ndarray  # by item, with a last entry for unknown ones
    bounds: tuple[float, float]


def predictions(data: PackedRatings, scorers: Sequence[Scorer], rows: DataFrame) -> DataFrame:
    """Drops the first two columns, `user` and `item`, and adds `prediction_0`, `prediction_1` and
    so on. Then comes `fallback`, which is true where the user or the item has no ratings."""
    added = [StructField(f"prediction_{place}", DoubleType()) for place in range(len(scorers))]
    schema = StructType([*rows.schema.fields[2:], *added, StructField("fallback", BooleanType())])
    is_rated = np.append(data.statistics.votes > 0, False)
    request = _Request(scorers, data.catalog.ids, is_rated, data.bounds)
    return data.blocks.map(_block_predictions, request, schema, rows)


def _block_predictions(
    block: Block, tables: Iterator[pa.Table], request: _Request
) -> Iterator[pa.RecordBatch]:
    for table in tables:
        encoded = array_of(table, "user").dictionary_encode(null_encoding="encode")
        asked, users = block.select(encoded.dictionary), encoded.indices.to_numpy()
        items = places_of(table["item"], request.item_ids)
        table = table.drop(["user", "item"])
        for place, scorer in enumerate(request.scorers):
            predicted = np.clip(scorer.predict(asked, users, items).astype(float), *request.bounds)
            table = table.append_column(f"prediction_{place}", pa.array(predicted))
        unknown = ~request.is_rated[items] | (asked.history.lengths == 0)[users]
        yield from table.append_column("fallback", pa.array(unknown)).to_batches(100_000)
