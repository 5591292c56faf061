"""A pytest plugin that makes a Connect client refuse what Databricks serverless refuses."""

import pytest
from pyspark.errors import AnalysisException
from pyspark.sql.connect.dataframe import DataFrame

refusals = []


def refuse(*_, **__):
    refusals.append(1)
    raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] not supported on serverless compute.")


for method in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
    setattr(DataFrame, method, refuse)


@pytest.fixture(scope="session", autouse=True)
def nothing_is_left_behind(spark):
    settings = spark.sql("SET").collect()
    yield
    assert refusals, "nothing tried to cache, so this run showed nothing"
    assert [table.name for table in spark.catalog.listTables() if "scratch" in table.name] == []
    assert spark.sql("SET").collect() == settings
