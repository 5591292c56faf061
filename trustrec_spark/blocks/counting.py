"""The first pass over the blocks: the statistics that training adapts to."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.collection import Blocks, checksum_of
from trustrec_spark.data.clock import Clock
from trustrec_spark.data.inference import Histogram, ValueRule
from trustrec_spark.data.scale import Scale
from trustrec_spark.data.statistics import Statistics
from trustrec_spark.errors import InputError
from trustrec_spark.numerics.ids import array_of, sorted_distinct
from trustrec_spark.numerics.partial_sums import Part
from trustrec_spark.numerics.sampling import thinned

# Only the most followed get a row of w, so that what is broadcast does not grow with the users.
# The items of all trusted users still reach their followers' lists.
MOST_TRUSTEES = 50_000
_TIMES_SAMPLED = 200_000
_BY_FOLLOWERS = [("followers", "descending"), ("user", "ascending")]


class Counted(NamedTuple):
    statistics: Statistics
    trustee_ids: pa.Array
    checksums: tuple[int, ...]
    rule: ValueRule  # with the kind and the range of real values inferred


class _Count(NamedTuple):
    sums: dict[str, float]
    most_followed: pa.Table
    samples: tuple[list[object], list[object]]  # ids with ratings, and ids in the graph
    checksum: int
    histogram: Histogram
    times: np.ndarray  # of a sample of the entries


def counted(
    blocks: Blocks, rows: int, rated: np.ndarray, bounds: tuple[float, float], rule: ValueRule
) -> Counted:
    """`rated` marks the items of the catalogue that had ratings when they were first counted."""
    items = len(rated)
    centre = float(np.float32(sum(bounds) / 2))
    quota = 2 * MOST_TRUSTEES // blocks.count + 1000  # users are spread evenly, by hash
    tables, counts = blocks.sum(_count, (items, centre, quota, _TIMES_SAMPLED / rows), 32 * items)
    votes, sums, squares, above_zero = tables["items"].T
    total = {name: sum(count.sums[name] for count in counts) for name in counts[0].sums}
    if not votes[rated].all():
        raise InputError(_UNSTABLE)
    if total["edges"] and not total["overlap"]:
        raise InputError(_mismatch(counts))
    offset = sums.sum() / votes.sum()
    variance = max(squares.sum() / votes.sum() - offset**2, 0) if bounds[0] < bounds[1] else 0
    histogram = Histogram.merged(count.histogram for count in counts)
    rule, mean = rule.completed(histogram), float(np.clip(centre + offset, *bounds))
    low, high = rule.scale or bounds
    floor, cap = rule.usual_range(histogram, low, high)
    if cap < high:
        capped = np.minimum(histogram.values, cap)
        mean = float(np.average(capped, weights=histogram.counts))
        variance = np.average((capped - mean) ** 2, weights=histogram.counts)
    scale = Scale(str(rule.kind), low, high, mean, float(np.sqrt(variance)), floor, cap)
    followed = pa.concat_tables(count.most_followed for count in counts).sort_by(_BY_FOLLOWERS)
    statistics = Statistics(
        scale,
        votes=votes.astype(np.int64),
        positives=(above_zero if scale.threshold == 0 else votes).astype(np.int64),
        item_means=np.where(rated, np.clip(centre + sums / np.maximum(votes, 1), *bounds), mean),
        item_scatter=np.maximum(squares - sums**2 / np.maximum(votes, 1), 0),
        users=int(total["users"]),
        user_degree=total["squared_lengths"] / votes.sum(),
        edges=int(total["edges"]),
        mean_trust=total["trust"] / total["edges"] if total["edges"] else 1.0,
        repeats=int(total["repeats"]),
        clock=Clock.of(np.concatenate([count.times for count in counts])),
    )
    trustees = sorted_distinct(array_of(followed[:MOST_TRUSTEES], "user"))
    return Counted(statistics, trustees, tuple(count.checksum for count in counts), rule)


def _count(block: Block, given: tuple[int, float, int, float]) -> tuple[dict[str, Part], _Count]:
    items, centre, quota, sampled = given
    history, lengths = block.history.matrix, block.history.lengths
    centred = history.values - np.float64(centre)
    sums_of = (None, centred, centred**2)
    per_item = np.stack(
        [np.bincount(history.columns, weights, items) for weights in sums_of],
        axis=1,
    )
    not_above = np.bincount(history.columns[history.values <= 0], minlength=items)
    per_item = np.column_stack([per_item, per_item[:, 0] - not_above])
    rated = np.flatnonzero(per_item[:, 0])
    followers = block.followers.row_sums(block.followers.values)
    in_graph = (followers > 0) | (block.trust.lengths > 0)
    sums = {
        "users": np.count_nonzero(lengths),
        "squared_lengths": lengths @ lengths,
        "edges": len(block.trust.values),
        "trust": block.trust.values.sum(dtype=float),
        "overlap": np.count_nonzero(in_graph & (lengths > 0)),
        "repeats": block.repeats,
    }
    followed = pa.table({"user": block.user_ids, "followers": followers}).filter(
        pa.array(followers > 0)
    )
    most_followed = followed.take(pc.sort_indices(followed, _BY_FOLLOWERS)[:quota])
    raters, members = (
        block.user_ids.filter(pa.array(chosen))[:3].to_pylist()
        for chosen in (lengths > 0, in_graph)
    )
    count = _Count(
        {name: float(value) for name, value in sums.items()},
        most_followed,
        (raters, members),
        checksum_of(block),
        block.histogram,
        _some_times(block, sampled),
    )
    return {"items": Part(items, rated, per_item[rated].astype(float))}, count


def _some_times(block: Block, share: float) -> np.ndarray:
    if block.history.times is None:
        return np.zeros(0)
    times = block.history.matrix._replace(values=block.history.times)
    return thinned(times, block.keys + np.uint64(1 << 40), np.full(len(block), share), True).values


_UNSTABLE = "The ratings differ each time Spark reads them. Write them to a table, and fit on that."


def _mismatch(counts: list[_Count]) -> str:
    raters, members = (
        [id for count in counts for id in count.samples[side]][:3] for side in (0, 1)
    )
    return (
        f"No id in the trust graph matches a user in the ratings. The ratings have users such as "
        f"{raters}, and the graph such as {members}."
    )
