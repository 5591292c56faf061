"""A block: some users, with everything that they rated and everyone whom they trust.

Say that ann and cy hash to this block, and bo to another. The catalogue is mail, maps, news:

             mail  maps  news   trusts
    ann        2     5     .    bo, cy
    cy         .     .     4    bo

    user_ids      [ann, cy]
    history       starts [0, 2, 3]   columns [0, 1, 2]   values [2, 5, 4]
    trustee_ids   [bo, cy]
    trust         starts [0, 2, 3]   columns [0, 1, 0]   values [1, 1, 1]

The columns of `history` are positions in the catalogue, which all blocks share. Those of `trust`
are positions in this block's own `trustee_ids`. For lists, `trustee_items` gets a row for bo and
one for cy, with the items that each likes. Bo's block sends it, since its `followers` name ours.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from trustrec_spark.data.inference import Histogram
from trustrec_spark.data.interactions import Interactions
from trustrec_spark.numerics.csr import CSR, empty_csr
from trustrec_spark.numerics.ids import places_of


@dataclass(frozen=True)
class Block:
    user_ids: pa.Array  # ascending, so that nothing depends on the order of the input
    keys: np.ndarray  # a hash of each id
    history: Interactions
    trust: CSR  # the edges' weights
    trustee_ids: pa.Array
    followers: CSR  # users × blocks: how many of the user's followers each block holds
    repeats: int  # rows that were merged into another row of the same pair
    histogram: Histogram  # of the values before that merging
    trustee_items: CSR  # trustees × items: a sample of what each likes, for scores
    trustee_likes: CSR  # the same, but whole where it was asked for, for reasons

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, users: np.ndarray, ids: pa.Array | None = None) -> "Block":
        """Those users, in that order. With `ids`, -1 stands for one of whom nothing is known."""
        return replace(
            self,
            user_ids=self.user_ids.take(users) if ids is None else ids,
            keys=np.append(self.keys, np.uint64(0))[users],
            history=self.history.take(users),
            trust=self.trust.take(users),
            followers=empty_csr(len(users)),
        )

    def select(self, ids: pa.Array) -> "Block":
        return self.take(places_of(ids, self.user_ids), ids)

    def without_trust(self) -> "Block":
        """The same users, trusting no one."""
        return replace(
            self,
            trust=empty_csr(len(self)),
            trustee_ids=self.trustee_ids[:0],
            trustee_items=empty_csr(0),
            trustee_likes=empty_csr(0),
        )

    def trust_among(self, trustee_ids: pa.Array) -> tuple[CSR, np.ndarray]:
        """The edges to those trustees, by position among them, and where they stand in `trust`."""
        if not len(self.trust.columns):
            return self.trust, np.zeros(0, np.int64)
        columns = places_of(self.trustee_ids, trustee_ids)[self.trust.columns]
        known = columns >= 0
        return self.trust._replace(columns=columns).where(known), np.flatnonzero(known)
