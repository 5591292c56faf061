from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import output_option, with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("report")
@with_config
@output_option("report.html", "The page to write.")
@click.option("--run-id", metavar="ID", help="A kept run, in place of the published one.")
def command(config: Config, output: Path, run_id: str | None) -> None:
    """Write an HTML page about the published run and the latest study."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.tools.reporting import report

    with spark_session(config) as spark:
        report(spark, config, run_id).save(output)
    echo(f"Wrote {output}")
