"""A few users, with the items that their lists should find."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.csr import CSR, stacked
from trustrec_spark.numerics.ids import hashes_of


class Targets(NamedTuple):
    user_ids: pa.Array
    hashes: np.ndarray  # samples take the lowest, so that they do not depend on the blocks
    items: CSR

    @classmethod
    def joined(cls, parts: Sequence["Targets"]) -> "Targets":
        ids, hashes, items = zip(*parts, strict=True)
        return cls(pa.concat_arrays(ids), np.concatenate(hashes), stacked(items))

    def take(self, users: np.ndarray) -> "Targets":
        return Targets(self.user_ids.take(users), self.hashes[users], self.items.take(users))

    def first(self, count: int) -> "Targets":
        return self.take(np.argsort(self.hashes)[:count])

    def within(self, block: Block, blocks: int) -> tuple[Block, "Targets"]:
        """The users who belong in this one of so many blocks, known or not, and their targets."""
        homes = hashes_of(self.user_ids) % np.uint64(blocks)
        theirs = self.take(np.flatnonzero(np.isin(homes, block.keys[:1] % np.uint64(blocks))))
        return block.select(theirs.user_ids), theirs


def discounts(length: int) -> np.ndarray:
    """NDCG's, for each rank."""
    return 1 / np.log2(np.arange(length) + 2)


def ideal_gains(targets: np.ndarray, length: int) -> np.ndarray:
    """The DCG of a perfect list, for users with so many targets."""
    return np.cumsum(discounts(length))[np.minimum(targets, length) - 1]
