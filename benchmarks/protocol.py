"""The public data sets, and how every model is scored: in pandas, apart from the product."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

K = 10
RATED = ("filmtrust", "movielens", "ciao")
RANKED = ("filmtrust", "lastfm", "ciao")
SOCIAL = ("lastfm", "ciao")


class Split(NamedTuple):
    train: pd.DataFrame  # user, item, rating
    test: pd.DataFrame
    trust: pd.DataFrame | None


def folder(name: str) -> Path:
    if "TRUSTREC_DATA" not in os.environ:
        raise SystemExit(
            "Set TRUSTREC_DATA to the folder of public data sets (docs/benchmarks.md)."
        )
    return Path(os.environ["TRUSTREC_DATA"]) / name


def split(name: str, fold: int, newcomers: bool = False) -> Split:
    """Hold out one of the five folds; or, for newcomers, all rows of users with id % 10 == fold."""
    rows = pd.read_parquet(folder(name) / "ratings.parquet").rename(columns={"plays": "rating"})
    held = (rows.user % 10 if newcomers else rows.fold) == fold
    rows = rows[["user", "item", "rating"]].astype({"rating": float})
    trust = folder(name) / "trust.parquet"
    return Split(rows[~held], rows[held], pd.read_parquet(trust) if trust.exists() else None)


def rmse(data: Split, predicted: pd.DataFrame) -> float:
    """Over every test row, with predictions clipped to the scale."""
    rows = data.test.merge(predicted[["user", "item", "prediction"]], how="left", validate="1:1")
    clipped = rows.prediction.clip(data.train.rating.min(), data.train.rating.max())
    return float(np.sqrt(np.mean((clipped - rows.rating).to_numpy() ** 2)))


def ndcg(test: pd.DataFrame, lists: pd.DataFrame) -> float:
    """Every test pair is relevant; the mean is over all test users. `lists`: user, item, rank."""
    discounts = 1 / np.log2(np.arange(2, K + 2))
    hits = lists[lists["rank"] <= K].merge(test[["user", "item"]])
    gains = pd.Series(discounts[hits["rank"].to_numpy() - 1]).groupby(hits.user).sum()
    sizes = test.groupby("user").size()
    ideal = np.cumsum(discounts)[np.minimum(sizes, K) - 1]
    return float((gains.reindex(sizes.index, fill_value=0) / ideal).mean())
