"""Times reading and deriving, each as a multiple of one plain Spark pass over the same rows.

python benchmarks/inputs.py [--rows 10000000]
"""

import argparse
import tempfile
import time

from pyspark.sql import functions as F

from trustrec_spark import pseudo_ratings, weighted_ratings
from trustrec_spark.cli.session import spark_session
from trustrec_spark.config.loading import parse_config
from trustrec_spark.inputs.load import load_inputs


def skewed(size, power, seed):
    return (F.pow(F.rand(seed), power) * size).cast("long")


def events_of(spark, rows):
    return spark.range(rows).select(
        skewed(200_000, 1.5, 1).alias("user"),
        skewed(30_000, 2, 2).alias("item"),
        F.ceil(F.rand(3) * 5).cast("double").alias("rating"),
        F.timestamp_seconds(1_500_000_000 + skewed(1e8, 1, 4)).alias("timestamp"),
        F.concat(F.lit("tag"), skewed(500, 3, 5)).alias("tag"),
    )


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def drain(frame):
    frame.write.format("noop").mode("overwrite").save()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=10_000_000, help="ratings; events are twice this"
    )
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:

        def config(path):
            return parse_config({"ratings": {"path": path}}, folder=folder)

        def load(path):
            with load_inputs(spark, config(path)):
                pass

        with spark_session(config("ratings")) as spark:
            events_of(spark, rows).drop("tag").write.parquet(f"{folder}/ratings")
            events_of(spark, 2 * rows).drop("rating").write.parquet(f"{folder}/events")
            ratings, events = (spark.read.parquet(f"{folder}/{n}") for n in ("ratings", "events"))
            ratings.write.csv(f"{folder}/text", header=True)
            # Start the Python workers, which a run has started anyway.
            drain(spark.range(100).mapInArrow(lambda batches: batches, "id long"))
            text = spark.read.csv(f"{folder}/text", schema=ratings.schema, header=True)
            comparisons = {
                "distinct pairs of the ratings": (
                    lambda: drain(ratings.select("user", "item").distinct()),
                    {
                        "load Parquet ratings": lambda: load("ratings"),
                        "weighted ratings": lambda: drain(
                            weighted_ratings(ratings, distinct_pairs=True)
                        ),
                    },
                ),
                "read the CSV": (lambda: drain(text), {"load CSV ratings": lambda: load("text")}),
                "group the events by pair": (
                    lambda: drain(events.groupBy("user", "item").agg(F.max("timestamp"))),
                    {
                        "pseudo-ratings, times": lambda: drain(pseudo_ratings(events.drop("tag"))),
                        "pseudo-ratings, times and tags": lambda: drain(pseudo_ratings(events)),
                    },
                ),
            }
            for plain, (baseline, stages) in comparisons.items():
                unit = seconds(baseline)
                print(f"{plain:<36}{unit:6.1f} s", flush=True)
                for name, work in stages.items():
                    taken = seconds(work)
                    print(f"  {name:<34}{taken:6.1f} s {taken / unit:5.1f}×", flush=True)


if __name__ == "__main__":
    main()
