import os

import numpy as np
import pytest
from pyspark.sql import functions as F

from trustrec_spark import TrustSVD
from trustrec_spark.distributed import platform, transport


@pytest.mark.parametrize("count", [2, 17])
@pytest.mark.parametrize("by_hash", [False, True])
def test_each_block_gets_a_task_of_its_own(spark, monkeypatch, count, by_hash):
    if by_hash:
        monkeypatch.setattr(type(spark), "version", "3.5.0")
    records = transport.partitioned_by_block(transport.heads(spark, count, 1), count)
    assert sorted(records.select("block", F.spark_partition_id()).collect()) == [
        (n, n) for n in range(count)
    ]


@pytest.mark.skipif("TRUSTREC_TEST_REMOTE" not in os.environ, reason="only Connect has the limit")
def test_a_value_beyond_the_closure_limit_arrives_whole(spark, monkeypatch):
    monkeypatch.setattr(platform, "_LARGEST_CLOSURE", 1000)
    value = np.random.default_rng(0).random(2_500_000)
    assert platform.Shared(spark, value)._pieces.count() > 2

    def report(part, value):
        yield transport.batch_of([transport.Record(part, 0, value.sum())])

    records = transport.collect_records(
        transport.generate(spark, 2, report, value, transport.RECORDS)
    )
    assert sorted(records) == [(0, 0, value.sum()), (1, 0, value.sum())]


@pytest.mark.skipif("TRUSTREC_TEST_REMOTE" in os.environ, reason="looks into the JVM")
def test_a_fit_leaves_no_cache_changes_no_setting_and_keeps_its_rows(spark, tmp_path):
    path = str(tmp_path / "ratings")
    spark.range(60).selectExpr("id % 7 user", "id % 11 item", "id % 5 rating").write.parquet(path)

    def state():
        return set(spark.sparkContext._jsc.getPersistentRDDs()), spark.sql("SET").collect()

    before = state()
    model = TrustSVD(numUserBlocks=2, maxIter=1).fit(spark.read.parquet(path))
    after = state()
    assert after[0] <= before[0] and after[1] == before[1]
    spark.range(1).write.mode("overwrite").parquet(path)
    assert model.recommendForAllUsers(1).count() == 7
