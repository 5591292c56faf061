import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from trustrec_spark.numerics.csr import empty_csr, from_scipy
from trustrec_spark.numerics.item_index import Rules, index_of
from trustrec_spark.numerics.scores import Queries, SparseScores
from trustrec_spark.numerics.simd import pad_columns
from trustrec_spark.numerics.top_n import top_n


def brute_force(scores, barred, n, categories, cap):
    chosen = []
    for item in np.lexsort((np.arange(len(scores)), -scores)):
        full = (
            cap and categories[item] >= 0 and (categories[chosen] == categories[item]).sum() >= cap
        )
        if len(chosen) < n and not barred[item] and not full:
            chosen.append(item)
    return chosen


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    users=st.sampled_from([1, 7, 300]),
    items=st.sampled_from([1, 6, 257, 700]),
    n=st.sampled_from([1, 3, 10, 100, 1000]),
    cap=st.sampled_from([None, 1, 4]),
    with_sparse=st.booleans(),
)
def test_lists_equal_brute_force(seed, users, items, n, cap, with_sparse):
    # Whole numbers make every product exact, and give many ties and very unequal norms.
    rng = np.random.default_rng(seed)
    queries = rng.integers(-2, 3, (users, 5)) * rng.integers(0, 3, (users, 1))
    vectors = rng.integers(-2, 3, (items, 5)) * rng.geometric(0.3, (items, 1))
    seen, allowed = rng.random((users, items)) < rng.random((users, 1)), rng.random(items) < 0.9
    categories = rng.integers(-1, 4, items)
    links = rng.integers(1, 9, (users, 6)) * (rng.random((users, 6)) < 0.3) * with_sparse
    targets = rng.integers(1, 9, (6, items)) * (rng.random((6, items)) < 0.1)
    scale = rng.choice([0, 0.5, 1], items).astype(np.float32)
    padded = pad_columns(queries)
    index = index_of(pad_columns(vectors), padded, Rules(allowed, categories if cap else None, cap))
    sparse = SparseScores(from_scipy(csr_matrix(links)), from_scipy(csr_matrix(targets)))

    lists = top_n(Queries(padded, sparse, scale), index, n, from_scipy(csr_matrix(seen)))

    scores = queries @ vectors.T + links @ targets * scale
    for user in rng.permutation(users)[:8]:
        expected = brute_force(scores[user], seen[user] | ~allowed, n, categories, cap)
        filled = lists.items[user] >= 0
        assert lists.items[user, filled].tolist() == expected
        assert lists.scores[user, filled].tolist() == scores[user, expected].tolist()


@pytest.mark.parametrize("shift", [0, -9])
def test_scores_as_their_own_ceilings_give_the_same_lists(shift):
    rng = np.random.default_rng(2)
    scores, seen = rng.integers(-7, 3, 900) + shift, rng.random((300, 900)) < rng.random((300, 1))
    queries = pad_columns(np.ones((300, 1)))
    index = index_of(pad_columns(scores[:, None]), queries, ceilings=scores)
    lists = top_n(Queries(queries), index, 20, from_scipy(csr_matrix(seen)))
    for user in range(0, 300, 10):
        expected = brute_force(scores, seen[user], 20, None, None)
        assert lists.items[user, : len(expected)].tolist() == expected


@pytest.mark.parametrize("typical", [slice(0), slice(None)])
def test_a_list_is_the_same_to_the_bit_alone_or_among_others(typical):
    rng = np.random.default_rng(1)
    scales = np.geomspace(1e-2, 1e2, 20)
    queries, vectors = (
        pad_columns(rng.normal(size=(600, 20)) * scales),
        pad_columns(rng.normal(size=(3000, 20)) / scales),
    )
    vectors[1500:] = vectors[:1500]
    together = top_n(Queries(queries), index_of(vectors, queries[typical]), 9, empty_csr(600))
    for user in (0, 255, 599):
        alone = top_n(Queries(queries[[user]]), index_of(vectors, queries[:0]), 9, empty_csr(1))
        assert alone.items[0].tolist() == together.items[user].tolist()
        assert alone.scores[0].tolist() == together.scores[user].tolist()
