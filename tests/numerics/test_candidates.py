"""Whole numbers make every sum exact, and give many ties."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from tests.numerics.test_top_n import brute_force
from trustrec_spark.numerics.candidates import (
    best_candidates,
    best_sparse,
    row_products,
    sparse_scores_at,
    union_of,
)
from trustrec_spark.numerics.csr import from_scipy
from trustrec_spark.numerics.item_index import Rules, index_of
from trustrec_spark.numerics.scores import SparseScores
from trustrec_spark.numerics.simd import pad_columns

USERS, ITEMS = 12, 50
every_cut = pytest.mark.parametrize(
    ("n", "cap"), [(n, cap) for n in (1, 2, 7, 80) for cap in (None, 1, 3)]
)


def sparse(matrix):
    return from_scipy(csr_matrix(matrix))


def counts(rng, shape, density):
    return rng.integers(1, 5, shape) * (rng.random(shape) < density)


def index_for(rules):
    vectors = pad_columns(np.ones((ITEMS, 1)))
    return index_of(vectors, vectors[:0], rules)


def assert_best(lists, scores, barred, n, rules):
    for user, (items, found) in enumerate(zip(*lists, strict=True)):
        expected = brute_force(scores[user], barred[user], n, rules.categories, rules.cap)
        assert items.tolist() == expected + [-1] * (len(items) - len(expected))
        assert found[items >= 0].tolist() == scores[user, expected].tolist()


@every_cut
def test_the_cut_equals_brute_force(n, cap):
    rng = np.random.default_rng(n)
    scores = rng.integers(-4, 5, (USERS, ITEMS)) * rng.choice([-1.0, 1.0], (USERS, ITEMS))
    nominated = rng.random((USERS, ITEMS)) < np.linspace(0, 1, USERS)[:, None]
    candidates = sparse(nominated)._replace(values=scores[nominated].astype("f4"))
    rules = Rules(None, rng.integers(-1, 5, ITEMS), cap)
    assert_best(best_candidates(candidates, index_for(rules), n), scores, ~nominated, n, rules)


@every_cut
def test_the_sparse_search_equals_brute_force(n, cap):
    rng = np.random.default_rng(n)
    links, targets = counts(rng, (USERS, 9), 0.3), counts(rng, (9, ITEMS), 0.3)
    scale, seen = rng.choice([0, 0.5, 1], ITEMS).astype("f4"), rng.random((USERS, ITEMS)) < 0.3
    rules = Rules(rng.random(ITEMS) < 0.8, rng.integers(-1, 5, ITEMS), cap)
    with_zeros = sparse(np.ones_like(links))._replace(values=links.ravel().astype("f4"))

    lists = best_sparse(
        SparseScores(with_zeros, sparse(targets)), scale, index_for(rules), n, sparse(seen)
    )

    scores = links @ targets * scale
    assert_best(lists, scores, seen | ~rules.allowed | (scores == 0), n, rules)


def test_scores_at_candidates_equal_dense_products():
    rng = np.random.default_rng(0)
    links, targets = counts(rng, (USERS, 9), 0.3), counts(rng, (9, ITEMS), 0.3)
    nominated = rng.random((USERS, ITEMS)) < np.linspace(0, 1, USERS)[:, None]
    candidates, expected = sparse(nominated), (links @ targets)[nominated].tolist()
    linked = SparseScores(sparse(links), sparse(targets))
    assert sparse_scores_at(linked, candidates, ITEMS).tolist() == expected
    assert row_products(sparse(links), sparse(targets.T), candidates, 9).tolist() == expected


def test_the_union_holds_each_nominee_once():
    rng = np.random.default_rng(0)
    tables = [rng.integers(-1, 9, (USERS, width), np.int32) for width in (4, 0, 6)]
    tables[0][3] = tables[2][3] = -1
    union = union_of(tables)
    found = [row.tolist() for row in np.split(union.columns, union.starts[1:-1])]
    assert found == [sorted(set(row) - {-1}) for row in np.hstack(tables)]
