"""What each mechanism of the model is worth: python benchmarks/ablation.py [rating] [ranking]

Each row switches one off, and fits again. Only folds 1 to 4 and periods before the 85th percentile
are used, so the reported test rows stay unseen. The row for another seed shows the noise.
No Spark is needed.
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
import without_spark
from harness import header, row

from trustrec_spark import TrustSVD
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.signals import SIGNALS
from trustrec_spark.trustsvd import constants

RANKED = {
    **{name: lambda name: protocol.periods(name, protocol.FOR_TUNING) for name in protocol.DATED},
    "retail with repeats": lambda name: protocol.periods(name, protocol.FOR_TUNING),
    "gowalla": lambda name: [protocol.published(name, tuning=True)],
}


def setting(name: str, value: float) -> AbstractContextManager:
    return patch.object(constants, name, value)


def without(*names: str) -> AbstractContextManager:
    """These terms, which belong to one signal, neither nominate nor score."""
    (signal,) = (each for each in SIGNALS if names[0] in [term.name for term in each.terms])
    scores = signal.scores
    return patch.object(signal, "scores", lambda *a: None if a[1] in names else scores(*a))


@cache
def packed(name: str, rated: bool) -> list[tuple[protocol.Split, PackedRatings]]:
    splits = [protocol.split(name, fold) for fold in range(1, 5)] if rated else RANKED[name](name)
    return [(split, without_spark.packed(split)) for split in splits]


def rmse(name: str, **params: object) -> float:
    errors = []
    for split, data in packed(name, True):
        scorer = TrustSVD(objective="rating", **params).fitPacked(data)._predictor()
        users, items = without_spark.test_users(split, data), pa.array(split.test.item)
        rows = pd.Index(users.user_ids).get_indexer(split.test.user)
        predicted = scorer.predict(users, rows, data.catalog.places(items))
        errors.append(protocol.rmse(split, split.test.assign(prediction=predicted)))
    return float(np.mean(errors))


def ndcg(name: str, **params: object) -> float:
    estimator = TrustSVD(objective="ranking", **params)
    return pd.concat(
        protocol.ndcgs(split.test, without_spark.lists(split, estimator.fitPacked(data)), split.k)
        for split, data in packed(name, False)
    ).mean()


def table(metric: Callable[..., float], names: list[str], changes: dict) -> None:
    def means(**params: object) -> np.ndarray:
        return np.array([metric(name, **params) for name in names])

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
        trends = "short_trend", "long_trend", "light_users", "first_visits", "loyalty", "novelty"
        changes = {
            "No trends or age": without(*trends),
            "No factors": without("factors"),
            "No audience": without("audience"),
            "No `together` or `backlinks`": without("together", "backlinks"),
            "No `next`": without("next"),
            "No content": without("tags", "new_items"),
            "No trust": without("friends", "trust_factors"),
            "No own history": without(
                "had_lately", "had_often", "strength", "others_return", "had_ever"
            ),
            "Default weights, not learned": patch(
                "trustrec_spark.models.trust_svd.FEWEST_USERS", np.inf
            ),
        }
        table(ndcg, [name for name in RANKED if name in wanted] or list(RANKED), changes)


if __name__ == "__main__":
    main()
