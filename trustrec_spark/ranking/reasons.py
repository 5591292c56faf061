"""The items and trusted users to name as the reasons for each entry of a list."""

from typing import NamedTuple, cast

import numpy as np

from trustrec_spark.blocks.block import Block
from trustrec_spark.numerics.csr import CSR, position_in
from trustrec_spark.numerics.jit import inner, kernel
from trustrec_spark.numerics.top_k import Lists
from trustrec_spark.ranking.causes import Causes, Typical, ranker_causes, scorer_causes
from trustrec_spark.ranking.ranker import Ranker, segment_of
from trustrec_spark.ranking.scorer import Lister, Scorer
from trustrec_spark.trustsvd.attribution import Contributions

MOST_REASONS = 3


class Strongest(NamedTuple):
    """For each list entry, the largest contributions of the sources that may be named."""

    sources: np.ndarray  # an item, or a position in the block's `trustee_ids`; -1 pads
    parts: np.ndarray
    sums: np.ndarray  # of all contributions, also of sources that may not be named
    counts: np.ndarray  # of the sources that may be named


class Reasons(NamedTuple):
    causes: Causes
    items: Strongest  # names others that raised the score, unless popularity decided
    trusted: Strongest  # names those who like the item, whatever they gave


def reasons_for(
    lister: Lister, block: Block, lists: Lists, keep_seen: bool, typical: Typical
) -> Reasons:
    history, trust, listed = block.history.matrix, block.trust, lists.items
    shapes = ((len(sources.columns), listed.shape[1]) for sources in (history, trust))
    found = Contributions(*(np.zeros(shape, np.float32) for shape in shapes))
    if isinstance(lister, Ranker):
        batch = lister.batch(block, segment_of(block, keep_seen))
        causes = ranker_causes(lister, batch, listed, typical, found)
    else:
        causes = scorer_causes(cast(Scorer, lister), block, lists, found)
    reasons = Reasons(causes, _none(listed.size), _none(listed.size))
    _keep_strongest(history, found.items, listed, None, reasons.items)
    _keep_strongest(trust, found.trustees, listed, block.trustee_likes, reasons.trusted)
    reasons.items.sources[~causes.is_personal.ravel()] = -1
    return reasons


def _none(entries: int) -> Strongest:
    return Strongest(
        sources=np.full((entries, MOST_REASONS), -1, np.int32),
        parts=np.zeros((entries, MOST_REASONS), np.float32),
        sums=np.zeros(entries, np.float32),
        counts=np.zeros(entries, np.int32),
    )


@kernel
def _keep_strongest(
    sources: CSR, parts: np.ndarray, listed: np.ndarray, likes: CSR | None, best: Strongest
) -> None:
    """With `likes`, name the trusted users who like the item. Without, name what raised it."""
    for user in range(len(listed)):
        for at in range(sources.starts[user], sources.starts[user + 1]):
            source = sources.columns[at]
            for place in range(listed.shape[1]):
                entry, part = user * listed.shape[1] + place, parts[at, place]
                best.sums[entry] += part
                if (
                    part > 0 and source != listed[user, place]
                    if likes is None
                    else position_in(likes, source, listed[user, place]) >= 0
                ):
                    _insert(best, entry, source, part)


@inner
def _insert(best: Strongest, entry: int, source: int, part: float) -> None:
    at = min(best.counts[entry], MOST_REASONS - 1)
    best.counts[entry] += 1
    if best.sources[entry, at] < 0 or part > best.parts[entry, at]:
        while at and part > best.parts[entry, at - 1]:
            best.parts[entry, at] = best.parts[entry, at - 1]
            best.sources[entry, at] = best.sources[entry, at - 1]
            at -= 1
        best.parts[entry, at], best.sources[entry, at] = part, source
