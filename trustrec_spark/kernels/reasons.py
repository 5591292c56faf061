"""A score, split into what each of the user's items and trusted users gave.

Where p is at its optimum, its gradient is zero, and so, column by column,

    z = (penalty·m + Σ_rows residual·row) / (floor + penalty)

over the user's rows of q and w. That is linear in the rows, and m is a sum over them too.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels.jit import inner, kernel
from trustrec_spark.kernels.lanes import LANES, dot, load, splat, store
from trustrec_spark.kernels.scores import Bonus
from trustrec_spark.kernels.sparse import Rows, position_in
from trustrec_spark.kernels.users import (
    FREE,
    OFFSET,
    OWN,
    PENALTY,
    SPREAD,
    VECTOR,
    Terms,
    Users,
    Workspace,
    solve,
    workspace,
)

_ON_ROWS, _ON_SHARED, _ON_W = range(3)


class Lens(NamedTuple):
    """A score is items[i] · (z_weights[user]∘z + w_weights[user]·w term) + bonus + a constant."""

    items: np.ndarray
    z_weights: np.ndarray
    w_weights: np.ndarray
    bonus: Bonus  # one link for each of the user's edges
    edges: np.ndarray  # for each entry of Users.trust, its position among the links
    likes: Rows  # by the column of a link, all items that this trusted user likes


class Strongest(NamedTuple):
    """For each list entry, the largest parts of the sources that may be named."""

    sources: np.ndarray  # an item, or the column of a link; -1 pads
    parts: np.ndarray
    sums: np.ndarray  # of all parts, also of sources that may not be named
    counts: np.ndarray  # of the sources that may be named


class Reasons(NamedTuple):
    items: Strongest  # names those that raised the score
    trusted: Strongest  # names those who like the item, whatever they gave
    offsets: np.ndarray  # the part of items[i] · z that no row gave


def no_reasons(entries: int, most: int) -> Reasons:
    def strongest() -> Strongest:
        sources, parts = (
            np.full((entries, most), -1, np.int32),
            np.zeros((entries, most), np.float32),
        )
        return Strongest(sources, parts, np.zeros(entries, np.float32), np.zeros(entries, np.int32))

    return Reasons(strongest(), strongest(), np.zeros(entries, np.float32))


def reasons_for(users: Users, terms: Terms, lens: Lens, listed: np.ndarray, most: int) -> Reasons:
    reasons = no_reasons(listed.size, most)
    _split(users, terms, workspace(users, terms.q.shape[1]), lens, listed, reasons)
    return reasons


@inner
def _note(strongest: Strongest, entry: int, source: int, part: float, named: bool) -> None:
    strongest.sums[entry] += part
    if not named:
        return
    at = min(strongest.counts[entry], strongest.parts.shape[1] - 1)
    strongest.counts[entry] += 1
    if strongest.sources[entry, at] < 0 or part > strongest.parts[entry, at]:
        while at and part > strongest.parts[entry, at - 1]:
            strongest.parts[entry, at] = strongest.parts[entry, at - 1]
            strongest.sources[entry, at] = strongest.sources[entry, at - 1]
            at -= 1
        strongest.parts[entry, at], strongest.sources[entry, at] = part, source


@kernel
def _split(
    users: Users, terms: Terms, work: Workspace, lens: Lens, listed: np.ndarray, reasons: Reasons
) -> None:
    history, trust, links, v = users.history, users.trust, lens.bonus.links, work.vectors
    probe = np.zeros((3, v.shape[1]), np.float32)
    by_link = np.zeros(len(links.columns), np.float32)
    for user in range(len(listed)):
        size = solve(users, user, terms, work, 1e-7)
        first, count = history.starts[user], history.starts[user + 1] - history.starts[user]
        for n in range(size):  # the pulls become residuals
            work.pulls[n] -= work.weights[n] * dot(work.rows, n, v, VECTOR if n < count else OWN)
        for place in range(listed.shape[1]):
            item, entry = listed[user, place], user * listed.shape[1] + place
            if item < 0:
                break
            for f in range(0, v.shape[1], LANES):
                row = load(lens.items, item, f)
                on_z = row * load(lens.z_weights, user, f)
                on_rows = (
                    on_z * load(terms.columns, FREE, f) / (load(v, SPREAD, f) + load(v, PENALTY, f))
                )
                on_shared = on_z - on_rows * load(v, SPREAD, f)
                store(probe, _ON_ROWS, f, on_rows)
                store(probe, _ON_SHARED, f, on_shared)
                store(probe, _ON_W, f, on_shared + row * splat(lens.w_weights[user]))
            reasons.offsets[entry] = dot(terms.columns, OFFSET, probe, _ON_SHARED)
            for n in range(count):
                source = history.columns[first + n]
                part = work.pulls[n] * dot(work.rows, n, probe, _ON_ROWS)
                if len(terms.y):
                    part += dot(terms.y, source, probe, _ON_SHARED) / np.sqrt(count)
                _note(reasons.items, entry, source, part, part > 0)
            for link in range(links.starts[user], links.starts[user + 1]):
                at = position_in(lens.bonus.shelves, links.columns[link], item)
                by_link[link] = links.values[link] * lens.bonus.shelves.values[at] if at >= 0 else 0
            for n in range(trust.starts[user + 1] - trust.starts[user]):
                at = trust.starts[user] + n
                part = users.links[at] * dot(terms.w, trust.columns[at], probe, _ON_W)
                if count + n < size:
                    part += work.pulls[count + n] * dot(work.rows, count + n, probe, _ON_ROWS)
                by_link[lens.edges[at]] += part
            for link in range(links.starts[user], links.starts[user + 1]):
                likes = position_in(lens.likes, links.columns[link], item) >= 0
                _note(reasons.trusted, entry, links.columns[link], by_link[link], likes)
