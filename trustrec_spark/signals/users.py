"""A batch of users, with what several signals derive from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.data.clock import Clock
from trustrec_spark.data.recency import Recency, recency_of
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.trustsvd.gradients import user_vectors
from trustrec_spark.trustsvd.ranking import RankingFactors

# An item's weight halves with so many later times (a basket is one), or later items, of its user.
_LATEST_HALF_LIFE, _RECENT_HALF_LIFE = 2, 25
_MOST_LATEST, _MOST_RECENT = 30, 200  # items, so that no user's size sets the cost
_FAINTEST = 0.1  # lower weights are left out


@dataclass(frozen=True)
class Users:
    block: Block
    factors: RankingFactors
    trustee_ids: pa.Array  # of the rows of w
    clock: Clock
    keep_seen: bool = False

    @cached_property
    def z(self) -> np.ndarray:
        rows, _ = self.factors.user_rows(self.block, self.trustee_ids)
        return user_vectors(rows, self.factors.item_side())

    @cached_property
    def m(self) -> np.ndarray:
        """The w term of z."""
        return self.factors.trust_vectors(self.block, self.trustee_ids)

    @cached_property
    def latest(self) -> CSR:
        """The history, with weights that favour the last few items. Dislikes weigh nothing."""
        return self._weighted(self._recency.places / np.float32(_LATEST_HALF_LIFE), _MOST_LATEST)

    @cached_property
    def recent(self) -> CSR:
        """The same, reaching further back."""
        return self._weighted(self._recency.later / np.float32(_RECENT_HALF_LIFE), _MOST_RECENT)

    @cached_property
    def liking(self) -> np.ndarray:
        """Of each entry of the history."""
        history = self.block.history
        assert history.scale
        return history.scale.liking(history.values)

    @cached_property
    def _recency(self) -> Recency:
        return recency_of(self.block.history, self.block.keys, bool(self.clock))

    def _weighted(self, halvings: np.ndarray, most: int) -> CSR:
        history = self.block.history.matrix
        ordered = np.exp2(-halvings.astype(np.float32))
        counted = np.arange(len(ordered)) - np.repeat(history.starts[:-1], history.lengths) < most
        weights = np.empty_like(ordered)
        weights[self._recency.order] = ordered * (counted & (ordered >= _FAINTEST))
        return history._replace(values=weights * self.liking).normalised()
