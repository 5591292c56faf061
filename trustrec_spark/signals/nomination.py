"""What signals need in order to nominate only items that may be listed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from trustrec_spark.numerics.item_index import ItemIndex, Rules, index_of
from trustrec_spark.numerics.simd import pad_columns

T = TypeVar("T")


@dataclass(frozen=True)
class Nomination:
    """It lasts for all batches of one task."""

    rules: Rules
    boost: np.ndarray  # multiplies every signal's scores: high for trending items, 0 for disliked
    _prepared: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def index(self) -> ItemIndex:
        """The items that may be listed, by falling boost."""
        vectors = pad_columns(self.boost[:, None])
        return index_of(vectors, vectors[:0], self.rules, self.boost)

    def prepared(self, term: str, prepare: Callable[[], T]) -> T:
        """An index of the term's own, made for the first batch."""
        if term not in self._prepared:
            self._prepared[term] = prepare()
        return self._prepared[term]
