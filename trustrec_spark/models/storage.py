"""Saving and loading, with nothing but Spark's own readers and writers, so that any path works.

    metadata/      one line of JSON for each save; the highest `generation` counts
    commits/       a copy of the line of each save that changed the class
    data-0/, data-1/   Parquet tables

A save fills the data folder that is not in use, then appends its line. Until that one small file
appears, readers get the old model whole. Then it empties the other data folder, since that holds
users' histories.
"""

import json
import time
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import __version__
from trustrec_spark.errors import InputError
from trustrec_spark.models.params import Configurable

FORMAT = 2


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


def _text_files(spark: SparkSession, pattern: str) -> DataFrame | None:
    """The files in the folders that the pattern matches, or None where it matches nothing."""
    try:
        # Given a single path that is missing, Spark 4 also logs a Java exception.
        files = spark.read.text([pattern, pattern])
        files.inputFiles()  # Connect has not looked yet
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        return None
    return files


def _latest(spark: SparkSession, path: str) -> dict[str, Any]:
    lines = _text_files(spark, f"{path}/{{metadata,commits}}")
    return max(
        (json.loads(line[0]) for line in (lines.collect() if lines else ())),
        # The line of a killed save can turn up along with that of the next one.
        key=lambda saved: (saved.get("generation", 0), saved.get("timestamp", 0)),
        default={},
    )


def _data_folder(path: str, generation: int) -> str:
    return f"{path}/data-{generation % 2}"


def _restore(kind: type[Storable], spark: SparkSession, path: str, saved: dict[str, Any]) -> Any:
    folder = _data_folder(path, saved["generation"])
    tables = {name: spark.read.parquet(f"{folder}/{name}") for name in saved["tables"]}
    return kind._restored(saved["paramMap"], saved["facts"], tables)._resetUid(saved["uid"])


def _empty(spark: SparkSession, folder: str, mode: str = "overwrite") -> None:
    """Connect cannot make or delete a folder, but it can write no rows to one."""
    spark.range(0, 0, 1, 1).select(F.lit("")).write.mode(mode).text(folder)


def _reads(tables: Iterable[DataFrame], spark: SparkSession, folder: str) -> bool:
    """Whether any of the frames is computed from the tables in a data folder."""
    inputs = {file for table in tables for file in table.inputFiles()}
    stored = _text_files(spark, f"{folder}/*") if inputs else None
    return stored is not None and not inputs.isdisjoint(stored.inputFiles())


class _Writer(MLWriter):
    def __init__(self, instance: Storable) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: Any) -> None:
        spark, instance = SparkSession.active(), self._instance
        _empty(spark, f"{path}/commits", "ignore")  # a Connect server logs each missing path
        before = _latest(spark, path)
        if before and not self.shouldOverwrite:
            raise FileExistsError(
                f"{path} already holds a model. Use write().overwrite().save(path)."
            )
        generation = before.get("generation", 0) + 1
        facts, tables = instance._contents()
        folder, old_folder = _data_folder(path, generation), _data_folder(path, generation - 1)
        _empty(spark, folder)  # of what a killed save left
        for name, table in tables.items():
            table.write.parquet(f"{folder}/{name}")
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
        text = json.dumps(metadata)
        line = spark.range(0, 1, 1, 1).select(F.lit(text))
        if before.get("class", name) == name:
            line.write.mode("append").text(f"{path}/metadata")
        else:
            # pyspark.ml takes the class from any one line, so lines of another class must go.
            # Spark deletes them first, and meanwhile the copy counts.
            line.write.mode("append").text(f"{path}/commits")
            line.write.mode("overwrite").text(f"{path}/metadata")
        if not before:
            return
        was_loaded_from_there = _reads(tables.values(), spark, old_folder)
        _empty(spark, old_folder)
        if was_loaded_from_there:
            # It must read the new files from now on, and keep what is not stored, like `onRound`.
            restored = vars(_restore(type(instance), spark, path, json.loads(text)))
            vars(instance).update({key: v for key, v in restored.items() if v is not None})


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
        return _restore(self._kind, spark, path, saved)
