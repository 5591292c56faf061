"""Scores of given pairs."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels.jit import kernel
from trustrec_spark.kernels.lanes import dot
from trustrec_spark.kernels.sparse import Rows


class Bonus(NamedTuple):
    """A sparse score on top of the dot product: links @ shelves. Never negative."""

    links: Rows
    shelves: Rows


@kernel
def _pair_up(
    left: np.ndarray, rows: np.ndarray, right: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    scores = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        scores[at] = dot(left, rows[at], right, columns[at] + len(right) * (columns[at] < 0))
    return scores


def paired_scores(
    queries: np.ndarray, rows: np.ndarray, items: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """queries[row] · items[column] for each pair; column -1 is the last item."""
    return _pair_up(queries, rows.astype(np.int32), items, columns.astype(np.int32))


@kernel
def bonus_at(bonus: Bonus, listed: np.ndarray, items: int) -> np.ndarray:
    """The bonus of each query for the items in its row of `listed`."""
    links, shelves = bonus
    sums = np.zeros((len(listed), listed.shape[1] + 1), np.float32)  # column 0 takes the unlisted
    columns = np.zeros(items + 1, np.int32)
    for query in range(len(listed)):
        for place in range(listed.shape[1]):
            columns[listed[query, place]] = place + 1
        for link in range(links.starts[query], links.starts[query + 1]):
            shelf = links.columns[link]
            for at in range(shelves.starts[shelf], shelves.starts[shelf + 1]):
                sums[query, columns[shelves.columns[at]]] += links.values[link] * shelves.values[at]
        for item in listed[query]:
            columns[item] = 0
    return sums[:, 1:]
