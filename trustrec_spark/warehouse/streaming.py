"""A table of any size brought to the driver one piece at a time."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.columns import column
from trustrec_spark.distributed.platform import map_batches

NESTED = (T.ArrayType, T.MapType, T.StructType)


def flat(field: T.StructField) -> Column:
    """A column as CSV can hold it: arrays, maps and structs become JSON."""
    value = column(field.name)
    return F.to_json(value).alias(field.name) if isinstance(field.dataType, NESTED) else value


def arrow_pieces(rows: DataFrame) -> Iterator[pa.Table]:
    """The rows in order. The driver holds one compressed partition at a time."""

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        for batch in batches:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
                writer.write_batch(batch)
            yield pa.RecordBatch.from_pydict({"piece": [sink.getvalue().to_pybytes()]})

    # mapInArrow would read a dot in a column's name as a path into a struct.
    numbered = rows.toDF(*(f"c{position}" for position in range(len(rows.columns))))
    pieces = map_batches(numbered, pack, "piece binary")
    for row in pieces.toLocalIterator():
        yield pa.ipc.open_stream(pa.py_buffer(row[0])).read_all().rename_columns(rows.columns)
