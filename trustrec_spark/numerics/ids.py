"""Arrays of ids of any type."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def array_of(table: pa.Table, name: str) -> pa.Array:
    return table[name].combine_chunks()


def hashes_of(ids: pa.Array) -> np.ndarray:
    """A uint64 for each id, the same in every process."""
    if pa.types.is_integer(ids.type):
        return pd.util.hash_array(ids.fill_null(0).to_numpy(zero_copy_only=False))
    encoded = (ids if pa.types.is_binary(ids.type) else ids.cast(pa.string())).dictionary_encode(
        null_encoding="encode"
    )
    distinct = encoded.dictionary.fill_null("").to_numpy(zero_copy_only=False)
    return pd.util.hash_array(distinct, categorize=False)[encoded.indices.to_numpy()]


def places_of(ids: pa.Array | pa.ChunkedArray, among: pa.Array) -> np.ndarray:
    """Each id's position, or -1."""
    return np.array(pc.index_in(ids, value_set=among).fill_null(-1), np.int32)


def places_among(positions: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Like `places_of`, for positions in the catalogue. -1 stays -1."""
    places = np.full(max(positions.max(initial=0), among.max(initial=0)) + 2, -1, np.int32)
    places[among] = np.arange(len(among))
    return places[positions]


def sorted_distinct(*arrays: pa.Array) -> pa.Array:
    distinct = pc.unique(pa.chunked_array(arrays))
    return distinct.take(pc.sort_indices(distinct))
