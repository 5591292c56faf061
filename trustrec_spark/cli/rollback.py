"""`trustrec rollback`."""

from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("rollback")
@with_config
@click.option("--to", "run_id", metavar="RUN_ID", help="Any kept run that was once published.")
def command(config: "Config", run_id: str | None) -> None:
    """Show readers the previous published run again."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.warehouse.warehouse import Warehouse

    with spark_session(config) as spark:
        restored = Warehouse(spark, config).rollback(run_id)
    echo(f"Readers now see run {restored.run_id}.")
