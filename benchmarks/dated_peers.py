"""Simple recommenders that use time, neighbours or tags, each giving lists for a split."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse
from protocol import Split

_USERS_AT_ONCE = 256
_NEIGHBOURS = 100


class Log:
    """A split's training rows as matrices. Age is the share of the rows that came later."""

    def __init__(self, split: Split) -> None:
        self.split, rows = split, split.train
        self.user_ids = pd.Index(np.union1d(rows.user.unique(), split.test.user.unique()))
        self.item_ids = pd.Index(
            np.union1d(rows.item.unique(), [] if split.allow is None else split.allow).astype(
                rows.item.to_numpy().dtype
            )
        )
        self.users, self.items = (
            self.user_ids.get_indexer(rows.user),
            self.item_ids.get_indexer(rows.item),
        )
        times = rows.get("timestamp", pd.Series(0, rows.index))
        self.ages = 1 - times.rank(method="max", pct=True).to_numpy()
        self.places = times.groupby(rows.user).rank(method="dense", ascending=False).to_numpy() - 1

    def matrix(self, weights: np.ndarray) -> scipy.sparse.csr_matrix:
        shape = len(self.user_ids), len(self.item_ids)
        return scipy.sparse.csr_matrix((weights.astype("f4"), (self.users, self.items)), shape)

    def trend(self, half_life: float) -> np.ndarray:
        counts = np.bincount(self.items, 0.5 ** (self.ages / half_life), len(self.item_ids))
        return counts / counts.max()

    @cached_property
    def seen(self) -> scipy.sparse.csr_matrix:
        return self.matrix(np.ones(len(self.users))).sign()

    @cached_property
    def neighbours(self) -> scipy.sparse.csr_matrix:
        from implicit.nearest_neighbours import CosineRecommender

        model = CosineRecommender(K=_NEIGHBOURS)
        model.fit(self.seen.astype(float), show_progress=False)
        return model.similarity.astype("f4")

    def lists(
        self, scores_of: Callable[[np.ndarray], np.ndarray], half_life: float = 0.02
    ) -> pd.DataFrame:
        """Ties, and so the whole list of a newcomer, go to the trending items."""
        split, k, parts = self.split, self.split.k, []
        tested = self.user_ids.get_indexer(split.test.user.unique())
        base = (1e-4 * self.trend(half_life)).astype("f4")
        if split.allow is not None:
            base[~self.item_ids.isin(split.allow)] = -np.inf
        for users in np.array_split(tested, len(tested) // _USERS_AT_ONCE + 1):
            scores = scores_of(users) + base
            if not split.keep_seen:
                scores[self.seen[users].nonzero()] = -np.inf
            best = np.argpartition(-scores, k, axis=1)[:, :k]
            order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
            listed = self.item_ids[np.take_along_axis(best, order, axis=1).ravel()]
            ranks = np.tile(np.arange(k) + 1, len(users))
            parts.append(
                pd.DataFrame(
                    {"user": self.user_ids[users].repeat(k), "rank": ranks, "item": listed}
                )
            )
        return pd.concat(parts)


def trending(log: Log, half_life: float) -> pd.DataFrame:
    return log.lists(lambda users: np.zeros((len(users), len(log.item_ids)), "f4"), half_life)


def item_knn(log: Log, half_life: float) -> pd.DataFrame:
    """`half_life` is in places of the user's own history."""
    recent = log.matrix(0.5 ** (log.places / half_life))
    return log.lists(lambda users: (recent[users] @ log.neighbours).toarray())


def decayed_als(log: Log, half_life: float, alpha: float) -> pd.DataFrame:
    from implicit.als import AlternatingLeastSquares

    confidence = log.matrix(alpha * 0.5 ** (log.ages / half_life))
    confidence.data = np.minimum(confidence.data, alpha) + 1
    model = AlternatingLeastSquares(factors=64, regularization=50, iterations=8, random_state=0)
    model.fit(confidence, show_progress=False)
    return log.lists(lambda users: model.user_factors[users] @ model.item_factors.T)


def own_counts(log: Log, half_life: float) -> pd.DataFrame:
    counts = log.matrix(0.5 ** (log.ages / half_life))
    return log.lists(lambda users: counts[users].toarray())


def tag_cosine(log: Log) -> pd.DataFrame:
    assert log.split.items is not None
    tags = log.split.items.set_index("item").tags.reindex(log.item_ids).str.split("|")
    pairs = tags.reset_index(drop=True).explode().dropna()
    columns, _ = pd.factorize(pairs)
    rarity = np.log(len(tags) / np.bincount(columns))[columns]
    lengths = np.sqrt(np.bincount(pairs.index, rarity**2))[pairs.index]
    vectors = scipy.sparse.csr_matrix(
        (rarity / lengths, (pairs.index, columns)), (len(tags), columns.max() + 1)
    )
    return log.lists(lambda users: (log.seen[users] @ vectors @ vectors.T).toarray())
