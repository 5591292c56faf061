"""The kernels without Spark, beside implicit and Surprise: python benchmarks/single_machine.py

Everything gets one core. Surprise gets a fiftieth of the users, or it would take hours.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"


import numpy as np
import pyarrow.compute as pc
from harness import header, row, timed
from implicit.als import AlternatingLeastSquares
from protocol import K
from surprise import Dataset, Reader, SVDpp

from trustrec_spark import TrustSVD
from trustrec_spark.blocks.in_memory import packed_in_memory
from trustrec_spark.numerics.item_index import Rules
from trustrec_spark.tools.synthetic import Synthetic


def versus(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, f"{ours:.2f} s", peer, f"{theirs:.1f} s", f"{theirs / ours:.1f}×")


def main() -> None:
    ratings = (
        Synthetic(users=200_000, items=30_000, seed=0)
        .table("ratings", 8_000_000)
        .drop(["timestamp"])
    )
    sample = ratings.filter(pc.less(ratings["user"], 4000))
    few, data = packed_in_memory(sample), packed_in_memory(ratings)
    TrustSVD(maxIter=2).fitPacked(few)  # compile
    header(["Work", "trustrec", "Peer", "Peer's time", "Ratio"])

    rows = Dataset.load_from_df(sample.to_pandas(), Reader()).build_full_trainset()
    ours, _ = timed(lambda: TrustSVD(objective="rating", rank=20).fitPacked(few))
    versus(
        f"SVD++, rank 20, {len(sample):,} ratings",
        ours,
        "Surprise",
        timed(lambda: SVDpp(cache_ratings=True).fit(rows))[0],
    )

    (block,) = data.blocks.collect(lambda block, _: block, None)
    matrix = block.history.matrix.to_scipy(len(data.catalog))
    peer = AlternatingLeastSquares(
        factors=64, iterations=10, regularization=100, alpha=3, num_threads=1
    )
    ours, model = timed(lambda: TrustSVD(objective="ranking", rank=64).fitPacked(data))
    versus(
        "Ranking fit, rank 64, 8 million",
        ours,
        "implicit",
        timed(lambda: peer.fit(matrix, show_progress=False))[0],
    )

    search, users = model._ranker().search(Rules()), np.flatnonzero(block.history.lengths)
    batches = [block.take(each) for each in np.array_split(users, len(users) // 8192)]
    versus(
        "Top-10 for all, seen removed",
        timed(lambda: [search(each, K, each.history.matrix) for each in batches])[0],
        "implicit",
        timed(lambda: peer.recommend(np.arange(len(block)), matrix, N=K))[0],
    )


if __name__ == "__main__":
    main()
