"""How cost grows, and the awkward shapes: python benchmarks/scale.py [CASE ...]

Memory is the peak resident size, read from /proc, so this needs Linux.
"""

import argparse
import tempfile
from pathlib import Path

import psutil
from harness import compute, header, row, session, timed
from protocol import K
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from workload import Workload

from trustrec_spark import TrustSVD
from trustrec_spark.tools.synthetic import Synthetic


def peaks(processes: list[psutil.Process]) -> int:
    """The largest peak in MB since the last call."""
    largest = 0
    for process in processes:
        status = Path(f"/proc/{process.pid}/status")
        if status.exists():
            largest = max(largest, int(status.read_text().partition("VmHWM:")[2].split()[0]) >> 10)
            status.with_name("clear_refs").write_text("5")
    return largest


def measure(case: str, ratings: DataFrame, trust: DataFrame | None = None, **params: int) -> None:
    def memory() -> tuple[int, int]:
        children = psutil.Process().children(recursive=True)
        workers = [
            child
            for child in children
            if child.name().startswith("python") and child.status() != "zombie"
        ]
        return peaks([psutil.Process()]), peaks(workers)

    memory()
    fit, model = timed(lambda: TrustSVD(trust=trust, **params).fit(ratings))
    top, _ = timed(lambda: compute(model.recommendForAllUsers(K)))
    summary = model.summary
    rounds = max(each.index for each in summary.rounds)
    size = f"{summary.ratings:,} × {summary.users:,} × {summary.items:,}"
    row(
        case,
        size,
        rounds,
        f"{sum(each.seconds for each in summary.rounds if each.index == rounds):.1f} s",
        f"{fit:.0f} s",
        f"{top:.1f} s",
        f"{(fit + top) / summary.ratings * 1e6:.2f}",
        *memory(),
    )


def main() -> None:
    cases = ["10m", "skew", "items", "100m"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the generated data for reruns"
    )
    options = parser.parse_args()
    cases = options.cases or cases
    with tempfile.TemporaryDirectory() as scratch:
        data = Workload(session("10g"), options.keep or Path(scratch), 10_000_000, 0)
        spark = data.spark

        def generated(name: str, ratings: int, users: int, items: int) -> DataFrame:
            world = Synthetic(users=users, items=items, seed=0)
            return data.stored(
                name, lambda: world.frame(spark, "ratings", ratings).drop("timestamp")
            )

        usual = generated("10m", 10_000_000, 200_000, 30_000)
        compute(TrustSVD(numUserBlocks=2, maxIter=2).fit(usual.where("user % 50 = 0")).lists(K))
        header(
            [
                "Case",
                "Ratings × users × items",
                "Rounds",
                "The last round",
                "Fit",
                "Top-10",
                "µs per rating",
                "Driver's Python, MB",
                "Largest worker, MB",
            ]
        )
        if "10m" in cases:
            measure("10 million", usual)
            measure("10 million, rounds in the tasks", usual, numUserBlocks=2)
        if "100m" in cases:
            measure("100 million", generated("100m", 100_000_000, 2_000_000, 30_000))
        if "skew" in cases:
            fans = spark.range(1, 1_000_001).select(
                F.col("id").alias("truster"), F.lit(0).alias("trustee")
            )
            measure("A user with a million followers", usual, fans)
        if "items" in cases:
            # One user has half of the items, and a few others the rest, so that every item occurs.
            everything = spark.range(1_000_000).selectExpr(
                "if(id % 2 = 0, -1, id % 200000) AS user", "id AS item", "3D AS rating"
            )
            wide = generated("items", 10_000_000, 200_000, 1_000_000).union(everything)
            measure("A million items; a user with 500,000", wide)
            measure("The same, two rounds in the tasks", wide, numUserBlocks=2, maxIter=2)


if __name__ == "__main__":
    main()
