"""From plain rows to blocks. These functions run in the tasks, or on the driver for one block."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from trustrec_spark.blocks.block import Block
from trustrec_spark.data.inference import Histogram
from trustrec_spark.data.interactions import Interactions
from trustrec_spark.distributed.transport import EDGES, RATINGS, REQUESTS, Record, split_by_block
from trustrec_spark.numerics.csr import empty_csr, from_scipy
from trustrec_spark.numerics.ids import hashes_of, places_of, sorted_distinct

_ID_COLUMNS = ("user", "item", "truster", "trustee")


class BlockSpec(NamedTuple):
    """What every block must agree on."""

    blocks: int
    item_ids: pa.Array
    no_users: pa.Array  # empty, of the users' type


def rating_records(ratings: pa.Table, blocks: int) -> Iterator[Record]:
    return map(_encoded, split_by_block(ratings, "user", blocks, RATINGS))


def trust_records(edges: pa.Table, blocks: int) -> Iterator[Record]:
    """Edges go to the truster's block, and a request for the trustee's items to the trustee's.

    Requests are counted up here, so a million followers make one row for each of their blocks.
    """
    for record in split_by_block(edges, "truster", blocks, EDGES):
        yield _encoded(record)
        counted = record.content["trustee"].combine_chunks().value_counts()
        asker = np.full(len(counted), record.block, np.int32)
        requests = pa.table({"user": counted.field(0), "count": counted.field(1), "asker": asker})
        yield from map(_encoded, split_by_block(requests, "user", blocks, REQUESTS))


def _encoded(record: Record) -> Record:
    """Each id once, and four bytes for each use of it."""
    table = record.content.combine_chunks()
    columns = {
        name: table[name].dictionary_encode() if name in _ID_COLUMNS else table[name]
        for name in table.column_names
    }
    return record._replace(content=pa.table(columns))


class _Ids:
    """One id column of many records."""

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


def build_block(records: Iterable[Record], spec: BlockSpec) -> Block:
    tables = defaultdict(list)
    for record in records:
        tables[record.kind].append(record.content)

    def values(kind: int, name: str) -> np.ndarray:
        return np.concatenate([np.asarray(table[name]) for table in tables[kind]])

    raters, trusters, trustees, asked = (
        _Ids(tables[kind], name, spec.no_users)
        for kind, name in (
            (RATINGS, "user"),
            (EDGES, "truster"),
            (EDGES, "trustee"),
            (REQUESTS, "user"),
        )
    )
    user_ids = sorted_distinct(raters.named, trusters.named, asked.named)
    trustee_ids = sorted_distinct(trustees.named)
    history, histogram, repeats = Interactions(empty_csr(len(user_ids))), None, 0
    trust = followers = history.matrix
    if tables[RATINGS]:
        items = _Ids(tables[RATINGS], "item", spec.item_ids[:0]).places(spec.item_ids)
        known = slice(None) if items.min() >= 0 else items >= 0  # the input may have changed
        ratings, times, counts = (
            values(RATINGS, name)[known] if name in tables[RATINGS][0].column_names else None
            for name in ("rating", "time", "count")
        )
        assert ratings is not None
        shape, users = (len(user_ids), len(spec.item_ids)), raters.places(user_ids)[known]
        history = Interactions.from_rows(users, items[known], ratings, shape, times, counts)
        histogram, repeats = Histogram.of(ratings), len(items) - len(history.items)
    if tables[EDGES]:
        edges = trusters.places(user_ids), trustees.places(trustee_ids), values(EDGES, "weight")
        trust = Interactions.from_rows(*edges, (len(user_ids), len(trustee_ids))).matrix
    if tables[REQUESTS]:
        asks = values(REQUESTS, "count"), (asked.places(user_ids), values(REQUESTS, "asker"))
        followers = from_scipy(csr_matrix(asks, (len(user_ids), spec.blocks)))
    return Block(
        user_ids=user_ids,
        keys=hashes_of(user_ids),
        history=history,
        trust=trust,
        trustee_ids=trustee_ids,
        followers=followers,
        repeats=repeats,
        histogram=histogram or Histogram.of(history.values),
        trustee_items=empty_csr(len(trustee_ids)),
        trustee_likes=empty_csr(len(trustee_ids)),
    )


def ratings_of(block: Block, item_ids: pa.Array) -> pa.RecordBatch:
    """Rows that pack to the same block. Earlier rows have the latest value, and no count."""
    history, size = block.history, len(block.history.items)
    entries, times = np.arange(size), np.full(size, -np.inf)
    counts = np.ones(size, np.int32) if history.counts is None else history.counts
    if history.times is not None:
        times = history.times
    if (earlier := history.earlier) is not None:
        entries, times = np.append(entries, earlier.row_of_entry), np.append(times, earlier.values)
        counts = np.append(counts, np.zeros(len(earlier.values), np.int32))
    return pa.RecordBatch.from_pydict(
        {
            "user": block.user_ids.take(history.matrix.row_of_entry[entries]),
            "item": item_ids.take(history.items[entries]),
            "rating": history.values[entries],
            "time": pa.array(times, mask=times == -np.inf),
            "count": counts,
        }
    )


def edges_of(block: Block) -> pa.RecordBatch:
    trusters, trustees = (
        block.user_ids.take(block.trust.row_of_entry),
        block.trustee_ids.take(block.trust.columns),
    )
    return pa.RecordBatch.from_arrays(
        [trusters, trustees, pa.array(block.trust.values)], ["truster", "trustee", "weight"]
    )
