"""The kernels without Spark, beside implicit and Surprise: python benchmarks/single_machine.py

Everything gets one core. Surprise gets a fiftieth of the users, or it would take hours.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import re

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import header, row, timed
from implicit.als import AlternatingLeastSquares
from protocol import K
from surprise import Dataset, Reader, SVDpp

from trustrec_spark import TrustSVD
from trustrec_spark.engine import census, packing
from trustrec_spark.engine.blocks import DriverBlocks
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.kernels import users
from trustrec_spark.kernels.catalogue import catalogue_of
from trustrec_spark.kernels.topn import top_n
from trustrec_spark.pipeline.synthetic import Synthetic


def one_block(ratings: pa.Table) -> PackedRatings:
    items = pc.unique(ratings["item"]).sort()
    block = packing.build_block(
        packing.rating_letters(ratings, 1), packing.Layout(1, items, items[:0])
    )
    blocks = DriverBlocks(spark=None, count=1, blocks=[block])
    found = census.take(blocks, len(items), (1.0, 5.0))
    return PackedRatings(blocks, None, None, items, found.trustee_ids, found.profile, False)


def versus(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, f"{ours:.2f} s", peer, f"{theirs:.1f} s", f"{theirs / ours:.1f}×")


def main() -> None:
    ratings = (
        Synthetic(users=200_000, items=30_000, seed=0)
        .table("ratings", 8_000_000)
        .drop(["timestamp"])
    )
    sample = ratings.filter(pc.less(ratings["user"], 4000))
    few, data = one_block(sample), one_block(ratings)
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

    (block,) = data.blocks.blocks
    matrix = block.history.matrix(len(data.item_ids))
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
    solving, (vectors, _) = timed(lambda: model._ranker().queries(block))
    listing, _ = timed(
        lambda: top_n(vectors, catalogue_of(items, vectors[::200]), K, block.history)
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
        **{name: value for name, value in users.sweep.targetoptions.items() if name != "nopython"}
    )(users.sweep.py_func)
    fresh.compile(users.sweep.signatures[0])  # cached code cannot be inspected
    code = fresh.inspect_asm(fresh.signatures[0])
    packed, single = (len(re.findall(rf"vfn?m(?:add|sub)\d+{kind}s", code)) for kind in "ps")
    print(f"The training kernel has {packed} vector and {single} scalar fused multiply-adds (x86).")


if __name__ == "__main__":
    main()
