"""The items that trusted users like, on their way to the blocks of their followers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trustrec_spark.engine.block import Block, Shelves
from trustrec_spark.engine.transport import SHELVES, Letter, hashes_of
from trustrec_spark.kernels.scale import Scale
from trustrec_spark.kernels.sparse import Rows, thinned

# A trusted user adds about this many items at most to the scores, so that one with a huge history
# and many followers cannot multiply the work.
LONGEST_SHELF = 400


def shelves_of(block: Block, scale: Scale, whole: bool) -> Shelves:
    """The liked items of the block's users who have followers: all, or those that scores use."""
    return _shelves(block, _liked(block, scale, whole), np.flatnonzero(block.followers.lengths))


def shelf_letters(block: Block, scale: Scale, whole: bool) -> Iterator[Letter]:
    """Send each trusted user's liked items to the blocks that hold followers."""
    liked, owners = _liked(block, scale, whole), block.followers.row_of_entry
    for asker in np.unique(block.followers.columns):
        users = owners[block.followers.columns == asker]
        yield Letter(int(asker), SHELVES, _shelves(block, liked, users))


def _liked(block: Block, scale: Scale, whole: bool) -> Rows:
    liked = block.history.where(scale.liking(block.history.values) > 0.5)
    return liked if whole else _sample(liked, block.keys)


def for_scores(block: Block) -> Block:
    """A block that got whole shelves, with the sample that their owners would have sent."""
    if block.shelves is None or block.shelves.lengths.max(initial=0) <= LONGEST_SHELF:
        return block
    return replace(block, shelves=_sample(block.shelves, hashes_of(block.trustee_ids)))


def _sample(liked: Rows, keys: np.ndarray) -> Rows:
    return thinned(liked, ~keys, 1 - LONGEST_SHELF / np.maximum(liked.lengths, 1), False)


def _shelves(block: Block, liked: Rows, users: np.ndarray) -> Shelves:
    theirs = liked.take(users)
    return Shelves(block.user_ids.take(users), theirs.lengths, theirs.columns)
