"""The items that a model knows, whether or not anyone has them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustrec_spark.data.tags import tag_vectors
from trustrec_spark.errors import InputError
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.numerics.ids import array_of, places_of, sorted_distinct


@dataclass(frozen=True)
class Catalog:
    """Everywhere else an item is its position here."""

    ids: pa.Array  # ascending, so that ties between positions are ties between ids
    features: pa.Table  # `item` and the caller's other columns, by position; null where not given

    @classmethod
    def of(cls, rated: pa.Array, listed: pa.Table | None = None) -> "Catalog":
        """The items of the ratings, and those of a table with a column `item`."""
        if listed is None:
            ids = sorted_distinct(rated)
            return cls(ids, pa.table({"item": ids}))
        given = array_of(listed, "item")
        ids = sorted_distinct(rated, given)
        if len(sorted_distinct(given)) < len(given):
            raise InputError("The `items` rows name an item twice. Give each item one row.")
        rows = places_of(ids, given)
        features = listed.take(pa.array(rows, mask=rows < 0))
        return cls(ids, features.set_column(features.column_names.index("item"), "item", ids))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def tags(self) -> CSR:
        """Items × tags, as TF-IDF vectors."""
        return tag_vectors(self.features)

    def places(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Each id's position, or -1."""
        return places_of(ids, self.ids)
