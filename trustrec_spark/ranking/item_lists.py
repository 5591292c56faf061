"""Lists for items: the best users, and similar items. The same top-N, with the sides exchanged."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import FloatType, IntegerType

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.distributed import transport
from trustrec_spark.numerics.csr import CSR, from_scipy
from trustrec_spark.numerics.item_index import index_of
from trustrec_spark.numerics.scores import Queries, SparseScores
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.numerics.top_n import Lists, top_n
from trustrec_spark.ranking.lists import Rules, delivery_for, dismissed_pairs, excluded_pairs
from trustrec_spark.ranking.scorer import Scorer

_ITEMS_AT_ONCE = 8192


class _Audience(NamedTuple):
    n: int
    scorer: Scorer
    items: np.ndarray
    item_ids: pa.Array
    keep_seen: bool


def best_users(
    data: PackedRatings,
    scorer: Scorer,
    n: int,
    items: np.ndarray,
    keep_seen: bool,
    excluded: DataFrame | None,
) -> DataFrame:
    """item, rank, user, score. Each block names its best n, and Spark keeps the best of those."""
    schema = data.schema(item="item", rank=IntegerType(), user="user", score=FloatType())
    audience = _Audience(n, scorer, items, data.catalog.ids, keep_seen)
    named = data.blocks.map(_block_audience, audience, schema, excluded, delivery_for(scorer))
    best_first = Window.partitionBy("item").orderBy(F.desc("score"), "user")
    return named.withColumn("rank", F.row_number().over(best_first)).where(F.col("rank") <= n)


def _block_audience(
    block: Block, tables: Iterator[pa.Table], audience: _Audience
) -> Iterator[pa.RecordBatch]:
    scorer, width = audience.scorer, len(audience.item_ids)
    block = block.take(
        np.flatnonzero(
            (block.history.lengths > 0) | (scorer.uses_trust & (block.trust.lengths > 0))
        )
    )
    if not len(block):
        return
    dismissed = dismissed_pairs(block, list(tables), audience.item_ids)
    excluded = _transposed(excluded_pairs(block, dismissed, width, audience.keep_seen), width)
    vectors, sparse, scale = scorer.queries(block)
    if sparse:  # (links @ targets)ᵀ = targetsᵀ @ linksᵀ
        links, targets = sparse
        if scale is not None:
            targets = targets._replace(values=targets.values * scale[targets.columns])
        sparse = SparseScores(_transposed(targets, width), _transposed(links, len(targets.lengths)))
    item_vectors = scorer.item_vectors()
    users = index_of(vectors, item_vectors)
    for start in range(0, len(audience.items), _ITEMS_AT_ONCE):
        items = audience.items[start : start + _ITEMS_AT_ONCE]
        extra = sparse and sparse._replace(links=sparse.links.take(items))
        lists = top_n(Queries(item_vectors[items], extra), users, audience.n, excluded.take(items))
        yield _flat(audience.item_ids.take(items), lists, block.user_ids, "user")


def similar_items(
    data: PackedRatings, factors: np.ndarray, n: int, items: np.ndarray, rules: Rules
) -> DataFrame:
    """item, rank, similar_item, score, by the cosine of the items' factors."""
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    directions = pad_columns(factors / np.maximum(norms, 1e-20))

    def work(
        part: int, given: tuple[np.ndarray, pa.Array, np.ndarray, Rules]
    ) -> Iterator[pa.RecordBatch]:
        directions, item_ids, items, rules = given
        items = items[part * _ITEMS_AT_ONCE :][:_ITEMS_AT_ONCE].astype(np.int32)
        itself = CSR(np.arange(len(items) + 1), items, np.ones(len(items), np.float32))
        lists = top_n(
            Queries(directions[items]), index_of(directions, directions[:0], *rules[:3]), n, itself
        )
        yield _flat(item_ids.take(items), lists, item_ids, "similar_item")

    schema = data.schema(item="item", rank=IntegerType(), similar_item="item", score=FloatType())
    parts = max(1, -(-len(items) // _ITEMS_AT_ONCE))
    return transport.generate(
        data.spark, parts, work, (directions, data.catalog.ids, items, rules), schema
    )


def _transposed(rows: CSR, width: int) -> CSR:
    return from_scipy(rows.to_scipy(width).T)


def _flat(items: pa.Array, lists: Lists, ids: pa.Array, name: str) -> pa.RecordBatch:
    rows, places = np.nonzero(lists.items >= 0)
    arrays = [
        items.take(rows),
        pa.array(places + 1, pa.int32()),
        ids.take(lists.items[rows, places]),
    ]
    return pa.RecordBatch.from_arrays(
        [*arrays, pa.array(lists.scores[rows, places])], ["item", "rank", name, "score"]
    )
