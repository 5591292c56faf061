from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from trustrec_spark.engine import census, packing
from trustrec_spark.engine.blocks import DriverBlocks
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.kernels.inference import ValueRule

USERS, ITEMS = 14, 9


@pytest.fixture(scope="session")
def tiny():
    """Dense ratings (0 where unrated) and weighted trust, and the same as one packed block."""
    rng = np.random.default_rng(3)
    ratings = rng.integers(1, 6, (USERS, ITEMS)) * (rng.random((USERS, ITEMS)) < 0.45)
    ratings[0], ratings[1] = 0, rng.integers(1, 6, ITEMS)  # a newcomer; every item rated
    trust = rng.uniform(0.5, 2, (USERS, USERS)) * (rng.random((USERS, USERS)) < 0.3)
    trust[np.arange(USERS), np.roll(np.arange(USERS), 1)] = 1
    np.fill_diagonal(trust, 0)

    def table(matrix, *names):
        return pa.table([*np.nonzero(matrix), matrix[matrix != 0].astype(float)], names=names)

    letters = [
        *packing.rating_letters(table(ratings, "user", "item", "rating"), 1),
        *packing.trust_letters(table(trust, "truster", "trustee", "weight"), 1),
    ]
    ids = pa.array(range(ITEMS))
    block = packing.build_block(letters, packing.Layout(1, ids, ids[:0]))
    blocks = DriverBlocks(spark=None, count=1, blocks=[block])
    found = census.take(blocks, ITEMS, (1.0, 5.0), ValueRule())
    blocks = replace(blocks, scale=found.profile.scale)
    return (
        ratings,
        trust,
        PackedRatings(
            blocks, None, None, ids, found.trustee_ids, found.profile, False, found.rule, {}
        ),
    )
