"""Ten simulated nights on Ciao, with warm starts and without: python benchmarks/warm_start.py

Each night adds the next 1% of the ratings by time, which is far more than a real night of Ciao.
Needs TRUSTREC_DATA. Exits with 1 if warm starts take over half the rounds or lose 2% of NDCG.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from trustrec_spark.cli.session import spark_session
from trustrec_spark.config.loading import parse_config
from trustrec_spark.job.progress import Progress
from trustrec_spark.job.run import run

NIGHTS = 10
CIAO = Path(os.environ["TRUSTREC_DATA"], "ciao")


def ciao(warehouse, warm):
    tree = {
        "ratings": {"path": "ratings.parquet"},
        "trust": {"path": "trust.parquet"},
        "evaluation": {"holdout": 0.2},
        "model": {"warm_start": warm},
        "warehouse": {"path": str(warehouse)},
    }
    return parse_config(tree, folder=CIAO)


def night_ends():
    """The end of the night before the first, which starts cold on both sides, and of the ten."""
    times = pd.read_parquet(CIAO / "ratings.parquet").timestamp
    return [end.isoformat() for end in times.quantile(1 - np.arange(NIGHTS, -1, -1) / 100)]


def nights(spark, config, ends):
    last = set()
    for night, end in enumerate(ends):
        result = run(spark, config, as_of=end, progress=Progress(quiet=True))
        details, seconds = result.record.details, result.record.stage_seconds
        listed = set(result.table("recommendations").select("user", "item").collect())
        files = Path(config.warehouse.path).rglob("*.parquet")
        row = {
            "night": night,
            "start": details["start"].split(",")[0].split(":")[0],
            "rounds": len(details["rounds"]),
            "training_s": seconds["train"] + seconds["continue"],
            "ndcg": details["headline"]["ndcg"]["value"],
            "rmse": details["headline"]["rmse"]["value"],
            "lists_changed": 1 - len(listed & last) / len(listed),
            "stored_mb": sum(file.stat().st_size for file in files) / 1e6,
        }
        print(row, file=sys.stderr)
        last = listed
        if night:
            yield row


def main():
    with tempfile.TemporaryDirectory() as folder:
        configs = {side: ciao(Path(folder, side), side == "warm") for side in ("warm", "cold")}
        with spark_session(configs["warm"]) as spark:
            ends = night_ends()
            warm, cold = (pd.DataFrame(nights(spark, c, ends)) for c in configs.values())
    for table in (warm, cold):
        print(table.round(4).to_string(index=False), end="\n\n")
    means = pd.DataFrame(
        {"warm": warm.mean(numeric_only=True), "cold": cold.mean(numeric_only=True)}
    )
    means["ratio"] = means.warm / means.cold
    print(means.drop(["night", "stored_mb"]).round(4).to_string())
    return means.ratio["rounds"] > 0.5 or means.ratio["ndcg"] < 0.98


if __name__ == "__main__":
    sys.exit(int(main()))
