"""This checkout beside an earlier commit, in one run: python benchmarks/versions.py COMMIT

The two take turns, each in a process of its own, on the data and the work of speed.py. A time is
the least over the turns, since a busy machine only adds. `--scores` compares fold 0 instead.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import protocol
from harness import compute, header, row, session, timed
from workload import Workload

from trustrec_spark import Candidates, TrustSVD, evaluate, parse_config, run

ROOT = Path(__file__).parents[1]


def seconds(data: Workload) -> Iterator[tuple[str, float]]:
    (train, test), k = data.split(), protocol.K
    few = train.where("user % 50 = 0")
    for blocks in (None, 2):  # compile, and start the workers
        compute(TrustSVD(numUserBlocks=blocks, maxIter=2).fit(few).lists(k, reasons="counts"))
    fit, model = timed(lambda: TrustSVD().fit(train))
    yield "Default fit", fit
    works = {
        f"{objective.capitalize()} fit, rank {rank}{place}": partial(
            TrustSVD(objective=objective, rank=rank, numUserBlocks=blocks).fit, train
        )
        for blocks, place in ((None, ""), (2, ", on the executors"))
        for objective, rank in (("rating", 32), ("ranking", 64))
    }
    allowed = Candidates(allow=data.spark.range(30_000).selectExpr("id item").where("id % 3 > 0"))
    frames = {
        "Top-10 for all users": partial(model.recommendForAllUsers, k),
        "With an allow-list": partial(model.recommendForAllUsers, k, allowed),
        "Flat lists with reasons": partial(model.lists, k, reasons="names"),
        "`transform`": partial(model.transform, test),
    }
    for name, work in works.items():
        yield name, timed(work)[0]
    for name, make in frames.items():
        yield name, min(timed(lambda make=make: compute(make()))[0] for _ in range(2))  # type: ignore[misc]
    outputs = model.transform(test), model.recommendForUserSubset(test, k)
    yield "`evaluate`", timed(lambda: evaluate(*outputs).collect())[0]
    shutil.rmtree(data.folder / "warehouse", ignore_errors=True)
    config = parse_config({"ratings": {"path": "ratings"}}, folder=data.folder)
    yield "The whole job", timed(lambda: run(data.spark, config))[0]


def scores(data: Workload) -> Iterator[tuple[str, float]]:
    cases = [(name, False) for name in dict.fromkeys([*protocol.RATED, *protocol.RANKED])]
    data.spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
    for name, newcomers in [*cases, *((name, True) for name in protocol.SOCIAL)]:
        split = protocol.split(name, 0, newcomers)
        train, test, trust = (None if f is None else data.spark.createDataFrame(f) for f in split)
        model = TrustSVD(trust=trust).fit(train)
        if name in protocol.RATED and not newcomers:
            yield f"RMSE, {name}", protocol.rmse(split, model.transform(test).toPandas())
        if name in protocol.RANKED:
            lists = model.lists(protocol.K, test).toPandas()
            yield f"NDCG, {name}{' newcomers' * newcomers}", protocol.ndcg(split.test, lists)


def measured(checkout: Path, folder: Path, options: list[str]) -> dict[str, float]:
    command = [sys.executable, __file__, "", "--keep", str(folder), *options]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    # Workers import from the current folder first.
    done = subprocess.run(
        command, env=environment, cwd=checkout, check=True, stdout=subprocess.PIPE
    )
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--scores", action="store_true")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated data")
    options = parser.parse_args()
    if not options.commit:  # one turn of one side
        data = Workload(session(), options.keep, 10_000_000, 0)
        print(json.dumps(dict((scores if options.scores else seconds)(data))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(scratch, "earlier")
        subprocess.run(["git", "clone", "-q", ROOT, earlier], check=True)
        subprocess.run(["git", "-C", earlier, "checkout", "-q", options.commit], check=True)
        folder, passed = (options.keep or Path(scratch)).resolve(), ["--scores"] * options.scores
        turns = [
            [measured(checkout, folder, passed) for checkout in (earlier, ROOT)]
            for _ in range(1 if options.scores else options.turns)
        ]
    header(["", options.commit, "This checkout", "Difference" if options.scores else "Ratio"])
    for name in turns[0][0]:
        old, new = (min(turn[side][name] for turn in turns) for side in (0, 1))
        if options.scores:
            row(name, f"{old:.4f}", f"{new:.4f}", f"{new - old:+.4f}")
        else:
            row(name, f"{old:.1f} s", f"{new:.1f} s", f"{new / old:.2f}")


if __name__ == "__main__":
    main()
