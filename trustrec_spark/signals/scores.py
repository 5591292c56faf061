"""The forms that a term's scores take. None of them stores anything of size users × items."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from trustrec_spark.numerics.candidates import best_sparse, row_products, sparse_scores_at
from trustrec_spark.numerics.csr import CSR, from_scipy, position_in
from trustrec_spark.numerics.ids import places_among
from trustrec_spark.numerics.item_index import index_of, norms_of
from trustrec_spark.numerics.jit import kernel
from trustrec_spark.numerics.scores import Queries, SparseScores, paired_scores
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.signals.nomination import Nomination
from trustrec_spark.signals.users import Users
from trustrec_spark.trustsvd.attribution import Contributions, FactorScore, attribute


class Scores(ABC):
    """One term's scores, for a batch of users and every item."""

    @abstractmethod
    def at(self, candidates: CSR) -> np.ndarray:
        """A float32 for each candidate."""

    def best(self, term: str, nomination: Nomination, n: int, excluded: CSR) -> np.ndarray:
        """Each user's n best items after the boost, padded with -1."""
        raise NotImplementedError(f"The term {term!r} has nominees, but its scores find none.")

    def summed(self, items: int) -> np.ndarray:
        """Each item's score, summed over the users. Reasons count the mean as mere popularity."""
        return np.zeros(items, np.float32)

    def explain(self, listed: np.ndarray, slopes: np.ndarray, into: Contributions) -> None:  # noqa: B027
        """Add what each of a user's items or trusted users gave to the score, times its slope."""


@dataclass
class ItemScores(Scores):
    """The same for every user."""

    values: np.ndarray

    def at(self, candidates: CSR) -> np.ndarray:
        return self.values.take(candidates.columns)


@dataclass
class TasteScores(Scores):
    """The user's z, or only its w term, times a vector for each of some items.

    The user's vector is scaled so that its factor scores have length 1, whatever the history's.
    """

    users: Users
    items: np.ndarray  # ascending; all others score 0
    vectors: np.ndarray
    only_trust: bool = False

    def __post_init__(self) -> None:
        taste = self.users.m if self.only_trust else self.users.z
        lengths = norms_of(taste * np.sqrt(self.users.factors.eigenvalues).astype(np.float32))
        self._scale = 1 / np.maximum(lengths, np.float32(1e-12))
        self.taste = taste * self._scale[:, None]

    def at(self, candidates: CSR) -> np.ndarray:
        rows = places_among(candidates.columns, self.items)
        scores = paired_scores(self.taste, candidates.row_of_entry, self.vectors, rows)
        return scores * (rows >= 0)

    def best(self, term: str, nomination: Nomination, n: int, excluded: CSR) -> np.ndarray:
        index = nomination.prepared(
            term,
            lambda: index_of(
                self.vectors * nomination.boost[self.items, None],
                self.taste,
                nomination.rules.among(self.items),
            ),
        )
        rows = places_among(excluded.columns, self.items)
        excluded = excluded._replace(columns=rows).where(rows >= 0)
        has_taste = np.flatnonzero(self.taste.any(axis=1))  # a zero ties with every item, slowly
        found = top_n(Queries(self.taste[has_taste]), index, n, excluded.take(has_taste)).items
        best = np.full((len(self.taste), found.shape[1]), -1, np.int32)
        best[has_taste] = np.append(self.items, -1)[found]
        return best

    def summed(self, items: int) -> np.ndarray:
        sums = np.zeros(items, np.float32)
        sums[self.items] = self.vectors @ self.taste.sum(axis=0)
        return sums

    def explain(self, listed: np.ndarray, slopes: np.ndarray, into: Contributions) -> None:
        users, size = self.users, len(self.taste)
        on_z = np.full(self.taste.shape, not self.only_trust, np.float32)
        on_w = np.full(size, self.only_trust, np.float32)
        score = FactorScore(self.vectors, slopes * self._scale[:, None], on_z, on_w)
        rows = places_among(listed, self.items)
        attribute(users.factors, users.trustee_ids, score, users.block, rows, into)


@dataclass
class LinkedScores(Scores):
    """`links @ targets`, with no negative value.

    `links` has the entries of the block's `history.matrix` or, with `via_trust`, of its `trust`.
    Only the values differ: an unwanted entry gets 0.
    """

    links: CSR
    targets: CSR
    items: int
    via_trust: bool = False

    @property
    def _sparse(self) -> SparseScores:
        return SparseScores(self.links, self.targets)

    def at(self, candidates: CSR) -> np.ndarray:
        return sparse_scores_at(self._sparse, candidates, self.items)

    def best(self, term: str, nomination: Nomination, n: int, excluded: CSR) -> np.ndarray:
        return best_sparse(self._sparse, nomination.boost, nomination.index, n, excluded).items

    def summed(self, items: int) -> np.ndarray:
        weights = np.bincount(self.links.columns, self.links.values, len(self.targets.lengths))
        return (weights @ self.targets.to_scipy(items)).astype(np.float32)

    def explain(self, listed: np.ndarray, slopes: np.ndarray, into: Contributions) -> None:
        add_linked_parts(
            self._sparse, listed, slopes, into.trustees if self.via_trust else into.items
        )


@dataclass
class BacklinkScores(Scores):
    """`links @ rows.T`: each item's own row, summed over the user's items. It nominates nothing."""

    links: CSR  # as in `LinkedScores`
    rows: CSR  # items × items

    def at(self, candidates: CSR) -> np.ndarray:
        return row_products(self.links, self.rows, candidates, len(self.rows.lengths))

    def summed(self, items: int) -> np.ndarray:
        return self._forward.summed(items)

    def explain(self, listed: np.ndarray, slopes: np.ndarray, into: Contributions) -> None:
        self._forward.explain(listed, slopes, into)

    @property
    def _forward(self) -> LinkedScores:
        """The same scores. They are slower that way round, since a row may be of any length."""
        items = len(self.rows.lengths)
        return LinkedScores(self.links, from_scipy(self.rows.to_scipy(items).T), items)


@kernel
def add_linked_parts(
    sparse: SparseScores, listed: np.ndarray, slopes: np.ndarray, parts: np.ndarray
) -> None:
    links, targets = sparse
    for user in range(len(listed)):
        for link in range(links.starts[user], links.starts[user + 1]):
            for place in range(listed.shape[1] if links.values[link] else 0):
                at = position_in(targets, links.columns[link], listed[user, place])
                if at >= 0:
                    parts[link, place] += (
                        slopes[user, place] * links.values[link] * targets.values[at]
                    )
