"""`trustrec runs`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo
from trustrec_spark.terminal import printable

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
            echo(json.dumps(fields | {"serving": run.key in serving}))
        return
    if not runs:
        echo("There are no runs yet.")
        return
    header = ["", "run", "kind", "started (UTC)", "took", "status", "tables", "cause"]
    rows = [
        header,
        *(["*" if run.key in serving else "", *map(printable, _cells(run))] for run in runs),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if serving:
        echo("* is what readers see.")


def _read_log(config: "Config") -> "Log":
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.warehouse.folder import read_log
    from trustrec_spark.warehouse.warehouse import Warehouse

    if config.warehouse.path:  # no need to wait for Spark
        log = read_log(Path(config.warehouse.path))
        for damage in log.damage:
            echo(str(damage), err=True)
        return log
    with spark_session(config) as spark:
        return Warehouse(spark, config).log


def _cells(run: "RunRecord") -> tuple[str, ...]:
    took = f"{(run.finished_at - run.started_at).total_seconds():.0f} s" if run.finished_at else ""
    causes = (text.partition("\n")[0][:400] for text in (run.copy_error, run.cause) if text)
    status = f"{run.status}, not copied" if run.copy_error else run.status
    started = f"{run.started_at:%Y-%m-%d %H:%M}"
    return run.run_id, run.kind, started, took, status, "kept" if run.kept else "", " ".join(causes)
