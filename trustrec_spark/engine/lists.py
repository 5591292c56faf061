"""The one top-N path: every model's lists are made here, inside the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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

from trustrec_spark.engine.block import Block
from trustrec_spark.engine.blocks import AtHand
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.scoring import Scorer
from trustrec_spark.engine.shelves import for_scores
from trustrec_spark.engine.transport import array_of, places_of, sorted_distinct
from trustrec_spark.kernels.catalogue import Catalogue, catalogue_of
from trustrec_spark.kernels.reasons import Reasons, Strongest
from trustrec_spark.kernels.sparse import Rows, empty_rows, from_entries, from_matrix, starts_of
from trustrec_spark.kernels.topn import Lists, top_n

_MOST_REASONS = 3
_TYPICAL_USERS = 1000
_ENTRIES_AT_ONCE = 2_000_000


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
    asked = None if queries is None else AtHand.if_few(queries, only_theirs=not request.everyone)
    return data.blocks.map(
        _block_lists,
        request,
        schema,
        asked,
        shelves=request.ranker.uses_trust,
        whole=bool(request.reasons),  # reasons count every trusted user who likes an item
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
    likes = block.shelves
    if request.reasons:
        block = for_scores(block)
    dismissed = dismissed_pairs(block, asked, request.item_ids)
    has_history = block.history.lengths > 0
    served = has_history | (request.ranker.uses_trust & (block.trust.lengths > 0))
    for scorer, members in ((request.ranker, served), (request.fallback, ~served)):
        if not members.any():
            continue
        size = max(1, min(scorer.strip, _ENTRIES_AT_ONCE // request.n))
        users = np.flatnonzero(members)
        typical = scorer.queries(
            block.take(users[:: len(users) // _TYPICAL_USERS + 1][: scorer.strip])
        )
        catalogue = catalogue_of(
            scorer.item_vectors(), typical.vectors, *request.rules[:3], scorer.ceilings()
        )
        for start in range(0, len(users), size):
            strip = users[start : start + size]
            sources = np.where(has_history[strip], 0, np.where(members is served, 1, 2))
            yield _strip_lists(
                block.take(strip), dismissed.take(strip), likes, scorer, catalogue, sources, request
            )


def dismissed_pairs(block: Block, tables: list[pa.Table], item_ids: pa.Array) -> Rows:
    if not any(table["item"].null_count < len(table) for table in tables):
        return empty_rows(len(block))
    pairs = pa.concat_tables(tables)
    users, items = places_of(pairs["user"], block.user_ids), places_of(pairs["item"], item_ids)
    known = (users >= 0) & (items >= 0)
    shape = (len(block), len(item_ids))
    return from_entries(users[known], items[known], np.ones(known.sum()), shape)


def excluded_pairs(block: Block, dismissed: Rows, items: int, keep_seen: bool) -> Rows:
    if keep_seen or not len(dismissed.columns):
        return dismissed if keep_seen else block.history
    seen = block.history._replace(values=np.ones_like(block.history.values))
    return from_matrix(seen.matrix(items) + dismissed.matrix(items))


def _strip_lists(
    block: Block,
    dismissed: Rows,
    likes: Rows | None,
    scorer: Scorer,
    catalogue: Catalogue,
    sources: np.ndarray,
    request: Request,
) -> pa.RecordBatch:
    vectors, bonus = scorer.queries(block)
    excluded = excluded_pairs(block, dismissed, len(request.item_ids), request.rules.keep_seen)
    lists = top_n(vectors, catalogue, request.n, excluded, bonus)
    filled = lists.items >= 0
    items = lists.items[filled]
    fields = {"item": request.item_ids.take(items), "score": pa.array(lists.scores[filled])}
    if request.predictor:
        predicted = request.predictor.predict(block, np.nonzero(filled)[0], items)
        fields["predicted_rating"] = pa.array(np.clip(predicted.astype(float), *request.bounds))
    if request.reasons:
        found = scorer.reasons(replace(block, shelves=likes), lists.items, _MOST_REASONS)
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
