"""The files below an input, with their sizes and times."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F


@dataclass(frozen=True)
class Listing:
    spark: SparkSession
    patterns: list[str]
    stamps: dict[str, tuple[int, int] | None]  # size and time by file; None if it has no bytes

    @classmethod
    def of(cls, spark: SparkSession, patterns: list[str]) -> "Listing":
        """No file is opened, since its `content` is not selected."""
        found = spark.read.load(patterns, "binaryFile", recursiveFileLookup=True)
        rows = found.select("path", "length", F.unix_micros("modificationTime")).collect()
        # Spark lists files of no bytes but leaves them out of every scan, this one too.
        scanned = {_plain(path): (size, time) for path, size, time in rows}
        files = sorted(map(unquote, found.inputFiles()))
        data = (file for file in files if not file.rpartition("/")[2].startswith("_"))
        return cls(spark, patterns, {file: scanned.get(_plain(file)) for file in data})

    def rewritten(self) -> bool:
        """Whether a file has since been changed or deleted. New files do not count."""
        try:
            now = Listing.of(self.spark, self.patterns)
        except AnalysisException as error:
            if "PATH_NOT_FOUND" not in str(error):
                raise
            return True
        return not self.stamps.items() <= now.stamps.items()


def escaped(path: str) -> str:
    """Spark reads every path as a glob."""
    return re.sub(r"[][{}*?]", r"\\\g<0>", path)


def _plain(file: str) -> str:
    """Spark writes both file:/a and file:///a."""
    return re.sub(":/+", ":/", file, count=1)
