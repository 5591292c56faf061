"""A small but whole job, for the tests that run it somewhere unusual."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import tomli_w

from tests.platforms.servers import QUICK_JVM
from trustrec_spark import Synthetic
from trustrec_spark.warehouse.folder import read_entries, run_folder
from trustrec_spark.warehouse.records import Log

TABLES = ("recommendations", "metrics", "item_ratings", "pseudo_ratings")
# The tests of the whole job that share one run.
ONE_RUN = ["tests/job/test_run.py", "-k", "full_unseen or other_tables or metrics_are or show"]
QUICK_SPARK = {"spark.driver.defaultJavaOptions": QUICK_JVM, "spark.sql.shuffle.partitions": "2"}


def write_job(folder, **sections):
    """Inputs and a config in `folder`. Returns the config's path."""
    folder.mkdir(parents=True, exist_ok=True)
    world, sizes = Synthetic(users=400, items=120), {"ratings": 6000, "events": 1500, "trust": 2000}
    for kind, rows in sizes.items():
        pq.write_table(world.table(kind, rows), folder / f"{kind}.parquet")
    tree = {kind: {"path": f"{kind}.parquet"} for kind in sizes} | {"spark": QUICK_SPARK}
    (folder / "job.toml").write_text(tomli_w.dumps(tree | sections))
    return folder / "job.toml"


def published(warehouse, name):
    """A table of a local warehouse, without Spark."""
    run, table = Log(read_entries(Path(warehouse))).find_table(name, str(warehouse))
    return pd.read_parquet(run_folder(Path(warehouse), table, run.key))


def assert_same_results(warehouse, reference):
    """Sums of float32 in another order may differ in their last digits, and swap near ties."""
    key = ["model", "segment", "metric"]
    ours, theirs = (published(w, "metrics").set_index(key).value for w in (warehouse, reference))
    pd.testing.assert_series_equal(ours.sort_index(), theirs.sort_index(), atol=1e-4)
    ours, theirs = (published(w, "recommendations") for w in (warehouse, reference))
    assert len(ours) == len(theirs) > 0
    assert len(ours.merge(theirs, on=["user", "rank", "item"])) >= 0.995 * len(ours)
