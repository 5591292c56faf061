"""Named arrays and JSON as the rows of a frame: how checkpoints and signals are stored."""

import io
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.distributed import transport

_PART_BYTES = 4 << 20


def files_frame(spark: SparkSession, files: Mapping[str, bytes]) -> DataFrame:
    """name, part, data: small files cut into rows."""
    rows = [
        {"name": name, "part": start // _PART_BYTES, "data": content[start : start + _PART_BYTES]}
        for name, content in files.items()
        for start in range(0, len(content), _PART_BYTES)
    ]
    table = pa.Table.from_pylist(rows)
    return transport.frame_from(spark, table, "name string, part long, data binary")


def files_of(frame: DataFrame) -> dict[str, bytes]:
    parts = defaultdict(list)
    for row in sorted(frame.select("name", "part", "data").collect(), key=lambda row: row[:2]):
        parts[row["name"]].append(row["data"])
    return {name: b"".join(content) for name, content in parts.items()}


def as_npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def from_npy(content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)
