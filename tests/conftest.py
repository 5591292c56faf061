import os
import sys
from pathlib import Path

import pytest

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One real local Spark for the whole run, or the Connect server at TRUSTREC_TEST_REMOTE."""
    from pyspark.sql import SparkSession

    if remote := os.environ.get("TRUSTREC_TEST_REMOTE"):
        session = SparkSession.builder.remote(remote).getOrCreate()
    else:
        session = (
            SparkSession.builder.master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.driver.memory", "2g")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
            .getOrCreate()
        )
    yield session
    session.stop()


@pytest.fixture(scope="session")
def public_data():
    if "TRUSTREC_DATA" not in os.environ:
        pytest.skip("set TRUSTREC_DATA to the folder of public data sets (see docs/benchmarks.md)")
    return Path(os.environ["TRUSTREC_DATA"])


@pytest.fixture(scope="session")
def tiny():
    from tests.tiny import tiny_data

    return tiny_data()
