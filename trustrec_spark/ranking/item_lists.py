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
from trustrec_spark.numerics.item_index import Rules, index_of
from trustrec_spark.numerics.scores import Queries, SparseScores
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.ranking.lists import delivery_for, dismissed_pairs, excluded_pairs
from trustrec_spark.ranking.scorer import Scorer

_ITEMS_AT_ONCE = 8192
_SUPPORT = 30  # users, from which on a similar item counts in full
_LEAST_SUPPORT = 0.05  # so that a rare item that is very alike still beats an unrelated one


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


class Directions(NamedTuple):
    """For each item, a vector of length 1, or zero where nothing is known of the item."""

    vectors: np.ndarray
    support: np.ndarray  # from 0 to 1: how far the vector can be trusted

    @classmethod
    def of(cls, factors: np.ndarray, votes: np.ndarray) -> "Directions":
        """A few users give an item the direction of whatever else they have, so it is discounted.

        In small data, half as many users as the item of a typical rating has are enough.
        """
        norms = np.linalg.norm(factors, axis=1, keepdims=True)
        needed = min(_SUPPORT, np.average(votes, weights=votes) / 2)
        support = np.interp(votes, [0, needed], [_LEAST_SUPPORT, 1]).astype(np.float32)
        return cls(pad_columns(factors / np.maximum(norms, 1e-20)), support)


def similar_items(
    data: PackedRatings, directions: Directions, n: int, items: np.ndarray, rules: Rules
) -> DataFrame:
    """item, rank, similar_item, score: the cosine, times the similar item's support."""

    def work(
        part: int, given: tuple[Directions, pa.Array, np.ndarray, Rules]
    ) -> Iterator[pa.RecordBatch]:
        (vectors, support), item_ids, items, rules = given
        items = items[part * _ITEMS_AT_ONCE :][:_ITEMS_AT_ONCE].astype(np.int32)
        itself = CSR(np.arange(len(items) + 1), items, np.ones(len(items), np.float32))
        index = index_of(vectors * support[:, None], vectors[:0], rules)
        lists = top_n(Queries(vectors[items]), index, n, itself)
        yield _flat(item_ids.take(items), lists, item_ids, "similar_item")

    items = items[directions.vectors[items].any(axis=1)]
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
