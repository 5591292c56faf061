"""Seeded synthetic data for the speed benchmarks, as Parquet in a scratch folder."""

from pathlib import Path
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import Synthetic
from trustrec_spark.evaluation.splits import divide, time_split


class Workload(NamedTuple):
    spark: SparkSession
    folder: Path
    ratings: int  # with one user for every 50, and at most 30,000 items
    seed: int

    @property
    def world(self) -> Synthetic:
        return Synthetic(
            users=self.ratings // 50, items=min(30_000, self.ratings // 100), seed=self.seed
        )

    def stored(self, name: str, make) -> DataFrame:  # type: ignore[no-untyped-def]
        """Written on first use."""
        path = self.folder / name
        if not (path / "_SUCCESS").exists():
            make().write.mode("overwrite").parquet(str(path))
        return self.spark.read.parquet(str(path))

    def log(self) -> DataFrame:
        """In time order, so that no user's rows lie together."""
        return self.stored(
            "ratings",
            lambda: self.world.frame(self.spark, "ratings", self.ratings).orderBy("timestamp"),
        )

    def split(self) -> tuple[DataFrame, DataFrame]:
        """The earliest 80%, and the rest."""
        train, test = (
            self.stored(
                name, lambda side=side: divide(self.log(), time_split(self.log(), 0.2))[side]
            )  # type: ignore[arg-type]
            for side, name in enumerate(("train", "test"))
        )
        return train, test

    def trust(self) -> DataFrame:
        return self.stored(
            "trust", lambda: self.world.frame(self.spark, "trust", self.ratings // 2)
        )
