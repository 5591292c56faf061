"""A data set small enough for dense references."""

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.in_memory import packed_in_memory
from trustrec_spark.blocks.trustee_items import Delivery

USERS, ITEMS = 14, 9


def tiny_data():
    """Dense ratings (0 where unrated) and weighted trust, and the same as one packed block."""
    rng = np.random.default_rng(3)
    ratings = rng.integers(1, 6, (USERS, ITEMS)) * (rng.random((USERS, ITEMS)) < 0.45)
    ratings[0], ratings[1] = 0, rng.integers(1, 6, ITEMS)  # a newcomer; every item rated
    trust = rng.uniform(0.5, 2, (USERS, USERS)) * (rng.random((USERS, USERS)) < 0.3)
    trust[np.arange(USERS), np.roll(np.arange(USERS), 1)] = 1
    np.fill_diagonal(trust, 0)

    def table(matrix, *names):
        return pa.table([*np.nonzero(matrix), matrix[matrix != 0].astype(float)], names=names)

    edges = table(trust, "truster", "trustee", "weight")
    return ratings, trust, packed_in_memory(table(ratings, "user", "item", "rating"), edges)


def only_block(data):
    (block,) = data.blocks.collect(lambda block, _: block, None, Delivery.ALL)
    return block
