"""A block: some users, with everything that they rated and everyone whom they trust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.engine.transport import places_of
from trustrec_spark.kernels.inference import Histogram
from trustrec_spark.kernels.sparse import Rows, empty_rows, starts_of


class Shelves(NamedTuple):
    """The items that some trusted users like."""

    owners: pa.Array
    lengths: np.ndarray
    items: np.ndarray


@dataclass(frozen=True)
class Block:
    user_ids: pa.Array  # ascending, so that nothing depends on the order of the input
    keys: np.ndarray  # a hash of each id
    history: Rows  # columns are positions in the sorted item ids
    trust: Rows  # columns are positions in `trustee_ids`
    trustee_ids: pa.Array
    followers: Rows  # per user, the blocks that hold followers, and how many each holds
    repeats: int
    histogram: Histogram  # of the values as given, before repeated pairs were merged
    shelves: Rows | None = None  # by trustee; delivered only for lists

    def __len__(self) -> int:
        return len(self.keys)

    def __getstate__(self) -> dict[str, Any]:
        """A block crosses to Python every round, and half the bytes usually hold it exactly."""
        starts, items, ratings = self.history
        with np.errstate(over="ignore"):
            halved = ratings.astype(np.float16)
        items = items.astype(np.min_scalar_type(items.max(initial=0)))
        return vars(self) | {
            "history": (starts, items, halved if (halved == ratings).all() else ratings)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        starts, items, ratings = state["history"]
        vars(self).update(
            state, history=Rows(starts, items.astype(np.int32), ratings.astype(np.float32))
        )

    def take(self, users: np.ndarray, ids: pa.Array | None = None) -> "Block":
        """Those users, in that order. With `ids`, -1 stands for one of whom nothing is known."""
        return replace(
            self,
            user_ids=self.user_ids.take(users) if ids is None else ids,
            keys=np.append(self.keys, np.uint64(0))[users],
            history=self.history.take(users),
            trust=self.trust.take(users),
            followers=empty_rows(len(users)),
        )

    def select(self, ids: pa.Array) -> "Block":
        return self.take(places_of(ids, self.user_ids), ids)

    def without_trust(self) -> "Block":
        """The same users, trusting no one."""
        return replace(
            self,
            trust=empty_rows(len(self)),
            trustee_ids=self.trustee_ids[:0],
            shelves=empty_rows(0),
        )

    def trust_among(self, trustee_ids: pa.Array) -> tuple[Rows, np.ndarray]:
        """The edges to those trustees, by position among them, and where they stand in `trust`."""
        if not len(self.trust.columns):
            return self.trust, np.zeros(0, np.int64)
        columns = places_of(self.trustee_ids, trustee_ids)[self.trust.columns]
        return self.trust._replace(columns=columns).where(columns >= 0), np.flatnonzero(
            columns >= 0
        )

    def with_shelves(self, parts: Sequence[Shelves]) -> "Block":
        if not parts:
            return replace(self, shelves=empty_rows(len(self.trustee_ids)))
        owners = pa.concat_arrays([part.owners for part in parts])
        items = np.concatenate([part.items for part in parts])
        starts = starts_of(np.concatenate([part.lengths for part in parts]))
        arrived = Rows(starts, items, np.ones(len(items), np.float32))
        return replace(self, shelves=arrived.take(places_of(self.trustee_ids, owners)))
