"""The catalogue's tags, categories and the words of its names, as TF-IDF vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix, hstack

from trustrec_spark.numerics.csr import CSR, empty_csr, from_scipy
from trustrec_spark.numerics.ids import places_of, sorted_distinct

_MOST_PER_ITEM = 40  # from each column
_MOST_TAGS = 100_000  # the most frequent are kept


def tag_vectors(features: pa.Table) -> CSR:
    """Items × tags, with rows of length 1. A tag that only one item has is left out."""
    columns = {name.lower(): features[name].combine_chunks() for name in features.column_names}
    parts = [_marked(_tags_in(name, columns[name])) for name in _SOURCES if name in columns]
    if not parts:
        return empty_csr(len(features))
    matrix = hstack(parts, format="csr")
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    described = np.count_nonzero(np.diff(matrix.indptr))
    kept = np.flatnonzero((counts > 1) & (counts < len(features)))
    kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:_MOST_TAGS]])
    tags = from_scipy(matrix[:, kept])
    rarity = np.log((described + 1) / counts[kept]).astype(np.float32)
    return tags._replace(values=rarity[tags.columns]).normalised()


_SOURCES = ("tags", "category", "name")


def _tags_in(name: str, column: pa.Array) -> pa.Array:
    """A list of texts for each item."""
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return column.cast(pa.list_(pa.string()))
    text = column.cast(pa.string())
    if name == "name":
        return pc.split_pattern_regex(text, r"[^\pL\pN\pM]+")
    return pa.ListArray.from_arrays(np.arange(len(text) + 1, dtype=np.int32), text)


def _marked(lists: pa.Array) -> csr_matrix:
    lists = pc.list_slice(lists, 0, _MOST_PER_ITEM)
    tags = pc.utf8_lower(pc.utf8_trim_whitespace(pc.list_flatten(lists)))
    is_tag = pc.fill_null(pc.not_equal(tags, ""), False)
    items, tags = pc.list_parent_indices(lists).filter(is_tag), tags.filter(is_tag)
    names = sorted_distinct(tags)
    entries = np.ones(len(tags), np.float32), (np.asarray(items), places_of(tags, names))
    return csr_matrix(entries, (len(lists), len(names)))
