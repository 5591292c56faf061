from __future__ import annotations

from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("show")
@with_config
@click.option("--user", required=True, metavar="ID", help="The user's id.")
def command(config: Config, user: str) -> None:
    """Print a user's history, list and reasons."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.tools.show import show

    with spark_session(config) as spark:
        echo(show(spark, config, user))
