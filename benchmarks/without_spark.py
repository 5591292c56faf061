"""Fitting and listing in one process, by the code that the tasks run, for quick experiments."""

import numpy as np
import pandas as pd
import pyarrow as pa
from protocol import Split

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.in_memory import packed_in_memory
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.models.base import RecommenderModel
from trustrec_spark.numerics.csr import empty_csr
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.ranking.lists import by_source


def packed(split: Split) -> PackedRatings:
    rows = split.train.filter(["user", "item"]).assign(rating=split.train.get("rating", 1.0))
    if "timestamp" in split.train:
        rows["time"] = split.train.timestamp.dt.as_unit("us").astype("int64") / 1e6
    trust, items = split.trust, split.items
    if trust is not None:
        trust = trust.query("truster != trustee").assign(weight=1.0)
    if items is not None and "tags" in items:
        items = items.assign(tags=items.tags.str.split("|"))
    tables = rows.astype({"rating": "float32"}), trust, items
    return packed_in_memory(*(None if each is None else _table(each) for each in tables))


def test_users(split: Split, data: PackedRatings) -> Block:
    (block,) = data.blocks.collect(lambda block, _: block, None, Delivery.SAMPLE)
    return block.select(pa.array(split.test.user.unique().tolist(), block.user_ids.type))


def lists(split: Split, model: RecommenderModel) -> pd.DataFrame:
    """user, rank, item, for the test users."""
    data, parts = model._data, []
    allowed = None if split.allow is None else np.isin(data.catalog.ids, split.allow)
    users, rules = test_users(split, data), Rules(allowed, keep_seen=split.keep_seen)
    for source, members in by_source(users, model._ranker()).items():
        lister, block = (
            model._fallback() if source == "fallback" else model._ranker(),
            users.take(members),
        )
        excluded = empty_csr(len(block)) if split.keep_seen else block.history.matrix
        items = lister.search(rules)(block, split.k, excluded).items
        rows, places = np.nonzero(items >= 0)
        listed = data.catalog.ids.take(items[rows, places])
        parts.append(
            pa.table({"user": block.user_ids.take(rows), "rank": places + 1, "item": listed})
        )
    return pa.concat_tables(parts).to_pandas()


def _table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False)
