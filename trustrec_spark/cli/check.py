from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("check")
@with_config
@click.option("--as-of", metavar="TIME", help="Use only the rows up to this date or time.")
def command(config: "Config", as_of: str | None) -> None:
    """Validate the config and its inputs, without training."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.inputs.describe import describe
    from trustrec_spark.inputs.load import load_inputs

    with spark_session(config) as spark, load_inputs(spark, config, as_of) as inputs:
        for label, text in describe(inputs):
            echo(f"{label:<13} {text}")
    echo("The config and its inputs are ready to run.")
