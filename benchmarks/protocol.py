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
DATED = ("beauty", "retail", "ciao", "ml1m", "lastfm", "programmableweb")
REPORTED = (85, 90, 95, 100)  # percentiles of the timestamps, between which lists are tested
FOR_TUNING = (55, 60, 65, 70, 75, 80, 85)


class Split(NamedTuple):
    train: pd.DataFrame  # user, item[, rating][, timestamp]
    test: pd.DataFrame
    trust: pd.DataFrame | None
    items: pd.DataFrame | None = None
    k: int = K
    keep_seen: bool = False
    allow: np.ndarray | None = None  # list only these items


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
    return Split(rows[~held], rows[held], optional(name, "trust"))


def optional(name: str, table: str) -> pd.DataFrame | None:
    path = folder(name) / f"{table}.parquet"
    return pd.read_parquet(path) if path.exists() else None


def events(name: str) -> pd.DataFrame:
    table = {"ciao": "ratings", "lastfm": "watchlist"}.get(name, "events")
    return pd.read_parquet(folder(name) / f"{table}.parquet")


def log(name: str) -> pd.DataFrame:
    return events(name).filter(["user", "item", "rating", "timestamp", "test"]).drop_duplicates()


def periods(name: str, cuts: tuple[int, ...] = REPORTED) -> list[Split]:
    """Train before each cut, and test up to the next. "NAME with repeats" tests seen pairs too."""
    name, repeats, _ = name.partition(" with repeats")
    rows, found = log(name), []
    times = rows.timestamp.quantile(np.array(cuts) / 100, interpolation="lower").tolist()
    for start, end, last in zip(times, times[1:], cuts[1:], strict=False):
        train = rows[rows.timestamp < start]
        test = rows[(rows.timestamp >= start) & ((rows.timestamp < end) | (last == 100))]
        test = test[["user", "item"]].drop_duplicates()
        if not repeats:
            seen = train[["user", "item"]].drop_duplicates()
            test = test[test.merge(seen, how="left", indicator="on")["on"].eq("left_only").values]
        sides = optional(name, "trust"), optional(name, "items")
        found.append(Split(train, test, *sides, keep_seen=bool(repeats)))
    return found


def published(name: str, tuning: bool = False) -> Split:
    """The split of the papers. For tuning, a fifth of its training rows is tested instead."""
    rows = log(name)
    if tuning:
        rows = rows[~rows.test].assign(test=lambda x: np.random.default_rng(0).random(len(x)) < 0.2)
    train, test = (rows[rows.test == side][["user", "item"]] for side in (False, True))
    return Split(train, test, optional(name, "trust"), k=20)


def new_items(name: str, remainder: int = 0) -> Split:
    """Items with id % 10 == remainder lose all their rows, and only they are listed."""
    rows, items = log(name), pd.read_parquet(folder(name) / "items.parquet")
    held = rows.item % 10 == remainder
    allow = items.item[items.item % 10 == remainder].to_numpy()
    return Split(rows[~held], rows[held], None, items, allow=allow)


def rmse(data: Split, predicted: pd.DataFrame) -> float:
    """Over every test row, with predictions clipped to the scale."""
    rows = data.test.merge(predicted[["user", "item", "prediction"]], how="left", validate="1:1")
    clipped = rows.prediction.clip(data.train.rating.min(), data.train.rating.max())
    return float(np.sqrt(np.mean((clipped - rows.rating).to_numpy() ** 2)))


def ndcgs(test: pd.DataFrame, lists: pd.DataFrame, k: int = K) -> pd.Series:
    """For each test user. Every test pair is relevant. `lists`: user, item, rank."""
    discounts = 1 / np.log2(np.arange(2, k + 2))
    hits = lists[lists["rank"] <= k].merge(test[["user", "item"]])
    gains = pd.Series(discounts[hits["rank"].to_numpy(int) - 1]).groupby(hits.user).sum()
    sizes = test.groupby("user").size()
    return gains.reindex(sizes.index, fill_value=0) / np.cumsum(discounts)[np.minimum(sizes, k) - 1]


def ndcg(test: pd.DataFrame, lists: pd.DataFrame) -> float:
    return float(ndcgs(test, lists).mean())
