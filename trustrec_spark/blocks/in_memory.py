"""Packing Arrow tables without Spark, to try a change of the model in a second."""

from dataclasses import replace
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks import packing
from trustrec_spark.blocks.collection import DriverBlocks
from trustrec_spark.blocks.counting import counted
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.catalog import Catalog
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.numerics.ids import array_of, places_of, sorted_distinct


def packed_in_memory(
    ratings: pa.Table, trust: pa.Table | None = None, items: pa.Table | None = None, count: int = 1
) -> PackedRatings:
    """`count` blocks, for `fitPacked` and the scorers. Nothing that returns a DataFrame works.

    `ratings` has user, item, rating and maybe time; `trust` has truster, trustee and weight;
    `items` has item and any features, with `tags` as lists.
    """
    catalog = Catalog.of(array_of(ratings, "item"), items)
    records = [
        *packing.rating_records(ratings, count),
        *(packing.trust_records(trust, count) if trust else ()),
    ]
    spec = packing.BlockSpec(count, catalog.ids, array_of(ratings, "user")[:0])
    none = cast(Any, None)
    built = [packing.build_block((r for r in records if r.block == n), spec) for n in range(count)]
    blocks = DriverBlocks(spark=none, count=count, blocks=built)
    low, high = pc.min_max(ratings["rating"]).as_py().values()
    rated = places_of(catalog.ids, sorted_distinct(array_of(ratings, "item"))) >= 0
    found = counted(blocks, len(ratings), rated, (low, high), ValueRule())
    blocks = replace(blocks, scale=found.statistics.scale, has_trust=bool(trust))
    return PackedRatings(
        blocks, none, none, catalog, found.trustee_ids, found.statistics, False, found.rule, {}
    )
