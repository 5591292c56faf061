import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def frame(spark):
    """A frame from literal rows that lives in the JVM, so that reading it starts no Python."""
    spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")

    def make(rows, schema="user long, item long, rating double"):
        names = [column.split()[0].strip("`") for column in schema.split(", ")]
        table = (
            rows
            if isinstance(rows, pd.DataFrame)
            else pd.DataFrame(rows, columns=names, dtype=object)
        )
        return spark.createDataFrame(table, schema)

    yield make
    spark.conf.unset("spark.sql.execution.arrow.pyspark.enabled")


@pytest.fixture(scope="session")
def clubs():
    """240 users in four clubs. Each mostly picks, likes and follows within the club.

    Users 0 to 19 have no ratings. Returns train, test and trust.
    """
    rng = np.random.default_rng(0)
    users, items = (axis.ravel() for axis in np.meshgrid(range(240), range(80), indexing="ij"))
    own = users % 4 == items % 4
    stars = np.clip(
        np.round(2.4 + 1.6 * own + 0.5 * np.sin(items) + rng.normal(0, 0.5, len(own))), 1, 5
    )
    rows = pd.DataFrame({"user": users, "item": items, "rating": stars})[
        rng.random(len(own)) < np.where(own, 0.6, 0.06)
    ]
    held = (rng.random(len(rows)) < 0.2) | (rows.user < 20)
    trusters = np.repeat(np.arange(240), 5)
    trust = pd.DataFrame(
        {"truster": trusters, "trustee": (trusters + 4 * rng.integers(1, 60, len(trusters))) % 240}
    )
    return rows[~held], rows[held], trust.drop_duplicates()
