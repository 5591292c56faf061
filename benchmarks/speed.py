"""trustrec beside Spark ALS at its best, in one run: python benchmarks/speed.py [SECTION ...]

Every timing starts from Parquet and ends with every output row computed. Run it on an idle machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import als_job
from harness import compute, header, row, session, timed
from protocol import K, folder
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from workload import Workload

from trustrec_spark import Candidates, TrustSVD, evaluate, pseudo_ratings
from trustrec_spark.config.loading import load_config
from trustrec_spark.evaluation.metrics import find
from trustrec_spark.job.run import run

TRUSTREC = Path(sys.executable).with_name("trustrec")
SUBMIT = Path(__file__).parents[1] / "spark-submit.sh"


def versus(work: str, ours: float, theirs: float, note: str = "") -> None:
    row(work, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}×", note)


def fresh_job(data: Workload) -> Path:
    data.log()
    shutil.rmtree(data.folder / "warehouse", ignore_errors=True)
    config = data.folder / "job.toml"
    config.write_text('[ratings]\npath = "ratings"\n[warehouse]\npath = "warehouse"\n')
    return config


def started_anew(data: Workload) -> dict[str, float]:
    """The job in a process of its own, with the start of Java and of the embedded catalog."""
    commands = {"`trustrec run`": [TRUSTREC, "run"], "`spark-submit.sh`": [SUBMIT]}
    environment = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    seconds = {}
    for name, command in commands.items():
        call = partial(subprocess.run, [*command, fresh_job(data)], env=environment)
        seconds[name], _ = timed(partial(call, check=True, capture_output=True))
    return seconds


def our_job(data: Workload) -> tuple[float, str]:
    config = fresh_job(data)
    seconds, result = timed(lambda: run(data.spark, load_config(config)))
    scores = (find(result.metrics, "trustsvd", name) for name in ("rmse", "ndcg"))
    stages = ", ".join(f"{name} {value:.1f}" for name, value in result.record.stage_seconds.items())
    return seconds, "RMSE {:.4f}, NDCG {:.4f}; ".format(
        *(score.value for score in scores if score)
    ) + stages


def against_als(data: Workload) -> None:
    train, test = data.split()
    blas = data.spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()  # type: ignore[union-attr]
    als_job.explicit(train.where("user % 20 = 0"), 2, rounds=1)  # the JVM warms up for ALS too
    trials = {n: timed(lambda n=n: als_job.explicit(train, n, rounds=3))[0] for n in (2, 10)}  # type: ignore[misc]
    blocks = min(trials, key=lambda n: trials[n])
    print(f"ALS uses {blas} and {blocks} blocks. Seconds for three iterations, by blocks: {trials}")

    rating, rater = timed(lambda: TrustSVD(objective="rating", rank=32).fit(train))
    ranking, ranker = timed(lambda: TrustSVD(objective="ranking", rank=64).fit(train))
    top, _ = timed(lambda: compute(ranker.recommendForAllUsers(K)))
    known = rater.predict(test).where("NOT fallback")  # the rows that ALS can predict
    ours = als_job.overall(evaluate(test, ranker.recommendForUserSubset(test, K)))
    ours |= als_job.overall(evaluate(known))
    job, job_note = our_job(data)
    in_tasks = {
        objective: timed(
            partial(TrustSVD(objective=objective, rank=rank, numUserBlocks=2).fit, train)
        )[0]
        for objective, rank in (("rating", 32), ("ranking", 64))
    }
    anew = started_anew(data)

    als_rating, als_rater = timed(lambda: als_job.explicit(train, blocks))
    als_ranking, als_ranker = timed(lambda: als_job.implicit(train, blocks))
    als_top, _ = timed(lambda: compute(als_ranker.recommendForAllUsers(K)))
    assessing, theirs = timed(lambda: als_job.assess(als_rater, als_ranker, train, test))
    header(["Work", "trustrec", "ALS", "Ratio", "Quality, ours and ALS's"])
    versus(
        "Rating fit, rank 32", rating, als_rating, f"RMSE {ours['rmse']:.4f}, {theirs['rmse']:.4f}"
    )
    versus(
        "Ranking fit, rank 64",
        ranking,
        als_ranking,
        f"NDCG {ours['ndcg']:.4f}, {theirs['ndcg']:.4f}",
    )
    versus("Top-10 for all users", top, als_top)
    publishing, _ = timed(lambda: als_job.publish(data.log(), blocks, data.folder / "als"))
    als_whole = als_rating + als_ranking + assessing + publishing
    versus("The whole job", job, als_whole, job_note)
    for name, seconds in anew.items():
        versus(f"The whole job from {name}", seconds, als_whole)
    versus("Rating fit, rounds in the tasks", in_tasks["rating"], als_rating)
    versus("Ranking fit, rounds in the tasks", in_tasks["ranking"], als_ranking)


def lists_only(data: Workload) -> None:
    """The rows about lists, in a quarter of the time, with the blocks that suit ALS here."""
    (train, test), few = data.split(), "user % 20 = 0"
    fit = partial(TrustSVD, objective="ranking", rank=64)
    als_job.implicit(train.where(few), 2)  # both sides warm up
    compute(fit(numUserBlocks=2).fit(train.where(few)).recommendForAllUsers(K))
    header(["Work", "trustrec", "ALS", "Ratio", ""])
    ours, model = timed(lambda: fit().fit(train))
    top, _ = timed(lambda: compute(model.recommendForAllUsers(K)))
    in_tasks, _ = timed(lambda: fit(numUserBlocks=2).fit(train))
    theirs, als = timed(lambda: als_job.implicit(train, 10))
    versus("Ranking fit, rank 64", ours, theirs)
    versus("Ranking fit, rounds in the tasks", in_tasks, theirs)
    versus("Top-10 for all users", top, timed(lambda: compute(als.recommendForAllUsers(K)))[0])
    scores = als_job.overall(evaluate(test, model.recommendForUserSubset(test, K)))
    print(f"\nOur NDCG is {scores['ndcg']:.4f}.")


def small(data: Workload) -> None:
    header(
        [
            "Default fit",
            "trustrec",
            "ALS's two fits, same ranks",
            "Ratio",
            "ALS at its default rank",
        ]
    )
    for name in ("filmtrust", "ciao"):
        ratings, trust = (
            data.spark.read.parquet(str(folder(name) / f"{part}.parquet"))
            for part in ("ratings", "trust")
        )

        def als(first: int, second: int, ratings: DataFrame = ratings) -> float:
            return timed(
                lambda: (als_job.explicit(ratings, 2, first), als_job.implicit(ratings, 2, second))
            )[0]

        ours = min(timed(lambda r=ratings, t=trust: TrustSVD(trust=t).fit(r))[0] for _ in range(2))  # type: ignore[misc]
        at_default = min(als(10, 10) for _ in range(2))
        versus(name, ours, als(14, 62), f"{at_default / ours:.1f}×")


def controls(data: Workload) -> None:
    """Each takes turns with plain top-10, since a machine's speed drifts by more than they cost."""
    train, test = data.split()
    model = TrustSVD().fit(train)
    items = data.spark.range(30_000).selectExpr("id AS item", "id % 20 AS category")
    dismissed = data.stored("dismissed", lambda: test.dropDuplicates(["user"]))

    def top(**candidates: Any) -> Callable[[], DataFrame]:
        return partial(model.recommendForAllUsers, K, Candidates(**candidates))

    works = {
        "Allow-list and block-list": top(
            allow=items.where("item % 3 > 0"), block=items.where("item % 7 = 0")
        ),
        "At most 2 per category": top(categories=items, maxPerCategory=2),
        "One exclusion per user": top(exclude=dismissed),
        "Flat lists with predicted ratings": partial(model.lists, K),
        "The same with reasons": partial(model.lists, K, reasons="names"),
    }
    header(["Work", "Times plain top-10: the median of five turns", "Lowest", "Highest"])
    for name, work in works.items():
        turns = (
            [timed(lambda make=make: compute(make()))[0] for make in (work, top())]  # type: ignore[misc]
            for _ in range(5)
        )
        ratios = sorted(ours / plain for ours, plain in turns)
        row(name, *(f"{ratios[at]:.2f}" for at in (2, 0, -1)))


