"""UPCC, IPCC and WSRec beside Surprise's KNNWithMeans, and the memory of their workers.

    python benchmarks/neighbourhood.py movielens ciao largest 10m

Each time is a fit and the prediction of a fifth of the ratings, in a warm session. `largest` has as
many users as Surprise's dense matrices leave room for in --surprise-gb.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import surprise
from pyspark.sql import functions as F

from trustrec_spark import IPCC, UPCC, WSRec
from trustrec_spark.cli.session import spark_session
from trustrec_spark.config.loading import parse_config

MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
SURPRISE_BYTES_PER_PAIR = 7 * 8  # its Pearson similarity fills seven n × n matrices


def generated(spark, folder, users, items, ratings):
    user, item = (
        F.floor(F.pow(F.rand(seed), p) * n) for seed, p, n in ((1, 1.5, users), (2, 2, items))
    )
    pairs = spark.range(ratings).select(user.alias("user"), item.alias("item")).distinct()
    taste = F.cos(F.col("user") + F.col("item")) + F.sin(F.col("item") * 7) / 2 + F.randn(3) / 2
    rating = F.greatest(F.lit(1.0), F.least(F.lit(5.0), F.rint(3.3 + taste)))
    path = f"{folder}/{ratings}"
    pairs.withColumns({"rating": rating, "fold": F.floor(F.rand(4) * 5)}).write.parquet(path)
    return spark.read.parquet(path)


def ours(kind, train, test):
    start = time.perf_counter()
    predicted = kind().fit(train).transform(test)
    (rmse,) = predicted.agg(F.sqrt(F.avg((F.col("prediction") - F.col("rating")) ** 2))).first()
    return time.perf_counter() - start, rmse


def theirs(user_based, train, test):
    """From pandas frames that are already in memory."""
    start = time.perf_counter()
    reader = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
    options = {"name": "pearson", "user_based": user_based, "min_support": 2}
    model = surprise.KNNWithMeans(k=10, sim_options=options, verbose=False)
    model.fit(surprise.Dataset.load_from_df(train, reader).build_full_trainset())
    errors = [p.est - p.r_ui for p in model.test(test.itertuples(index=False))]
    return time.perf_counter() - start, np.sqrt(np.mean(np.square(errors)))


def peak_worker_mb():
    """The most that any Python worker of this session has held since it started (Linux)."""
    peaks, waiting = [0], [os.getpid()]
    while waiting:
        process = Path(f"/proc/{waiting.pop()}")
        try:
            for children in process.glob("task/*/children"):
                waiting += children.read_text().split()
            if b"pyspark.daemon" in (process / "cmdline").read_bytes():
                peaks.append(int((process / "status").read_text().split("VmHWM:")[1].split()[0]))
        except OSError:
            continue  # it has just ended
    return max(peaks) >> 10


def compare(name, ratings, largest_side):
    train, test = (
        ratings.where(c).select("user", "item", "rating") for c in ("fold != 0", "fold = 0")
    )
    rows, users, items = ratings.agg(F.count("*"), *map(F.count_distinct, ("user", "item"))).first()
    print(f"{name}: {rows:,} ratings, {users:,} users, {items:,} items", flush=True)
    for kind, side in ((UPCC, users), (IPCC, items), (WSRec, None)):
        seconds, rmse = ours(kind, train, test)
        line = (
            f"  {kind.__name__:<6}{seconds:7.1f} s  RMSE {rmse:.4f}  worker {peak_worker_mb()} MB"
        )
        if side and side <= largest_side:
            peer, peer_rmse = theirs(kind is UPCC, train.toPandas(), test.toPandas())
            line += f"  | Surprise {peer:.1f} s  RMSE {peer_rmse:.4f}  | {peer / seconds:.1f}×"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["movielens", "ciao", "largest", "10m"])
    parser.add_argument(
        "--surprise-gb", type=float, default=MEMORY / 2e9, help="default: half of the machine"
    )
    arguments = parser.parse_args()
    side = int((arguments.surprise_gb * 1e9 / SURPRISE_BYTES_PER_PAIR) ** 0.5)
    sizes = {
        "largest": (side, side, 100 * side),
        "10m": (200_000, 30_000, 10_000_000),
    }
    with tempfile.TemporaryDirectory() as folder:
        config = parse_config({"ratings": {"path": "."}}, folder=folder)
        with spark_session(config) as spark:
            warm_up = generated(spark, folder, 100, 100, 2000)
            ours(WSRec, warm_up, warm_up)
            for name in arguments.sets:
                if name in sizes:
                    compare(name, generated(spark, folder, *sizes[name]), side)
                else:
                    path = Path(os.environ["TRUSTREC_DATA"], name, "ratings.parquet")
                    compare(name, spark.read.parquet(str(path)), side)


if __name__ == "__main__":
    main()
