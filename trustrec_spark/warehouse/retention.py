"""Which runs no longer need their tables."""

from datetime import timedelta

from trustrec_spark.config.schema import WarehouseConfig
from trustrec_spark.warehouse.records import Log, RunRecord, now


def expired(log: Log, finishing: RunRecord, config: WarehouseConfig) -> list[RunRecord]:
    """The changed records of the runs whose tables can go once `finishing` is in the log.

    The last few published runs stay, for rollback, and so does a rejected run until the next run
    ends, so that someone can look at it.
    """
    patience = timedelta(hours=config.dead_after_hours)
    earlier = config.keep_runs - (finishing.status == "published")
    wanted = {finishing.key, *(run.key for run in log.publications(finishing.kind)[:earlier])}
    changed = []
    for run in log.runs.values():
        if not run.kept or run.key in wanted:
            continue
        if run.lost_at:  # it may have been published, so it stays as long as if it had been
            newer = sum(other.started_at > run.started_at for other in log.publications(run.kind))
            if newer < earlier:
                continue
        if run.died(patience):
            cause = "The process ended before the run did."
            update = {"status": "failed", "cause": cause, "finished_at": now(), "kept": False}
            changed.append(run.model_copy(update=update))
        elif run.status != "running" and run.kind == finishing.kind:
            changed.append(run.model_copy(update={"kept": False}))
    return changed


def vacuum_is_due(log: Log, run: RunRecord) -> bool:
    """Once a week: it is slow, and table formats keep deleted files for about that long anyway."""
    return any(
        last.started_at.isocalendar()[:2] != run.started_at.isocalendar()[:2]
        for last in log.publications(run.kind)[1:2]
    )
