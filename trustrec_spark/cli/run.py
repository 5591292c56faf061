from __future__ import annotations

from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("run")
@with_config
@click.option("--force", is_flag=True, help="Publish even if the gate objects.")
@click.option(
    "--run-id", metavar="ID", help="Name the run. A retry with a published id is a no-op."
)
@click.option("--as-of", metavar="TIME", help="Use only rows up to this ISO date or time.")
def command(config: Config, force: bool, run_id: str | None, as_of: str | None) -> None:
    """Train, evaluate and publish the lists."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.job.run import run
    from trustrec_spark.job.summary import summary

    with spark_session(config) as spark:
        result = run(spark, config, run_id=run_id, force=force, as_of=as_of)
    echo(summary(result))
