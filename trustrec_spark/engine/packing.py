"""From plain rows to blocks. These functions run in the tasks, or on the driver for one block."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from trustrec_spark.engine.block import Block
from trustrec_spark.engine.transport import (
    EDGES,
    RATINGS,
    REQUESTS,
    Letter,
    addressed,
    hashes_of,
    places_of,
    sorted_distinct,
)
from trustrec_spark.kernels.inference import Histogram
from trustrec_spark.kernels.sparse import empty_rows, from_entries, from_matrix

_ID_COLUMNS = ("user", "item", "truster", "trustee")


class Layout(NamedTuple):
    """What every block must agree on."""

    blocks: int
    item_ids: pa.Array
    no_users: pa.Array  # empty, of the users' type


def rating_letters(ratings: pa.Table, blocks: int) -> Iterator[Letter]:
    return map(_encoded, addressed(ratings, "user", blocks, RATINGS))


def trust_letters(edges: pa.Table, blocks: int) -> Iterator[Letter]:
    """Edges go to the truster's block, and a request for the trustee's items to the trustee's.

    Requests are counted up here, so a million followers make one row for each of their blocks.
    """
    for letter in addressed(edges, "truster", blocks, EDGES):
        yield _encoded(letter)
        counted = letter.content["trustee"].combine_chunks().value_counts()
        asker = np.full(len(counted), letter.block, np.int32)
        requests = pa.table({"user": counted.field(0), "count": counted.field(1), "asker": asker})
        yield from map(_encoded, addressed(requests, "user", blocks, REQUESTS))


def _encoded(letter: Letter) -> Letter:
    """Each id once, and four bytes for each use of it."""
    table = letter.content.combine_chunks()
    columns = {
        name: table[name].dictionary_encode() if name in _ID_COLUMNS else table[name]
        for name in table.column_names
    }
    return letter._replace(content=pa.table(columns))


class _Ids:
    """One id column of many letters."""

    def __init__(self, tables: list[pa.Table], name: str, none: pa.Array) -> None:
        self._chunks = [chunk for table in tables for chunk in table[name].chunks]
        self.named = pa.concat_arrays([none, *(chunk.dictionary for chunk in self._chunks)])

    def places(self, among: pa.Array) -> np.ndarray:
        ends = np.cumsum([len(chunk.dictionary) for chunk in self._chunks])
        lookups = np.split(places_of(self.named, among), ends[:-1])
        return np.concatenate(
            [
                lookup[chunk.indices.to_numpy()]
                for lookup, chunk in zip(lookups, self._chunks, strict=True)
            ]
        )


def build_block(mail: Iterable[Letter], layout: Layout) -> Block:
    tables = defaultdict(list)
    for letter in mail:
        tables[letter.kind].append(letter.content)

    def values(kind: int, name: str) -> np.ndarray:
        return np.concatenate([np.asarray(table[name]) for table in tables[kind]])

    raters, trusters, trustees, asked = (
        _Ids(tables[kind], name, layout.no_users)
        for kind, name in (
            (RATINGS, "user"),
            (EDGES, "truster"),
            (EDGES, "trustee"),
            (REQUESTS, "user"),
        )
    )
    user_ids = sorted_distinct(raters.named, trusters.named, asked.named)
    trustee_ids = sorted_distinct(trustees.named)
    history = trust = followers = empty_rows(len(user_ids))
    repeats, histogram = 0, Histogram.of(history.values)
    if tables[RATINGS]:
        items = _Ids(tables[RATINGS], "item", layout.item_ids[:0]).places(layout.item_ids)
        known = slice(None) if items.min() >= 0 else items >= 0  # the input changed under us
        entries = raters.places(user_ids)[known], items[known], values(RATINGS, "rating")[known]
        history = from_entries(*entries, (len(user_ids), len(layout.item_ids)))
        repeats, histogram = len(items) - len(history.columns), Histogram.of(entries[2])
    if tables[EDGES]:
        entries = trusters.places(user_ids), trustees.places(trustee_ids), values(EDGES, "weight")
        trust = from_entries(*entries, (len(user_ids), len(trustee_ids)))
    if tables[REQUESTS]:
        counts = values(REQUESTS, "count"), (asked.places(user_ids), values(REQUESTS, "asker"))
        followers = from_matrix(csr_matrix(counts, (len(user_ids), layout.blocks)))
    return Block(
        user_ids, hashes_of(user_ids), history, trust, trustee_ids, followers, repeats, histogram
    )


def ratings_of(block: Block, item_ids: pa.Array) -> pa.RecordBatch:
    users, items = (
        block.user_ids.take(block.history.row_of_entry),
        item_ids.take(block.history.columns),
    )
    return pa.RecordBatch.from_arrays(
        [users, items, pa.array(block.history.values)], ["user", "item", "rating"]
    )


def edges_of(block: Block) -> pa.RecordBatch:
    trusters, trustees = (
        block.user_ids.take(block.trust.row_of_entry),
        block.trustee_ids.take(block.trust.columns),
    )
    return pa.RecordBatch.from_arrays(
        [trusters, trustees, pa.array(block.trust.values)], ["truster", "trustee", "weight"]
    )
