"""From plain rows to blocks. These functions run in the tasks, or on the driver for one block."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from trustrec_spark.engine.block import Block, Shelves
from trustrec_spark.engine.transport import (
    EDGES,
    RATINGS,
    REQUESTS,
    SHELVES,
    Letter,
    addressed,
    hashes_of,
    places_of,
    sorted_distinct,
)
from trustrec_spark.kernels.profile import Scale
from trustrec_spark.kernels.sparse import Rows, empty_rows, from_entries, from_matrix, thinned

# A trusted user passes on about this many items at most, so that one with a huge history and many
# followers cannot multiply the work.
LONGEST_SHELF = 400


class Layout(NamedTuple):
    """What every block must agree on."""

    blocks: int
    item_ids: pa.Array
    no_users: pa.Array  # empty, of the users' type


def rating_letters(ratings: pa.Table, blocks: int) -> Iterator[Letter]:
    return addressed(ratings, "user", blocks, RATINGS)


def trust_letters(edges: pa.Table, blocks: int) -> Iterator[Letter]:
    """Edges go to the truster's block, and a request for the trustee's items to the trustee's.

    Requests are counted up here, so a million followers make one row for each of their blocks.
    """
    for letter in addressed(edges, "truster", blocks, EDGES):
        yield letter
        counted = letter.content["trustee"].combine_chunks().value_counts()
        asker = np.full(len(counted), letter.block, np.int32)
        requests = pa.table({"user": counted.field(0), "count": counted.field(1), "asker": asker})
        yield from addressed(requests, "user", blocks, REQUESTS)


def build_block(mail: Iterable[Letter], layout: Layout) -> Block:
    tables = defaultdict(list)
    for letter in mail:
        tables[letter.kind].append(letter.content)

    def ids(kind: int, name: str) -> pa.DictionaryArray:
        chunks = [chunk for table in tables[kind] for chunk in table[name].chunks]
        return pa.concat_arrays([layout.no_users, *chunks]).dictionary_encode()

    def places(encoded: pa.DictionaryArray, among: pa.Array) -> np.ndarray:
        return places_of(encoded.dictionary, among)[encoded.indices.to_numpy()]

    raters, trusters, asked = ids(RATINGS, "user"), ids(EDGES, "truster"), ids(REQUESTS, "user")
    trustees = ids(EDGES, "trustee")
    user_ids = sorted_distinct(raters.dictionary, trusters.dictionary, asked.dictionary)
    trustee_ids = sorted_distinct(trustees.dictionary)
    history = trust = followers = empty_rows(len(user_ids))
    repeats = 0
    if len(raters):
        ratings = pa.concat_tables(tables[RATINGS])
        items = places_of(ratings["item"], layout.item_ids)
        known = slice(None) if items.min() >= 0 else items >= 0  # the input changed under us
        values = np.asarray(ratings["rating"])[known]
        shape = (len(user_ids), len(layout.item_ids))
        history = from_entries(places(raters, user_ids)[known], items[known], values, shape)
        repeats = len(raters) - len(history.columns)
    if len(trusters):
        weights = np.asarray(pa.concat_tables(tables[EDGES])["weight"])
        shape = (len(user_ids), len(trustee_ids))
        trust = from_entries(
            places(trusters, user_ids), places(trustees, trustee_ids), weights, shape
        )
    if len(asked):
        requests = pa.concat_tables(tables[REQUESTS])
        cells = places(asked, user_ids), np.asarray(requests["asker"])
        followers = from_matrix(
            csr_matrix((np.asarray(requests["count"]), cells), (len(user_ids), layout.blocks))
        )
    return Block(user_ids, hashes_of(user_ids), history, trust, trustee_ids, followers, repeats)


def shelf_letters(block: Block, scale: Scale) -> Iterator[Letter]:
    """Send each trusted user's liked items to the blocks that hold followers."""
    liked: Rows = block.history.where(scale.liking(block.history.values) > 0.5)
    liked = thinned(liked, ~block.keys, 1 - LONGEST_SHELF / np.maximum(liked.lengths, 1), False)
    owners = block.followers.row_of_entry
    for asker in np.unique(block.followers.columns):
        users = owners[block.followers.columns == asker]
        shelves = liked.take(users)
        yield Letter(
            int(asker),
            SHELVES,
            Shelves(block.user_ids.take(users), shelves.lengths, shelves.columns),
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
