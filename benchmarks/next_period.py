"""Lists for tomorrow, beside tuned peers: python benchmarks/next_period.py [SECTION ...]

trustrec runs on Spark with its defaults. A peer gets the setting that is best on the test rows,
which favours it. The sections are `periods`, `job`, `published` and `new_items`.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import dated_peers as peers
import pandas as pd
import protocol
from harness import header, row, session, timed
from protocol import Split
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import Candidates, TrustSVD, parse_config, run

Lister = Callable[[Split], pd.DataFrame]
REPEATS = "retail with repeats"
PEERS = {
    "Trending": [partial(peers.trending, half_life=h) for h in (0.004, 0.02, 0.1, 1)],
    "Item kNN on recent items": [partial(peers.item_knn, half_life=h) for h in (2, 25)],
    "implicit ALS, decayed": [
        partial(peers.decayed_als, half_life=h, alpha=a)
        for h, a in ((0.05, 60), (0.2, 20), (0.2, 60))
    ],
    "The user's own counts": [partial(peers.own_counts, half_life=h) for h in (0.1, 0.3, 1)],
}


@cache
def spark() -> SparkSession:
    started = session("4g")
    started.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
    return started


def frame(rows: pd.DataFrame | None) -> DataFrame | None:
    return None if rows is None else spark().createDataFrame(rows)


def library(split: Split) -> pd.DataFrame:
    rating = "rating" if "rating" in split.train else ""
    sides = {"trust": frame(split.trust), "items": frame(split.items)}
    model = TrustSVD(objective="ranking", ratingCol=rating, **sides).fit(frame(split.train))
    allow = None if split.allow is None else frame(pd.DataFrame({"item": split.allow}))
    rules = Candidates(allow=allow, keepSeen=split.keep_seen)
    users = frame(split.test[["user"]].drop_duplicates())
    return model.lists(split.k, users, rules).select("user", "rank", "item").toPandas()


def job(name: str, split: Split) -> pd.DataFrame:
    """The published lists of a run on the same events, with their tags and quantities."""
    events = protocol.events(name.partition(" ")[0]).rename(columns={"quantity": "count"})
    events = events[events.timestamp <= split.train.timestamp.max()]
    with tempfile.TemporaryDirectory() as folder:
        config = {
            "warehouse": {"path": f"{folder}/warehouse"},
            "lists": {"keep_seen": split.keep_seen},
        }
        for key, rows in {"events": events, "items": split.items, "trust": split.trust}.items():
            if rows is not None:
                rows.to_parquet(path := Path(folder) / f"{key}.parquet", index=False)
                config[key] = {"path": str(path)}
        result = run(spark(), parse_config(config))
        return result.table("recommendations").select("user", "rank", "item").toPandas()


def pooled(splits: list[Split], lister: Lister) -> pd.Series:
    return pd.concat([protocol.ndcgs(each.test, lister(each), each.k) for each in splits])


def tuned_peers(name: str, splits: list[Split]) -> Iterator[str]:
    logs = {id(split): peers.Log(split) for split in splits}
    for title, settings in PEERS.items():
        if title == "The user's own counts" and name != REPEATS:
            yield ""
            continue
        scores = (
            pooled(splits, lambda s, peer=peer: peer(logs[id(s)])).mean() for peer in settings
        )
        yield f"{max(scores):.4f}"


def periods(with_peers: bool) -> None:
    header(["NDCG@10", "trustrec", "Standard error", *(PEERS if with_peers else ())])
    for name in (*protocol.DATED, REPEATS):
        splits = protocol.periods(name)
        ours = pooled(splits, library)
        others = tuned_peers(name, splits) if with_peers else ()
        row(name, f"{ours.mean():.4f}", f"{ours.sem():.4f}", *others)


def job_on_events(_: bool) -> None:
    header(["NDCG@10 of users with a history", "The job", "The library", "Error of the difference"])
    for name in ("retail", REPEATS, "lastfm", "beauty"):
        splits = [
            split._replace(test=split.test[split.test.user.isin(split.train.user)])
            for split in protocol.periods(name)
        ]
        ours, plain = pooled(splits, partial(job, name)), pooled(splits, library)
        error = pd.Series(ours.to_numpy() - plain.to_numpy()).sem()
        row(name, f"{ours.mean():.4f}", f"{plain.mean():.4f}", f"{error:.4f}")


def published(_: bool) -> None:
    header(["Published split", "Recall@20", "NDCG@20", "Fit and lists"])
    for name in ("gowalla", "yelp_friends"):
        split = protocol.published(name)
        seconds, lists = timed(partial(library, split))
        hits = lists.merge(split.test).groupby("user").size()
        recall = hits.div(split.test.groupby("user").size(), fill_value=0).mean()
        ndcg = protocol.ndcgs(split.test, lists, split.k).mean()
        row(name, f"{recall:.4f}", f"{ndcg:.4f}", f"{seconds:.0f} s")


def new_items(_: bool) -> None:
    header(["NDCG@10 among new items", "trustrec", "Tag cosine"])
    for name in ("beauty", "ml1m"):
        listers = library, lambda split: peers.tag_cosine(peers.Log(split))
        row(name, *(f"{pooled([protocol.new_items(name)], each).mean():.4f}" for each in listers))


SECTIONS = {
    "periods": periods,
    "job": job_on_events,
    "published": published,
    "new_items": new_items,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for section in options.sections:
        SECTIONS[section](not options.no_peers)
