"""`trustrec run` killed with SIGKILL, while another process reads and runs the next night."""

import os
import sys
import time
import uuid
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tests.platforms.job import QUICK_SPARK, TABLES, write_job
from tests.platforms.publish_only import publish_only
from tests.platforms.servers import ROOT, TRUSTREC, clean_environment, started, wait_until
from tests.warehouse.contract import FolderSite, Site
from trustrec_spark import load_config, run
from trustrec_spark.job.progress import Progress


class Nights:
    """A warehouse of Parquet files or of Delta tables, with one run published.

    Without `train`, each night publishes made-up tables, in a fraction of the job's time.
    """

    def __init__(self, spark, lake, folder, table_format, train=False):
        self.spark, self.folder, self.train = spark, folder, train
        if table_format == "delta":
            place, reader = {"schema": f"spark_catalog.recs_{uuid.uuid4().hex}"}, Site
            settings = {key: value for key, value in lake.items() if ".ice" not in key}
            self._files = f"{lake['spark.sql.warehouse.dir']}/{place['schema'].split('.')[1]}.db"
        else:
            place, reader, settings = {"path": str(folder / "warehouse")}, FolderSite, QUICK_SPARK
            self._files = place["path"]
        self.config = write_job(
            folder, warehouse=place | {"keep_runs": 2}, spark=settings, model={"max_iter": 3}
        )
        self.site = reader(spark, place)
        self.last = self.sizes = None
        self.succeed("first")

    def shown(self):
        """The run that readers see. Fails unless it is whole, and the same in every table."""
        tables = (self.spark.sql(self.site.sql(t)).select(F.lit(t), "run_id") for t in TABLES)
        rows = reduce(DataFrame.union, tables).toDF("name", "run").groupBy("name", "run").count()
        found = rows.collect()
        sizes = {row.name: row["count"] for row in found}
        self.sizes = self.sizes or sizes  # every night has the same input
        assert sizes == self.sizes and len(found) == len(TABLES), found
        (run_id,) = {row.run for row in found}
        return run_id

    def succeed(self, run_id):
        """The next night needs no help, and clears what the dead left."""
        night = run if self.train else publish_only
        night(self.spark, load_config(self.config), run_id, progress=Progress(quiet=True))
        self.last = self.shown()
        assert self.last == run_id
        history = self.site.open().history()
        assert "running" not in {record.status for record in history}
        assert self.site.stored() == {record.run_id for record in history if record.kept}

    def started(self, run_id):
        command = [TRUSTREC, "run", self.config, "--run-id", run_id]
        if not self.train:
            command = [sys.executable, "-m", "tests.platforms.publish_only", self.config, run_id]
        return started(command, self.folder / f"{run_id}.log", env=clean_environment(), cwd=ROOT)

    def said(self, run_id, text):
        return lambda: text in (self.folder / f"{run_id}.log").read_text()

    def has_begun_to_write(self):
        """Becomes true when a new file of rows appears."""

        def files():
            walk = (names for folder, _, names in os.walk(self._files) if "run_key=" in folder)
            return {name for names in walk for name in names}

        before = files()
        return lambda: bool(files() - before)

    def kill(self, run_id, when, delay=0.0):
        """Kill a run `delay` seconds after `when()`. Returns whether readers see the new run."""
        with self.started(run_id) as process:
            wait_until(when, process, f"its moment; see {self.folder / run_id}.log")
            time.sleep(delay)
            self.was_alive = process.poll() is None
        shown = self.shown()
        assert shown in (self.last, run_id)
        self.succeed(f"after_{run_id}")
        return shown == run_id
