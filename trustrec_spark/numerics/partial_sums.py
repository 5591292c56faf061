"""Sums over some rows of a table, and adding them up."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.numerics.jit import kernel


class Part(NamedTuple):
    """Some rows of a table that has `height` rows in all."""

    height: int
    rows: np.ndarray  # ascending
    values: np.ndarray


def whole(values: np.ndarray) -> Part:
    table = np.atleast_2d(values)
    return Part(len(table), np.arange(len(table)), table)


@kernel
def _add_rows(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(rows)):
        target, source = table[rows[at]], values[at]
        for f in range(len(source)):
            target[f] += source[f]


def added(table: np.ndarray | None, part: Part) -> np.ndarray:
    """The whole table with the part added, in place. Without a table, the part's may be reused."""
    height, rows, values = part
    if table is None:
        if len(rows) == height:
            return values
        table = np.zeros((height, values.shape[1]), values.dtype)
    _add_rows(table, rows, values)
    return table


def merged(first: Part, second: Part) -> Part:
    """The sum, still with only the touched rows. The first part's array may be reused for it."""
    rows, values = np.union1d(first.rows, second.rows), first.values
    if len(rows) > len(first.rows):
        values = np.zeros((len(rows), values.shape[1]), values.dtype)
        values[np.searchsorted(rows, first.rows)] = first.values
    _add_rows(values, np.searchsorted(rows, second.rows), second.values)
    return Part(first.height, rows, values)
