"""A run that uses the warehouse as the job does, but trains nothing."""

import sys

from tests.platforms.job import TABLES
from trustrec_spark import Warehouse, load_config
from trustrec_spark.cli.session import spark_session
from trustrec_spark.job import outputs
from trustrec_spark.job.progress import Progress


def publish_only(spark, config, run_id, progress):
    with Warehouse(spark, config).begin(run_id) as run:
        with progress.stage("read"):
            rows = spark.range(0, 1000, 1, 2).toDF("user")
        with progress.stage("write"):
            outputs.write(run, dict.fromkeys(TABLES, rows))
        with progress.stage("publish"):
            run.publish()


if __name__ == "__main__":
    config = load_config(sys.argv[1])
    with spark_session(config) as spark:
        publish_only(spark, config, sys.argv[2], Progress())
