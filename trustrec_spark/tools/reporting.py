"""Gathers what the report shows from the warehouse. Only small summaries reach the driver."""

from functools import reduce
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.config.schema import Config
from trustrec_spark.errors import WarehouseError
from trustrec_spark.evaluation.metrics import Metric
from trustrec_spark.job.outputs import ITEM_NAMES
from trustrec_spark.job.verdict import telling
from trustrec_spark.report.page import Report, RunFacts, render
from trustrec_spark.warehouse.records import REFRESH, RunRecord
from trustrec_spark.warehouse.warehouse import Warehouse

_SAMPLE_USERS = {"model": 2, "trust": 1, "fallback": 1}
_SAMPLE_LENGTH = 5


def report(spark: SparkSession, config: Config, run_id: str | None = None) -> Report:
    """The page for the published run, or for `run_id`, and for the latest study."""
    warehouse = Warehouse(spark, config)
    record, study = _chosen_run(warehouse, run_id), warehouse.published("study")
    if record is None and study is None:
        raise WarehouseError(
            f"There is no run or study to report on in {warehouse.location}. "
            "Make one with `trustrec run` or `trustrec study`."
        )
    return render(
        run=_facts(warehouse, record) if record else None,
        study=_collected(warehouse.read("study", study)) if study else None,
    )


def _sample_lists(warehouse: Warehouse, record: RunRecord) -> list[dict[str, Any]]:
    """The top of a few users' lists from each source, the same users from night to night."""
    lists = warehouse.read("recommendations", record).where(F.col("rank") <= _SAMPLE_LENGTH)
    firsts = lists.where("rank = 1").select("user", "source").orderBy(F.xxhash64("user"))
    picks = (firsts.where(F.col("source") == s).limit(n) for s, n in _SAMPLE_USERS.items())
    users = [row.user for row in reduce(lambda a, b: a.union(b), picks).collect()]
    rows = as_dicts(lists.where(F.col("user").isin(users)).orderBy("rank"))
    add_names(warehouse, record, rows)
    by_user = ([row for row in rows if row["user"] == user] for user in users)
    return [
        {"user": rows[0]["user"], "source": rows[0]["source"], "rows": rows} for rows in by_user
    ]


def as_dicts(rows: DataFrame) -> list[dict[str, Any]]:
    return [row.asDict(recursive=True) for row in rows.collect()]


def add_names(warehouse: Warehouse, record: RunRecord, rows: list[dict[str, Any]]) -> None:
    """Gives each row, and each of its reasons, the `name` of its item, or else its id."""
    entries = [entry for row in rows for entry in (row, *(row.get("reason_items") or []))]
    names = {}
    if ITEM_NAMES in record.tables:
        wanted = F.col("item").isin([entry["item"] for entry in entries])
        known = warehouse.read(ITEM_NAMES, record).where(wanted).select("item", "name")
        names = {row.item: row["name"] for row in known.collect()}
    for entry in entries:
        item = entry["item"]
        entry["name"] = names.get(item) or (item if isinstance(item, str) else f"item {item}")


def _chosen_run(warehouse: Warehouse, run_id: str | None) -> RunRecord | None:
    if run_id is None:
        return warehouse.published()
    kept = [run for run in _nights(warehouse) if run.kept and run.status != "running"]
    chosen = next((run for run in reversed(kept) if run.run_id == run_id), None)
    if chosen is None:
        names = ", ".join(run.run_id for run in kept) or "none"
        raise WarehouseError(f"No kept run is called {run_id!r}. Runs with tables: {names}.")
    return chosen


def _nights(warehouse: Warehouse) -> list[RunRecord]:
    return [run for run in warehouse.history() if run.kind == REFRESH]


def _facts(warehouse: Warehouse, record: RunRecord) -> RunFacts:
    listed = warehouse.read("recommendations", record).groupBy("item").count()
    by_votes = (
        warehouse.read("item_ratings", record)
        .join(listed, "item", "left")
        .groupBy("votes")
        .agg(
            F.count("item").alias("items"),
            F.count("count").alias("listed_items"),
            F.coalesce(F.sum("count"), F.lit(0)).alias("slots"),
        )
    )
    stored = warehouse.read("metrics", record).select(*Metric._fields).collect()
    metrics = telling([Metric(*row) for row in stored], record.input_counts)
    return RunFacts(
        record=record.model_dump(),
        history=[run.model_dump() for run in _nights(warehouse)],
        metrics=pd.DataFrame(metrics, columns=Metric._fields),
        popularity=_collected(by_votes),
        samples=_sample_lists(warehouse, record),
    )


def _collected(rows: DataFrame) -> pd.DataFrame:
    return pd.DataFrame(rows.collect(), columns=rows.columns)