def rest(data: Workload) -> None:
    spark, (train, test), trust = data.spark, data.split(), data.trust()
    events = data.stored("events", lambda: data.world.frame(spark, "events", 2 * data.ratings))
    fit, model = timed(lambda: TrustSVD().fit(train))
    top = min(timed(lambda: compute(model.recommendForAllUsers(K)))[0] for _ in range(2))
    header(["Work", "Seconds", "Against", "Ratio"])
    bases = {"the default fit": fit, "plain top-10": top}

    def report(work: str, base: str, action: Callable[[], object], repeats: int = 1) -> None:
        seconds = min(timed(action)[0] for _ in range(repeats))
        row(work, f"{seconds:.1f}", f"{base} ({bases[base]:.1f} s)", f"{seconds / bases[base]:.2f}")

    ten = spark.range(10).select(F.col("id").alias("user"))
    report(
        "Lists for ten users",
        "plain top-10",
        lambda: model.recommendForUserSubset(ten, K).collect(),
        2,
    )
    report(
        "`transform` of the held-out fifth",
        "the default fit",
        lambda: compute(model.transform(test)),
    )
    report(
        "`evaluate`, with predicting and listing",
        "the default fit",
        lambda: evaluate(model.transform(test), model.recommendForUserSubset(test, K)).collect(),
    )
    as_text = data.stored(
        "text",
        lambda: train.withColumns(
            {name: F.concat(F.lit(f"{name}-"), name) for name in ("user", "item")}
        ),
    )
    report("Fit with text ids", "the default fit", lambda: TrustSVD().fit(as_text))
    trusting = []
    report(
        f"Fit with {data.ratings // 2:,} trust edges",
        "the default fit",
        lambda: trusting.append(TrustSVD(trust=trust).fit(train)),
    )
    report(
        "Top-10 with those edges",
        "plain top-10",
        lambda: compute(trusting[0].recommendForAllUsers(K)),
    )
    report(
        f"Pseudo-ratings of {2 * data.ratings:,} tagged events",
        "the default fit",
        lambda: compute(pseudo_ratings(events)),
    )
    report(
        "`trustrec --help`",
        "plain top-10",
        lambda: subprocess.run([TRUSTREC, "--help"], check=True, capture_output=True),
        3,
    )


SECTIONS = {
    "als": against_als,
    "lists": lists_only,
    "small": small,
    "controls": controls,
    "rest": rest,
    "job": lambda data: print(*our_job(data), started_anew(data)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--ratings", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the generated data for reruns"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Workload(session(), options.keep or Path(scratch), options.ratings, options.seed)
        few = data.split()[0].where("user % 50 = 0")
        compute(TrustSVD(numUserBlocks=2, maxIter=2).fit(few).lists(K, reasons="counts"))  # compile
        for name in options.sections or ["als", "small", "controls", "rest"]:
            SECTIONS[name](data)  # type: ignore[operator]


if __name__ == "__main__":
    main()
