import os
import subprocess
import sys
import tempfile
import time
import uuid

import pytest

from trustrec_spark.distributed import scratch


@pytest.fixture
def tables(spark, tmp_path, monkeypatch):
    """The names of the tables in a scratch schema of this test's own."""
    schema = f"staging_{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema}")
    monkeypatch.setenv("TRUSTREC_SCRATCH_SCHEMA", schema)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield lambda: {row["tableName"] for row in spark.sql(f"SHOW TABLES IN {schema}").collect()}
    spark.sql(f"DROP SCHEMA {schema} CASCADE")


def create(spark, prefix):
    name = prefix + uuid.uuid4().hex
    spark.sql(
        f"CREATE TABLE {os.environ['TRUSTREC_SCRATCH_SCHEMA']}.{name} (id long) USING parquet"
    )
    return name


def later_run(spark):
    with scratch.staged(spark.range(3)) as rows:
        assert rows.count() == 3


def test_a_table_goes_once_its_owner_on_this_machine_is_killed(spark, tables, tmp_path):
    name = create(spark, "trustrec_scratch_1_")  # long ago, so only the lock protects it
    hold = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1], 'x'), fcntl.LOCK_EX); input('.')"
    command = [sys.executable, "-c", hold, scratch._lock_file(name)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.read(1)
        with scratch.staged(spark.range(2)) as live:
            later_run(spark)
            assert name in tables() and live.count() == 2
        owner.kill()
    later_run(spark)
    assert tables() == set() and list(tmp_path.glob("*.lock")) == []


def test_a_table_of_another_machine_goes_once_its_lease_is_over(spark, tables, monkeypatch):
    now = int(time.time())
    recent, undated, foreign, _ = (
        create(spark, f"trustrec_scratch_{middle}")
        for middle in (f"{now}_", "", "mine_", f"{now - 24 * 3600}_")
    )
    later_run(spark)
    assert tables() == {recent, undated, foreign}
    monkeypatch.setattr(scratch, "_LEASE_SECONDS", -1)
    later_run(spark)
    assert tables() == {foreign}


def test_a_long_run_renews_its_lease(spark, tables, monkeypatch):
    name = create(spark, "trustrec_scratch_1_")
    table = f"{os.environ['TRUSTREC_SCRATCH_SCHEMA']}.{name}"
    monkeypatch.setattr(scratch, "_RENEWAL_SECONDS", 0.05)
    with scratch._leased(spark, table):
        assert any(
            "renewed" in str(spark.sql(f"SHOW TBLPROPERTIES {table}").collect()) for _ in range(500)
        )
    later_run(spark)
    assert tables() == {name}
