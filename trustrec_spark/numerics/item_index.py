"""The items that may be listed, arranged so that top-N can stop early."""

from typing import NamedTuple

import numpy as np

_FEWEST_QUERIES = 200  # fewer do not repay a change of basis
_RIDGE = 1e-4


class Rules(NamedTuple):
    """Which items may be listed."""

    allowed: np.ndarray | None = None
    categories: np.ndarray | None = None
    cap: int | None = None  # per category
    keep_seen: bool = False

    def among(self, items: np.ndarray) -> "Rules":
        """For a table that has rows for only those items."""
        allowed, categories = (None if part is None else part[items] for part in self[:2])
        return self._replace(allowed=allowed, categories=categories)


NO_RULES = Rules()


class ItemIndex(NamedTuple):
    """No score exceeds the product of the norms, and items are sorted by falling norm."""

    vectors: np.ndarray  # by item, as given
    transformed: np.ndarray  # by position, in the basis where the norms are taken
    norms: np.ndarray
    query_basis: np.ndarray  # (query @ query_basis) · transformed = query · vector
    longest: float  # of the vectors as given
    items: np.ndarray  # the item at each position
    positions: np.ndarray  # the position of each item, or -1
    categories: np.ndarray  # of each item, or -1
    cap: int  # per category
    room: int  # the length of the longest list that the rules allow


def index_of(
    vectors: np.ndarray,
    typical_queries: np.ndarray,
    rules: Rules = NO_RULES,
    ceilings: np.ndarray | None = None,
) -> ItemIndex:
    """The typical queries only decide how soon top-N stops, never what it finds.

    `ceilings` take the norms' place: the most that each item scores with a query of norm 1.
    """
    basis, (allowed, categories, cap, _) = np.eye(vectors.shape[1]), rules
    if len(typical_queries) >= _FEWEST_QUERIES and ceilings is None:
        basis = _balanced_basis(typical_queries, vectors)
    transformed = vectors @ basis.astype(np.float32)
    norms = norms_of(transformed) if ceilings is None else ceilings.astype(np.float32)
    items = np.arange(len(vectors)) if allowed is None else np.flatnonzero(allowed)
    items = items[np.argsort(-norms[items], kind="stable")].astype(np.int32)
    positions = np.full(len(vectors), -1, np.int32)
    positions[items] = np.arange(len(items))
    groups = (np.full(len(vectors), -1) if categories is None else categories).astype(np.int32)
    query_basis = np.ascontiguousarray(np.linalg.inv(basis).T, np.float32)
    longest = float(norms_of(vectors).max(initial=0))
    sizes = np.bincount(groups[items] + 1, minlength=1)
    return ItemIndex(
        vectors,
        transformed[items],
        norms[items],
        query_basis,
        longest,
        items,
        positions,
        groups,
        cap or 0,
        int(sizes[0] + np.minimum(sizes[1:], cap or len(items)).sum()),
    )


def norms_of(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _balanced_basis(queries: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The basis in which both sides have the same second moments.

    A direction that is long on one side and short on the other adds much to the norms and little
    to the scores. Evening that out typically leaves a tenth as many items to look at.
    """

    def moments(rows: np.ndarray) -> np.ndarray:
        products = (rows.T @ rows).astype(np.float64)
        return products / (np.trace(products) or 1) + _RIDGE / len(products) * np.eye(len(products))

    root = np.linalg.cholesky(moments(queries))
    values, axes = np.linalg.eigh(root.T @ moments(vectors) @ root)
    return root @ axes * values**-0.25
