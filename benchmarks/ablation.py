"""What each mechanism of the model is worth: python benchmarks/ablation.py [rating] [ranking]

Each row switches one off, and gives the change of the mean over folds 1 to 4. Fold 0 stays unseen.
The row for another seed shows the noise. No Spark is needed.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import protocol
import pyarrow as pa
from harness import header, row

from trustrec_spark import TrustSVD
from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.in_memory import packed_in_memory
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.numerics.item_index import index_of
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.signals import SIGNALS
from trustrec_spark.signals.signal import Term
from trustrec_spark.trustsvd import constants

FOLDS = range(1, 5)


def setting(name: str, value: float) -> AbstractContextManager:
    return patch.object(constants, name, value)


def without_term(name: str) -> AbstractContextManager:
    (signal,) = (each for each in SIGNALS if name in [term.name for term in each.terms])
    off = Term(name, search=(0, 0), learned=(False, False))
    return patch.object(signal, "terms", [off if t.name == name else t for t in signal.terms])


@cache
def packed(name: str, fold: int, newcomers: bool) -> tuple[protocol.Split, PackedRatings, Block]:
    split = protocol.split(name, fold, newcomers)
    trust = None
    if split.trust is not None:
        trust = pa.table(split.trust.query("truster != trustee").assign(weight=1.0).to_dict("list"))
    data = packed_in_memory(pa.table(split.train.to_dict("list")), trust)
    (block,) = data.blocks.collect(lambda block, _: block, None, Delivery.SAMPLE)
    return split, data, block.select(pa.array(np.unique(split.test.user)))


def rmse(name: str, fold: int, **params: object) -> float:
    split, data, users = packed(name, fold, False)
    scorer = TrustSVD(objective="rating", **params).fitPacked(data)._predictor()
    rows = np.searchsorted(users.user_ids, split.test.user)
    predicted = scorer.predict(users, rows, data.catalog.places(pa.array(split.test.item)))
    return protocol.rmse(split, split.test.assign(prediction=predicted))


def ndcg(name: str, fold: int, **params: object) -> float:
    split, data, users = packed(name.removesuffix(" newcomers"), fold, "newcomers" in name)
    scorer = TrustSVD(objective="ranking", **params).fitPacked(data)._ranker()
    queries = scorer.queries(users)
    index = index_of(scorer.item_vectors(), queries.vectors)
    items = top_n(queries, index, protocol.K, users.history.matrix).items
    lists = {
        "user": np.repeat(users.user_ids, protocol.K),
        "rank": np.tile(np.arange(protocol.K) + 1, len(users)),
        "item": data.catalog.ids.take(items.ravel()),
    }
    return protocol.ndcg(split.test, pd.DataFrame(lists))


def table(metric: Callable[..., float], names: list[str], changes: dict) -> None:
    def means(**params: object) -> np.ndarray:
        return np.array([np.mean([metric(n, fold, **params) for fold in FOLDS]) for n in names])

    header([metric.__name__.upper(), *names])
    default = means()
    row("The default", *(f"{value:.4f}" for value in default))
    for label, change in {"Another seed": {"seed": 1}, **changes}.items():
        with nullcontext() if isinstance(change, dict) else change:
            found = means(**change if isinstance(change, dict) else {})
        row(label, *(f"{value:+.4f}" for value in found - default))


def main() -> None:
    wanted = sys.argv[1:] or ["rating", "ranking"]
    if "rating" in wanted:
        changes = {
            "No y term": {"implicitItems": False},
            "No trend in the prior means": setting("TREND_PRECISION", 1e9),
            "Users weigh b_i alike": setting("SENSITIVITY_PRECISION", 1e6),
            "A fixed variance of b_i": setting("USUAL_BIAS_ITEMS", 1e9),
            "No second start": setting("STRONG_START_RATINGS", 0),
            "No momentum": setting("MOMENTUM", 1e-9),
        }
        table(rmse, list(protocol.RATED), changes)
    if "ranking" in wanted:
        terms = ("tilt", "popularity", "trust_factors", "friends")
        changes = {f"No `{term}`": without_term(term) for term in terms} | {
            "All trusted users count alike": patch.object(friends, "_GENEROSITY_POWER", 0.0),
            "One penalty for all items": setting("POPULARITY_POWER", 0.0),
            "No balancing of the penalties": setting("BALANCING_RATE", 0.0),
        }
        table(ndcg, [*protocol.RANKED, *(f"{name} newcomers" for name in protocol.SOCIAL)], changes)


if __name__ == "__main__":
    main()
