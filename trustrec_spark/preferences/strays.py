"""Finding the strays of a rating column in a DataFrame."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.data.inference import MANTISSA_BITS, Histogram, ValueRule
from trustrec_spark.preferences.values import finite


def histogram(rows: DataFrame, value: Column) -> Histogram:
    """Of the finite values, rounded as by `Histogram.of`."""
    counted = rows.groupBy(finite(value.cast("double")).alias("value")).count().dropna()
    exact = F.col("value")
    step = F.pow(2.0, F.floor(F.log2(F.abs(exact))) - MANTISSA_BITS)
    rounded = F.when(F.abs(exact) > 1e-300, F.rint(exact / step) * step).otherwise(0.0)
    found = np.array(sorted(counted.groupBy(rounded).sum("count").collect())).reshape(-1, 2)
    return Histogram(found[:, 0], found[:, 1].astype(np.int64))


def without_strays(rows: DataFrame, name: str) -> DataFrame:
    """This reads the column once, at the time of the call."""
    value = F.col(name).cast("double")
    return rows.where(~ValueRule().completed(histogram(rows, value)).is_stray(value))
