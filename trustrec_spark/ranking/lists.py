"""The one top-N path: every model's lists are made here, inside the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    FloatType,
    IntegerType,
    StringType,
    StructType,
)
from scipy.sparse import csr_matrix

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.collection import FewQueries
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.numerics.csr import CSR, empty_csr, from_scipy, starts_of
from trustrec_spark.numerics.ids import array_of, places_of, sorted_distinct
from trustrec_spark.numerics.item_index import ItemIndex, index_of
from trustrec_spark.numerics.top_n import Lists, top_n
from trustrec_spark.ranking.reasons import Reasons, Strongest, reasons_for
from trustrec_spark.ranking.scorer import Scorer

_TYPICAL_USERS = 1000
_ENTRIES_AT_ONCE = 2_000_000
_CONTRIBUTIONS_AT_ONCE = 16_000_000


class Rules(NamedTuple):
    """Which items may be listed."""

    allowed: np.ndarray | None = None
    categories: np.ndarray | None = None
    cap: int | None = None
    keep_seen: bool = False


@dataclass(frozen=True)
class Request:
    n: int
    ranker: Scorer
    fallback: Scorer
    rules: Rules
    item_ids: pa.Array
    everyone: bool  # or only the users of the query rows that name no item
    predictor: Scorer | None = None  # adds `predicted_rating`
    bounds: tuple[float, float] = (-np.inf, np.inf)
    reasons: str | None = None  # "counts" or "names"


def top_lists(data: PackedRatings, request: Request, queries: DataFrame | None) -> DataFrame:
    """user, source, entries. A query row (user, item) with an item excludes that pair."""
    entry: dict[str, DataType | str] = {"item": "item", "score": FloatType()}
    if request.predictor:
        entry["predicted_rating"] = DoubleType()
    if request.reasons:
        entry["reason_items"] = ArrayType(data.schema(item="item", contribution=FloatType()))
        entry |= {"trust_share": DoubleType(), "trusted_count": IntegerType()}
    if request.reasons == "names":
        entry["reason_users"] = ArrayType(data.schema(user="user", contribution=FloatType()))
    schema: StructType = data.schema(
        user="user", source=StringType(), entries=ArrayType(data.schema(**entry))
    )  # type: ignore[arg-type]
    asked = (
        None
        if queries is None
        else FewQueries.if_few(queries, skip_other_blocks=not request.everyone)
    )
    return data.blocks.map(
        _block_lists,
        request,
        schema,
        asked,
        delivery_for(request.ranker, request.reasons),
    )


def _block_lists(
    block: Block, tables: Iterator[pa.Table], request: Request
) -> Iterator[pa.RecordBatch]:
    asked = list(tables)
    if not request.everyone:
        if not asked:
            return
        wanted = (array_of(table.filter(table["item"].is_null()), "user") for table in asked)
        block = block.select(sorted_distinct(*wanted))
    dismissed = dismissed_pairs(block, asked, request.item_ids)
    has_history = block.history.lengths > 0
    served = has_history | (request.ranker.uses_trust & (block.trust.lengths > 0))
    for scorer, members in ((request.ranker, served), (request.fallback, ~served)):
        if not members.any():
            continue
        users = np.flatnonzero(members)
        sample = users[:: len(users) // _TYPICAL_USERS + 1][: scorer.batch_size]
        typical = scorer.queries(block.take(sample)).vectors
        index = index_of(scorer.item_vectors(), typical, *request.rules[:3], scorer.ceilings())
        for batch in _batches(block, users, scorer, request):
            sources = np.where(has_history[batch], 0, np.where(members is served, 1, 2))
            yield _batch_lists(
                block.take(batch), dismissed.take(batch), scorer, index, sources, request
            )


def delivery_for(scorer: Scorer, reasons: str | None = None) -> Delivery:
    """Scores use a sample of each trustee's items, but reasons count all who like an item."""
    if not scorer.uses_trust:
        return Delivery.NONE
    return Delivery.ALL if reasons else Delivery.SAMPLE


