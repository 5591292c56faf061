"""Spark's embedded catalog (Derby) in the local warehouse.

Derby takes seconds to start and admits one process. So a file beside it lists the views that it
holds, and it is opened only when one of them must change.
"""

import json
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from trustrec_spark.config.schema import Config
from trustrec_spark.errors import WarehouseError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_HIVE = "spark.hadoop.javax.jdo.option"


def session_settings(config: Config) -> dict[str, str]:
    """What a new Spark session needs in order to reach the config's catalog."""
    settings = {
        "spark.sql.catalogImplementation": "hive",
        "spark.driver.extraJavaOptions": f"-Dderby.stream.error.file={os.devnull}",  # no derby.log
    }
    lists = config.lists
    sources = (config.ratings, config.events, config.items, config.trust)
    if config.warehouse.path is None or any(
        source and source.table for source in (*sources, lists.allow, lists.block, lists.exclude)
    ):
        return settings  # a session has one metastore, and here the user's is needed
    root = Path(config.warehouse.path).resolve()
    return settings | {
        "spark.sql.warehouse.dir": f"file:{root / 'tables'}",
        "spark.hadoop.hive.metastore.uris": "",
        f"{_HIVE}.ConnectionURL": _url(root),
        f"{_HIVE}.ConnectionDriverName": "org.apache.derby.jdbc.EmbeddedDriver",
        f"{_HIVE}.ConnectionUserName": "APP",
    }


def set_views(spark: "SparkSession", root: Path, views: dict[str, str]) -> None:
    from trustrec_spark.warehouse.names import Names

    if spark.conf.get(f"{_HIVE}.ConnectionURL", None) != _url(root):
        return  # not this folder's session: the next run that has one brings the views up to date
    derby, unfinished = root / "metastore_db", root / ".metastore_unfinished"
    listing = derby / "trustrec_views.txt"
    wanted = json.dumps(views, sort_keys=True)
    with FileLock(root / ".metastore_lock"):
        if listing.exists() and listing.read_text() == wanted:
            return
        if unfinished.exists():  # Derby cannot open a database whose creation was cut short
            shutil.rmtree(derby, ignore_errors=True)
        if not derby.exists():
            unfinished.touch()
        try:
            names = Names(spark, "default")
        except Exception as error:
            if not (derby / "db.lck").exists() or unfinished.exists():
                raise
            raise WarehouseError(
                f"The views in {derby} must change, but another process has that catalog open, "
                "and it admits only one. Close the other Spark session and run again."
            ) from error
        listing.unlink(missing_ok=True)
        for name, query in views.items():
            names.set_view(name, query)
        unfinished.unlink(missing_ok=True)
        listing.write_text(wanted)


def _url(root: Path) -> str:
    return f"jdbc:derby:;databaseName={root / 'metastore_db'};create=true"
