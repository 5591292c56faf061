"""Saving and loading, with nothing but Spark's own readers and writers, so that any path works.

    metadata/      one line of JSON for each save; the highest `generation` counts
    data-0/, data-1/   Parquet tables

A save fills the data folder that is not in use, then appends its line. Until that one small file
appears, readers get the old model whole.
"""

import json
import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import __version__
from trustrec_spark.errors import InputError
from trustrec_spark.models.params import Configurable

FORMAT = 1


class Storable(Configurable, MLReadable, MLWritable):
    @abstractmethod
    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        """What to store besides the Params: facts as JSON, and tables."""

    @classmethod
    @abstractmethod
    def _restored(
        cls, params: dict[str, Any], facts: dict[str, Any], tables: dict[str, DataFrame]
    ) -> Any:
        """The inverse of `_contents`."""

    def write(self) -> MLWriter:
        return _Writer(self)

    def save(self, path: Any) -> None:
        self.write().save(path)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)

    @classmethod
    def load(cls, path: Any) -> Any:
        return cls.read().load(path)


def _public_name(kind: type) -> str:
    """pyspark.ml imports a Pipeline's stages by this name, so it must outlive our file layout."""
    return f"trustrec_spark.{kind.__name__}"


def _if_present(read: Callable[[], list[Any]]) -> list[Any]:
    try:
        return read()
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        return []


def _latest(spark: SparkSession, path: str) -> dict[str, Any]:
    lines = _if_present(lambda: spark.read.text(f"{path}/metadata").collect())
    return max(
        (json.loads(line[0]) for line in lines),
        key=lambda saved: saved.get("generation", 0),
        default={},
    )


class _Writer(MLWriter):
    def __init__(self, instance: Storable) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: Any) -> None:
        spark, instance = SparkSession.active(), self._instance
        before = _latest(spark, path)
        if before and not self.shouldOverwrite:
            raise FileExistsError(
                f"{path} already holds a model. Use write().overwrite().save(path)."
            )
        generation = before.get("generation", 0) + 1
        facts, tables = instance._contents()
        for name, table in tables.items():
            table.write.mode("overwrite").parquet(f"{path}/data-{generation % 2}/{name}")
        name = _public_name(type(instance))
        metadata = {
            "class": name,
            "format": FORMAT,
            "generation": generation,
            "version": __version__,
            "timestamp": int(time.time() * 1000),
            "uid": instance.uid,
            "paramMap": instance.given(),
            "facts": facts,
            "tables": list(tables),
        }
        line = spark.range(0, 1, 1, 1).select(F.lit(json.dumps(metadata)))
        # pyspark.ml takes the class from any one line, so lines of another class must go.
        line.write.mode("append" if before.get("class", name) == name else "overwrite").text(
            f"{path}/metadata"
        )


class _Reader(MLReader):
    def __init__(self, kind: type[Storable]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: Any) -> Any:
        spark = SparkSession.active()
        saved = _latest(spark, path)
        if saved.get("class") != _public_name(self._kind):
            found = f"a {saved['class']}" if saved else "no saved model"
            raise InputError(f"{path} holds {found}, not a {self._kind.__name__}.")
        if saved["format"] > FORMAT:
            raise InputError(
                f"{path} was saved by trustrec {saved['version']}, in a newer format. "
                "Upgrade to read it."
            )
        folder = f"{path}/data-{saved['generation'] % 2}"
        tables = {name: spark.read.parquet(f"{folder}/{name}") for name in saved["tables"]}
        return self._kind._restored(saved["paramMap"], saved["facts"], tables)._resetUid(
            saved["uid"]
        )
