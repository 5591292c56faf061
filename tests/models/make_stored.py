"""Writes the sample of the current format, until that is released.

python -m tests.models.make_stored
"""

import json
import os
import shutil
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from tests.memory import club_log
from trustrec_spark import TrustSVD
from trustrec_spark.models.storage import FORMAT


def main():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    spark = (
        SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    )
    rows, trust, items = club_log(users=60, items=24, length=8)
    rows = rows.assign(rating=2.0 + 2 * (rows.user % 4 == rows["item"] % 4) + rows["item"] % 3 // 2)
    rows, trust, items = map(spark.createDataFrame, (rows, trust, items))
    model = TrustSVD(trust=trust, items=items, timestampCol="time", rank=4, maxIter=4).fit(rows)
    path = Path(__file__).parent / "stored" / f"format-{FORMAT}"
    shutil.rmtree(path, ignore_errors=True)
    model.save(str(path))
    for marker in [*path.rglob("*.crc"), *path.rglob("_SUCCESS")]:
        marker.unlink()
    lists = [row[:5] for row in sorted(model.lists(2).collect())]
    path.with_suffix(".json").write_text(json.dumps(lists) + "\n")


if __name__ == "__main__":
    main()
