"""`trustrec runs`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config
    from trustrec_spark.warehouse.records import Log, RunRecord


@click.command("runs")
@with_config
@click.option("--last", default=20, show_default=True, type=click.IntRange(1), help="How many.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, with every field.")
def command(config: "Config", last: int, as_json: bool) -> None:
    """List the runs, and which one readers see."""
    log = _read_log(config)
    serving = {run.key for run in log.current()}
    runs = list(log.runs.values())[-last:]
    if as_json:
        for run in runs:
            fields = run.model_dump(mode="json", exclude={"details", "tables"})
            click.echo(json.dumps(fields | {"serving": run.key in serving}))
        return
    if not runs:
        click.echo("There are no runs yet.")
        return
    header = ["", "run", "kind", "started (UTC)", "took", "status", "tables", "cause"]
    rows = [header, *(["*" if run.key in serving else "", *_cells(run)] for run in runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if serving:
        click.echo("* is what readers see.")


def _read_log(config: "Config") -> "Log":
    from trustrec_spark.pipeline.session import spark_session
    from trustrec_spark.warehouse.folder import read_entries
    from trustrec_spark.warehouse.records import Log
    from trustrec_spark.warehouse.warehouse import Warehouse

    if config.warehouse.path:  # no need to wait for Spark
        return Log(read_entries(Path(config.warehouse.path)))
    with spark_session(config) as spark:
        return Warehouse(spark, config).log


def _cells(run: "RunRecord") -> tuple[str, ...]:
    took = f"{(run.finished_at - run.started_at).total_seconds():.0f} s" if run.finished_at else ""
    cause = (run.cause or "").partition("\n")[0][:200]
    started = f"{run.started_at:%Y-%m-%d %H:%M}"
    return run.run_id, run.kind, started, took, run.status, "kept" if run.kept else "", cause