def _batches(block: Block, users: np.ndarray, scorer: Scorer, request: Request) -> list[np.ndarray]:
    """The users in batches whose lists, and whose contributions to reasons, fit in memory."""
    size = max(1, min(scorer.batch_size, _ENTRIES_AT_ONCE // request.n))
    groups = [users]
    if request.reasons:
        cells = np.cumsum((block.history.lengths + block.trust.lengths)[users] * request.n)
        groups = np.split(users, np.flatnonzero(np.diff(cells // _CONTRIBUTIONS_AT_ONCE)) + 1)
    return [group[start : start + size] for group in groups for start in range(0, len(group), size)]


def dismissed_pairs(block: Block, tables: list[pa.Table], item_ids: pa.Array) -> CSR:
    if not any(table["item"].null_count < len(table) for table in tables):
        return empty_csr(len(block))
    pairs = pa.concat_tables(tables)
    users, items = places_of(pairs["user"], block.user_ids), places_of(pairs["item"], item_ids)
    known = (users >= 0) & (items >= 0)
    shape = (len(block), len(item_ids))
    return from_scipy(csr_matrix((np.ones(known.sum()), (users[known], items[known])), shape))


def excluded_pairs(block: Block, dismissed: CSR, items: int, keep_seen: bool) -> CSR:
    if keep_seen or not len(dismissed.columns):
        return dismissed if keep_seen else block.history.matrix
    seen = block.history.matrix._replace(values=np.ones_like(block.history.values))
    return from_scipy(seen.to_scipy(items) + dismissed.to_scipy(items))


def _batch_lists(
    block: Block,
    dismissed: CSR,
    scorer: Scorer,
    index: ItemIndex,
    sources: np.ndarray,
    request: Request,
) -> pa.RecordBatch:
    excluded = excluded_pairs(block, dismissed, len(request.item_ids), request.rules.keep_seen)
    lists = top_n(scorer.queries(block), index, request.n, excluded)
    filled = lists.items >= 0
    items = lists.items[filled]
    fields = {"item": request.item_ids.take(items), "score": pa.array(lists.scores[filled])}
    if request.predictor:
        predicted = request.predictor.predict(block, np.nonzero(filled)[0], items)
        fields["predicted_rating"] = pa.array(np.clip(predicted.astype(float), *request.bounds))
    if request.reasons:
        found = reasons_for(scorer, block, lists.items)
        fields |= _reason_fields(found, lists, block, request)
    names = pa.array(["model", "trust", "fallback"]).take(sources)
    return pa.RecordBatch.from_arrays(
        [block.user_ids, names, nested(fields, filled)], ["user", "source", "entries"]
    )


def _reason_fields(
    reasons: Reasons, lists: Lists, block: Block, request: Request
) -> dict[str, pa.Array]:
    filled = (lists.items >= 0).ravel()

    def named(strongest: Strongest, name: str, ids: pa.Array) -> pa.Array:
        sources, parts = strongest.sources[filled], strongest.parts[filled]
        given = sources >= 0
        return nested(
            {name: ids.take(sources[given]), "contribution": pa.array(parts[given])}, given
        )

    scores, from_trust = lists.scores.ravel()[filled].astype(float), reasons.trusted.sums[filled]
    share = np.divide(from_trust, scores, out=np.zeros(len(scores)), where=scores > 0)
    fields = {
        "reason_items": named(reasons.items, "item", request.item_ids),
        "trust_share": pa.array(np.clip(share, 0, 1)),
        "trusted_count": pa.array(reasons.trusted.counts[filled]),
    }
    if request.reasons == "names":
        fields["reason_users"] = named(reasons.trusted, "user", block.trustee_ids)
    return fields


def nested(fields: dict[str, pa.Array], filled: np.ndarray) -> pa.Array:
    """One list of structs for each row of `filled`."""
    offsets = pa.array(starts_of(filled.sum(axis=1)), pa.int32())
    return pa.ListArray.from_arrays(
        offsets, pa.StructArray.from_arrays(list(fields.values()), list(fields))
    )
