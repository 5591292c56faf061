"""The kernels without Spark, beside implicit and Surprise: python benchmarks/single_machine.py

Everything gets one core. Surprise gets a fiftieth of the users, or it would take hours.
"""

import os

from trustrec_spark.blocks.in_memory import packed_in_memory

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import re

import numba
import numpy as np
import pyarrow.compute as pc
from harness import header, row, timed
from implicit.als import AlternatingLeastSquares
from protocol import K
from surprise import Dataset, Reader, SVDpp

from trustrec_spark import TrustSVD
from trustrec_spark.numerics.item_index import index_of
from trustrec_spark.numerics.top_n import top_n
from trustrec_spark.tools.synthetic import Synthetic
from trustrec_spark.trustsvd import user_solver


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

    items = model._ranker().item_vectors()
    solving, queries = timed(lambda: model._ranker().queries(block))
    listing, _ = timed(
        lambda: top_n(queries, index_of(items, queries.vectors[::200]), K, block.history.matrix)
    )
    versus(
        "Top-10 for all, seen removed",
        solving + listing,
        "implicit",
        timed(lambda: peer.recommend(np.arange(len(block)), matrix, N=K))[0],
    )

    square = np.ones((2000, 2000), np.float32)
    peak = 2 * 2000**3 / min(timed(lambda: square @ square)[0] for _ in range(3)) / 1e9
    full = 2 * 64 * len(block) * len(items) / listing / 1e9
    print(
        f"\nA full product in top-N's time is {full:.0f} GFLOP/s: "
        f"{full / peak:.0%} of the {peak:.0f} that BLAS reaches."
    )

    fresh = numba.njit(
        **{
            name: value
            for name, value in user_solver.sweep.targetoptions.items()
            if name != "nopython"
        }
    )(user_solver.sweep.py_func)
    fresh.compile(user_solver.sweep.signatures[0])  # cached code cannot be inspected
    code = fresh.inspect_asm(fresh.signatures[0])
    packed, single = (len(re.findall(rf"vfn?m(?:add|sub)\d+{kind}s", code)) for kind in "ps")
    print(f"The training kernel has {packed} vector and {single} scalar fused multiply-adds (x86).")


if __name__ == "__main__":
    main()
