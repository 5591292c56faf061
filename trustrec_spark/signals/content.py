"""The catalogue's tags, categories and names.

tags        the cosine between an item's TF-IDF vector and that of the user's recent items
new_items   q·z for items without factors, with the q that their tags predict
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix, identity

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.numerics.candidates import best_sparse, row_products
from trustrec_spark.numerics.csr import CSR, empty_csr, from_scipy, position_in, starts_of
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.scores import SparseScores
from trustrec_spark.signals.nomination import Nomination
from trustrec_spark.signals.scores import Scores, TasteScores
from trustrec_spark.signals.signal import Signal, Term
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.attribution import Contributions
from trustrec_spark.trustsvd.ranking import RankingFactors

_ITEMS_PER_TAG = 30  # that a tag may nominate
_MOST_PREDICTED, _MOST_EXAMPLES = 50_000, 50_000  # items
_RIDGE, _RIDGE_STEPS = 0.5, 20


@dataclass
class Content(Signal):
    tags: CSR  # items × tags
    new_items: np.ndarray
    new_vectors: np.ndarray

    name = "content"
    terms = (
        Term("tags", (0.7, 0.0), "content", nominees=40, gain=3, optional=True),
        # Too few such items are among the hidden rows to learn from.
        Term("new_items", (2.0, 0.0), "content", nominees=15, gain=15, learned=False),
    )

    @classmethod
    def fit(cls, data: PackedRatings, factors: RankingFactors) -> Self | None:
        tags, activity = data.catalog.tags, data.activity
        if not len(tags.columns):
            return None
        matrix = tags.to_scipy(tags.columns.max() + 1)
        lacking = np.setdiff1d(np.flatnonzero(tags.lengths), factors.items)
        new = np.sort(lacking[np.argsort(activity.ages[lacking], kind="stable")[:_MOST_PREDICTED]])
        vectors = np.zeros((0, factors.width), np.float32)
        if len(new):
            examples = slice(None, None, len(factors.items) // _MOST_EXAMPLES + 1)
            vectors = matrix[new] @ _ridge(matrix[factors.items[examples]], factors.q[examples])
        return cls(tags, new.astype(np.int32), vectors)

    def scores(self, term: str, users: Users) -> Scores | None:
        if term == "new_items":
            return (
                TasteScores(users, self.new_items, self.new_vectors)
                if len(self.new_items)
                else None
            )
        links = users.recent._replace(values=users.recent.values + users.latest.values)
        return _TagScores(links, self.tags)


@dataclass
class _TagScores(Scores):
    links: CSR  # the history, with weights
    tags: CSR

    def __post_init__(self) -> None:
        self._matrix = self.tags.to_scipy(self.tags.columns.max() + 1)

    @cached_property
    def _sums(self) -> CSR:
        links = self.links.where(self.links.values > 0).to_scipy(len(self.tags.lengths))
        sums = links @ self._matrix
        return CSR(sums.indptr.astype(np.int64), sums.indices, sums.data)  # no need to sort it

    @cached_property
    def _profiles(self) -> CSR:
        return self._sums.normalised()

    def at(self, candidates: CSR) -> np.ndarray:
        return row_products(self._profiles, self.tags, candidates, self._matrix.shape[1])

    def best(self, term: str, nomination: Nomination, n: int, excluded: CSR) -> np.ndarray:
        postings = nomination.prepared(term, lambda: self._postings(nomination))
        sparse = SparseScores(self._profiles, postings)
        return best_sparse(sparse, nomination.boost, nomination.index, n, excluded).items

    def summed(self, items: int) -> np.ndarray:
        profile = np.bincount(self._profiles.columns, self._profiles.values, self._matrix.shape[1])
        return (self._matrix @ profile).astype(np.float32)

    def explain(self, listed: np.ndarray, slopes: np.ndarray, into: Contributions) -> None:
        lengths = np.sqrt(np.maximum(self._sums.row_sums(self._sums.values**2), 1e-30))
        _add_shared_tags(self.links, self.tags, listed, slopes / lengths[:, None], into.items)

    def _postings(self, nomination: Nomination) -> CSR:
        """Tags × items, with only each tag's best items, so that a common tag costs no more."""
        by_tag, width = from_scipy(self._matrix.T), self._matrix.shape[1]
        each = SparseScores(from_scipy(identity(width)), by_tag)
        best = best_sparse(
            each, nomination.boost, nomination.index, _ITEMS_PER_TAG, empty_csr(width)
        )
        found = best.items >= 0
        items = best.items[found]
        return CSR(
            starts_of(found.sum(axis=1)), items, best.scores[found] / nomination.boost[items]
        )


def _ridge(inputs: csr_matrix, targets: np.ndarray) -> np.ndarray:
    """Ridge regression by conjugate gradients, for all columns at once."""
    transposed = inputs.T.tocsr()
    inverse = 1 / (np.asarray(transposed.power(2).sum(axis=1)) + np.float32(_RIDGE))
    residual = transposed @ targets
    weights, direction = np.zeros_like(residual), residual * inverse
    size = (residual * direction).sum(axis=0) + np.float32(1e-30)
    for _ in range(_RIDGE_STEPS):
        product = transposed @ (inputs @ direction) + np.float32(_RIDGE) * direction
        step = size / ((direction * product).sum(axis=0) + np.float32(1e-30))
        weights += step * direction
        residual -= step * product
        size, before = (residual**2 * inverse).sum(axis=0) + np.float32(1e-30), size
        direction = residual * inverse + size / before * direction
    return weights


@kernel
def _add_shared_tags(
    links: CSR, tags: CSR, listed: np.ndarray, slopes: np.ndarray, parts: np.ndarray
) -> None:
    for user in range(len(listed)):
        for link in range(links.starts[user], links.starts[user + 1]):
            own = links.columns[link]
            for place in range(listed.shape[1] if links.values[link] else 0):
                item, weight = listed[user, place], slopes[user, place] * links.values[link]
                for at in range(tags.starts[own], tags.starts[own + 1] if item >= 0 else 0):
                    shared = position_in(tags, item, tags.columns[at])
                    if shared >= 0:
                        parts[link, place] += weight * tags.values[at] * tags.values[shared]
