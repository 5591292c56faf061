import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trustrec_spark import TrustSVD
from trustrec_spark.blocks import packing
from trustrec_spark.blocks.collection import checksum_of

RATINGS = [("a", 0, 1.0), ("a", 3, 2.0), ("b", 1, 3.0), ("b", 2, 4.0), ("c", 0, 5.0)]
EDGES = [("a", "b", 1.0), ("b", "c", 2.0)]
CHANGES = {
    "a value": ([("a", 0, 1.5), *RATINGS[1:]], EDGES),
    "values swapped": ([("a", 0, 2.0), ("a", 3, 1.0), *RATINGS[2:]], EDGES),
    "items with the same sum": ([("a", 1, 1.0), ("a", 2, 2.0), *RATINGS[2:]], EDGES),
    "a row moved to the next user": ([*RATINGS[:3], ("b", 2, 4.0), ("b", 3, 5.0)], EDGES),
    "a new item": ([*RATINGS, ("a", 9, 1.0)], EDGES),
    "a weight": (RATINGS, [("a", "b", 3.0), EDGES[1]]),
    "a trustee": (RATINGS, [("a", "c", 1.0), EDGES[1]]),
    "an edge less": (RATINGS, EDGES[:1]),
    "a user renamed": (
        [(user.replace("a", "A"), *rest) for user, *rest in RATINGS],
        [("A", "b", 1.0), EDGES[1]],
    ),
}


def tables(ratings, edges):
    return (
        pa.table(list(zip(*ratings, strict=True)), names=["user", "item", "rating"]),
        pa.table(list(zip(*edges, strict=True)), names=["truster", "trustee", "weight"]),
    )


def block_of(ratings, edges):
    ratings, edges = tables(ratings, edges)
    records = [*packing.rating_records(ratings, 1), *packing.trust_records(edges, 1)]
    spec = packing.BlockSpec(1, pa.array(range(4)), pa.array([], pa.string()))
    return packing.build_block(records, spec)


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_shows(change):
    assert checksum_of(block_of(*CHANGES[change])) != checksum_of(block_of(RATINGS, EDGES))


def test_the_order_of_the_rows_and_pickling_change_nothing():
    again = pickle.loads(pickle.dumps(block_of(RATINGS[::-1], EDGES[::-1])))
    assert checksum_of(again) == checksum_of(block_of(RATINGS, EDGES))


@pytest.mark.skipif("TRUSTREC_TEST_REMOTE" not in os.environ, reason="only Connect packs again")
@pytest.mark.parametrize("change", ["a value", "a weight"])
def test_a_model_refuses_changed_input(spark, tmp_path, change):
    paths = [str(tmp_path / name) for name in ("ratings.parquet", "trust.parquet")]

    def write(ratings, edges):
        for table, path in zip(tables(ratings, edges), paths, strict=True):
            pq.write_table(table, path, compression=None)

    write(RATINGS, EDGES)
    ratings, trust = map(spark.read.parquet, paths)
    model = TrustSVD(trust=trust, numUserBlocks=2, maxIter=1, objective="ranking").fit(ratings)
    assert model.lists(1).count() == 3
    write(*CHANGES[change])
    with pytest.raises(Exception, match="have changed since"):
        model.lists(1).collect()
