"""The items that trusted users like, on their way to the blocks of their followers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.block import Block
from trustrec_spark.distributed.transport import TRUSTEE_ITEMS, Record
from trustrec_spark.numerics.csr import CSR, starts_of
from trustrec_spark.numerics.ids import hashes_of, places_of
from trustrec_spark.numerics.sampling import thinned

# A trusted user adds about this many items at most to the scores, so that one with a huge history
# and many followers cannot multiply the work.
MOST_TRUSTEE_ITEMS = 400


class Delivery(Enum):
    """Which of its trustees' items a block gets."""

    NONE, SAMPLE, ALL = range(3)


class TrusteeItems(NamedTuple):
    owners: pa.Array
    lengths: np.ndarray
    items: np.ndarray


def items_for_followers(block: Block, delivery: Delivery) -> TrusteeItems:
    """Of all the block's users who have followers."""
    return _of_users(block, _liked(block, delivery), np.flatnonzero(block.followers.lengths))


def trustee_item_records(block: Block, delivery: Delivery) -> Iterator[Record]:
    """One record for each block that holds followers, with only the users whom they follow."""
    liked, owners = _liked(block, delivery), block.followers.row_of_entry
    for receiver in np.unique(block.followers.columns):
        users = owners[block.followers.columns == receiver]
        yield Record(int(receiver), TRUSTEE_ITEMS, _of_users(block, liked, users))


def with_trustee_items(block: Block, parts: Sequence[TrusteeItems], delivery: Delivery) -> Block:
    if not parts:
        return block
    owners = pa.concat_arrays([part.owners for part in parts])
    items = np.concatenate([part.items for part in parts])
    starts = starts_of(np.concatenate([part.lengths for part in parts]))
    arrived = CSR(starts, items, np.ones(len(items), np.float32))
    likes = arrived.take(places_of(block.trustee_ids, owners))
    # The same sample that the owners would have sent, so that reasons change no score.
    sample = _sample(likes, hashes_of(block.trustee_ids)) if delivery is Delivery.ALL else likes
    return replace(block, trustee_items=sample, trustee_likes=likes)


def _liked(block: Block, delivery: Delivery) -> CSR:
    liked = block.history.liked()
    return liked if delivery is Delivery.ALL else _sample(liked, block.keys)


def _sample(liked: CSR, keys: np.ndarray) -> CSR:
    return thinned(liked, ~keys, 1 - MOST_TRUSTEE_ITEMS / np.maximum(liked.lengths, 1), False)


def _of_users(block: Block, liked: CSR, users: np.ndarray) -> TrusteeItems:
    theirs = liked.take(users)
    return TrusteeItems(block.user_ids.take(users), theirs.lengths, theirs.columns)
