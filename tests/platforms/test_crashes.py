"""A few of the cases of scripts/kill_sweep.py, and the embedded catalog's own."""

import subprocess
import time

import pytest

from tests.platforms.job import published
from tests.platforms.kills import Nights
from tests.platforms.samples import code_blocks
from tests.platforms.servers import ROOT, SPARK_HOME, clean_environment, wait_until

pytestmark = pytest.mark.platform


def test_a_delta_run_killed_while_it_writes(spark, lake, tmp_path):
    nights = Nights(spark, lake, tmp_path, "delta")
    assert not nights.kill("killed", nights.has_begun_to_write())


@pytest.fixture(scope="module")
def local(spark, lake, tmp_path_factory):
    """A local warehouse whose first command was killed while Derby was creating its files."""
    nights = Nights(spark, lake, tmp_path_factory.mktemp("local"), "parquet")
    derby = nights.folder / "warehouse" / "metastore_db"
    with nights.started("killed") as process:
        wait_until(derby.exists, process, "Derby started")
        time.sleep(0.1)
    assert nights.shown() == "first"
    with nights.started("next") as process:
        assert process.wait() == 0, (nights.folder / "next.log").read_text()
    nights.last = "next"
    return nights


def test_the_embedded_catalog_recovers_and_answers_sql(local):
    query = "SELECT 'found', run_id, count(*) FROM recommendations GROUP BY run_id"
    answer = subprocess.check_output(
        [SPARK_HOME / "bin" / "spark-sql", "-e", query],
        cwd=local.folder / "warehouse",
        env=clean_environment(),
        text=True,
    )
    assert f"found\t{local.last}\t{local.sizes['recommendations']}" in answer


def test_the_documented_ways_to_read_without_spark(local, monkeypatch):
    monkeypatch.chdir(local.folder)
    expected = len(published("warehouse", "recommendations"))
    with_pandas, with_duckdb = code_blocks(ROOT / "docs" / "warehouse.md", "python")
    for sample in (with_pandas, with_duckdb):
        exec(sample, scope := {})
        assert (len(scope["lists"]), set(scope["lists"].run_id)) == (expected, {local.last})


def test_a_parquet_run_killed_while_it_writes(local):
    assert not local.kill("cut_short", local.has_begun_to_write())
