from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import output_option, with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("tune")
@with_config
@output_option("tuned.toml", "The config to write.")
@click.option("--overwrite", is_flag=True, help="Replace the output file if it exists.")
def command(config: Config, output: Path, overwrite: bool) -> None:
    """Search for better model settings, and write a config with them."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.config.loading import dump_config
    from trustrec_spark.tools.tune import tune

    if output.exists() and not overwrite:
        raise click.UsageError(f"{output} exists. Name another with -o, or add --overwrite.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with spark_session(config) as spark:
        tuning = tune(spark, config)
    echo(f"Best {config.tune.metric}: {tuning.best}.")
    if tuning.best.settings:
        echo(f"It was {tuning.trials[0]}.")
    output.write_text(dump_config(tuning.config), encoding="utf-8")
    echo(f"Wrote {output}. Use it with: trustrec run {output}")
