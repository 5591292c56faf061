import os
import time
from pathlib import Path

import pytest

from trustrec_spark import MostPopular
from trustrec_spark.distributed import temp_files, transport


@pytest.mark.skipif("TRUSTREC_TEST_REMOTE" in os.environ, reason="looks into the JVM")
def test_files_go_with_their_frames_and_no_sooner(spark, monkeypatch):
    monkeypatch.setattr(temp_files, "_WORK_PER_COLLECTION", 0)
    temp_files._states.setdefault(spark.sparkContext, temp_files._State()).due = 0
    disk = spark.sparkContext._jsc.sc().env().blockManager().diskBlockManager()
    shuffles, broadcasts = Path(disk.localDirs()[0].getPath()), Path(spark.sparkContext._temp_dir)

    def files():
        return {*shuffles.rglob("shuffle_*"), *broadcasts.iterdir()}

    ratings = spark.range(60).selectExpr("id % 7 user", "id % 11 item", "id % 5 + 1 rating")
    kept = MostPopular(numUserBlocks=2).fit(ratings).lists(1).select("user")
    before = files()
    dropped = MostPopular(numUserBlocks=2).fit(ratings).lists(1)
    dropped.collect()
    made = files() - before
    assert {shuffles in path.parents for path in made} == {True, False}

    del dropped
    for _ in range(50):  # Py4J and Spark each release in a thread of their own
        transport.collect_table(spark.range(1))
        if not made & files():
            break
        time.sleep(0.2)
    assert not made & files()
    assert len(kept.collect()) == 7
