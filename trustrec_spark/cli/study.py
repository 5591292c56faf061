from __future__ import annotations

from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("study")
@with_config
def command(config: Config) -> None:
    """Compare seven models over training ratios, and search λ × λ_t."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.tools.study import study

    with spark_session(config) as spark:
        results = study(spark, config)
    sweep, grid = (results[results.experiment == name] for name in ("sweep", "grid"))
    tables = {
        f"{metric.upper()}, mean over seeds": sweep.pivot_table(
            metric, "train_ratio", "model", sort=False
        )
        for metric in ("rmse", "mae")
    }
    if len(grid):
        tables["RMSE, mean over folds"] = grid.pivot_table("rmse", "reg_param", "trust_reg_param")
    for title, table in tables.items():
        echo(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}")
    if config.trust is None:
        echo("\nThere is no [trust], so the trust model and the grid were left out.")
    echo("\nEvery fit is in the table `study`; `trustrec report` plots them.")
