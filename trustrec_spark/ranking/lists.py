"""The one top-N path: every model's lists are made here, inside the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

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
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.ranking.causes import Typical, typical_scores
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.reasons import Reasons, Strongest, reasons_for
from trustrec_spark.ranking.scorer import Lister, Scorer

_ENTRIES_AT_ONCE = 2_000_000
_CONTRIBUTIONS_AT_ONCE = 16_000_000


@dataclass(frozen=True)
class Request:
    n: int
    ranker: Lister
    fallback: Lister
    rules: Rules
    item_ids: pa.Array
    everyone: bool  # or only the users of the query rows that name no item
    predictor: Scorer | None = None  # adds `predicted_rating`
    bounds: tuple[float, float] = (-np.inf, np.inf)
    reasons: str | None = None  # "counts" or "names"
    typical: Typical = field(default_factory=dict)


def top_lists(data: PackedRatings, request: Request, queries: DataFrame | None) -> DataFrame:
    """user, source, entries. A query row (user, item) with an item excludes that pair."""
    entry: dict[str, DataType | str] = {"item": "item", "score": FloatType()}
    if request.predictor:
        entry["predicted_rating"] = DoubleType()
    if request.reasons:
        if isinstance(request.ranker, Ranker):
            request = replace(request, typical=typical_scores(data, request.ranker))
        entry["reason"] = StringType()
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
    for source, users in by_source(block, request.ranker).items():
        lister = request.fallback if source == "fallback" else request.ranker
        search = lister.search(request.rules)
        for batch in _batches(block, users, lister, request):
            theirs, items = block.take(batch), len(request.item_ids)
            excluded = excluded_pairs(theirs, dismissed.take(batch), items, request.rules.keep_seen)
            lists = search(theirs, request.n, excluded)
            yield _as_rows(theirs, lists, lister, source, request)


def by_source(block: Block, ranker: Lister) -> dict[str, np.ndarray]:
    """The users who have a history, those who only trust someone, and the rest."""
    has_history = block.history.lengths > 0
    trusts = ~has_history & ranker.uses_trust & (block.trust.lengths > 0)
    members = {"model": has_history, "trust": trusts, "fallback": ~has_history & ~trusts}
    return {source: np.flatnonzero(each) for source, each in members.items() if each.any()}


def delivery_for(scorer: Lister, reasons: str | None = None) -> Delivery:
    """Scores use a sample of each trustee's items, but reasons count all who like an item."""
    if not scorer.uses_trust:
        return Delivery.NONE
    return Delivery.ALL if reasons else Delivery.SAMPLE


def _batches(block: Block, users: np.ndarray, scorer: Lister, request: Request) -> list[np.ndarray]:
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


def _as_rows(
    block: Block, lists: Lists, lister: Lister, source: str, request: Request
) -> pa.RecordBatch:
    filled = lists.items >= 0
    items = lists.items[filled]
    fields = {"item": request.item_ids.take(items), "score": pa.array(lists.scores[filled])}
    if request.predictor:
        predicted = request.predictor.predict(block, np.nonzero(filled)[0], items)
        fields["predicted_rating"] = pa.array(np.clip(predicted.astype(float), *request.bounds))
    if request.reasons:
        found = reasons_for(lister, block, lists, request.rules.keep_seen, request.typical)
        fields |= _reason_fields(found, lists, block, request)
    names = pa.repeat(source, len(block))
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

    scores, from_trust = (
        reasons.causes.totals.ravel()[filled].astype(float),
        reasons.trusted.sums[filled],
    )
    share = np.divide(from_trust, scores, out=np.zeros(len(scores)), where=scores > 0)
    fields = {
        "reason": pa.array(reasons.causes.reasons.ravel()[filled]),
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
