"""Packing and listing without Spark, by the code that the tasks run."""

import numpy as np
import pandas as pd
import pyarrow as pa

from trustrec_spark.blocks.in_memory import packed_in_memory
from trustrec_spark.numerics.item_index import NO_RULES
from trustrec_spark.ranking.causes import typical_scores
from trustrec_spark.ranking.lists import Request, _block_lists, delivery_for
from trustrec_spark.ranking.ranker import Ranker

STRANGER = -1


def pack(rows, trust=None, items=None, blocks=1):
    """From pandas: user, item and maybe rating and time; truster, trustee; item and features."""
    rows = rows.assign(rating=np.float32(rows.get("rating", 1.0)))
    if "time" in rows:
        rows = rows.astype({"time": float})
    trust = None if trust is None else trust.assign(weight=1.0)
    tables = (
        None if each is None else pa.Table.from_pandas(each, preserve_index=False)
        for each in (rows, trust, items)
    )
    return packed_in_memory(*tables, count=blocks)


def lists_of(model, n, rules=NO_RULES, users=None):
    """Like `model.lists(n, reasons="names")`, sorted, with only the ids in `reason_items`."""
    data, ranker = model._data, model._ranker()
    typical = typical_scores(data, ranker) if isinstance(ranker, Ranker) else {}
    n, everyone = min(n, len(data.catalog)), users is None
    request = Request(
        n,
        ranker,
        model._fallback(),
        rules,
        data.catalog.ids,
        everyone,
        None,
        (0, 1),
        "names",
        typical,
    )
    assert everyone or data.blocks.count == 1
    asked = [] if everyone else [pa.table({"user": users, "item": pa.nulls(len(users))})]
    parts = data.blocks.collect(
        lambda block, _: list(_block_lists(block, iter(asked), request)),
        None,
        delivery_for(ranker, "names"),
    )
    rows = [
        entry
        | {"user": row["user"], "rank": rank, "source": row["source"]}
        | {"reason_items": [reason["item"] for reason in entry["reason_items"]]}
        for batches in parts
        for batch in batches
        for row in batch.to_pylist()
        for rank, entry in enumerate(row["entries"], 1)
    ]
    columns = ["user", "rank", "item", "score", "source", "reason", "reason_items", "trust_share"]
    return pd.DataFrame(rows, columns=columns).sort_values(["user", "rank"], ignore_index=True)


def club_log(users=120, items=60, length=10, seed=0):
    """Rows at random times, trust and tagged items, in four clubs. Users 0 to 5 only trust."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(6, users), length)
    club = np.where(rng.random(len(user)) < 0.85, user, rng.integers(0, 4, len(user))) % 4
    rows = pd.DataFrame(
        {
            "user": user,
            "item": 4 * rng.integers(0, items // 4, len(user)) + club,
            "time": 1.7e9 + 60 * rng.permutation(len(user)),
        }
    )
    truster = np.repeat(np.arange(users // 2), 3)
    trustee = (truster + 4 * rng.integers(1, users // 4, len(truster))) % users
    trust = pd.DataFrame({"truster": truster, "trustee": trustee}).drop_duplicates()
    ids = np.arange(items + 4)  # no one has the last four
    catalogue = pd.DataFrame({"item": ids, "tags": [[f"c{i % 4}", f"t{i % 7}"] for i in ids]})
    return rows, trust, catalogue
