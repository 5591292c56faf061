"""One user's history, published list and reasons."""

from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.config.schema import Config
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.load import load_inputs
from trustrec_spark.job.estimators import TRUST_SVD, estimator
from trustrec_spark.job.feedback import Feedback
from trustrec_spark.job.stored_model import DamagedCheckpoint, read_checkpoint
from trustrec_spark.job.summary import list_lines
from trustrec_spark.job.warm_start import CHECKPOINT
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.terminal import printable
from trustrec_spark.tools.reporting import add_names, as_dicts
from trustrec_spark.warehouse.warehouse import Warehouse

_HISTORY_SHOWN = 20


def show(spark: SparkSession, config: Config, user: str) -> str:
    warehouse = Warehouse(spark, config)
    theirs = F.col("user").cast("string") == user
    lists = warehouse.read("recommendations").where(theirs)
    record, listed = warehouse.published(), as_dicts(lists.orderBy("rank"))
    assert record is not None
    remarks = []
    with load_inputs(spark, config, record.as_of) as inputs:
        feedback = Feedback.of(inputs, config)
        total, history = _history(feedback, theirs)
        if not (listed or total):
            raise InputError(f"User {user!r} has no history, and no list in run {record.run_id}.")
        if listed and CHECKPOINT in record.tables and "reason_items" not in lists.columns:
            try:
                checkpoint = read_checkpoint(warehouse, CHECKPOINT, record)
            except DamagedCheckpoint as damage:
                remarks = ["", printable(f"There are no reasons, because {damage}.")]
            else:
                reasons = _reasons(
                    feedback, checkpoint, record.details["fallback"], lists, len(listed)
                )
                listed = [reasons.get(row["item"], {}) | row for row in listed]
    add_names(warehouse, record, [*listed, *history])

    shown = f", the first {len(history)} shown" if total > len(history) else ""
    lines = [f"History of user {printable(user)}: {total:,} item{'s' * (total != 1)}{shown}"]
    for row in history:
        rating = "" if row["rating"] is None else f"rated {row['rating']:g}"
        lines.append(printable(f"  {row['day'] or '':<10}  {rating:<10}  {row['name']}"))
    source = f"from {listed[0]['source']}" if listed else "empty"
    heading = printable(f"List in run {record.run_id}: {source}")
    return "\n".join([*lines, "", heading, *list_lines(listed), *remarks])


def _history(feedback: Feedback, theirs: Column) -> tuple[int, list[dict[str, Any]]]:
    """How many items the user has, and the latest or else best rated of them."""
    rows = feedback.pairs.sparkSession.sql(
        "SELECT double(NULL) AS rating, timestamp(NULL) AS timestamp WHERE false"
    )
    if feedback.ratings is not None:
        rows = rows.unionByName(
            feedback.inputs.latest_ratings(feedback.ratings.where(theirs)), True
        )
    if feedback.events is not None:
        rows = rows.unionByName(feedback.events.where(theirs), True)
    items = rows.groupBy("item").agg(
        F.max("rating").alias("rating"), F.max("timestamp").alias("at")
    )
    latest = items.orderBy(F.desc("at"), F.desc("rating"), "item").limit(_HISTORY_SHOWN)
    day = F.date_format("at", "yyyy-MM-dd").alias("day")
    return items.count(), as_dicts(latest.select("item", "rating", day))


def _reasons(
    feedback: Feedback, checkpoint: Checkpoint, fallback: str, published: DataFrame, n: int
) -> dict[Any, dict[str, Any]]:
    """Reasons that the run did not publish, by item, from its model rebuilt without training."""
    config = feedback.config
    rebuilt = estimator(
        TRUST_SVD, config, feedback.inputs, warmStart=checkpoint, maxIter=0, fallback=fallback
    )
    # The ranker has other weights where seen items may be listed, and so other reasons.
    only = Candidates(allow=published.select("item"), keepSeen=config.lists.keep_seen)
    with feedback.derived() as derived, feedback.packed(rebuilt, derived.training) as data:
        lists = rebuilt.fitPacked(data).lists(n, published.select("user"), only, reasons="counts")
        return {row["item"]: row for row in as_dicts(lists)}
