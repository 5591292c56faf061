"""`trustrec export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustrec_spark.cli.options import with_config
from trustrec_spark.cli.output import echo

if TYPE_CHECKING:
    from trustrec_spark.config.schema import Config


@click.command("export")
@with_config
@click.argument("table")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--run-id", help="A kept run other than the published one, such as a rejected run.")
def command(config: "Config", table: str, file: Path, run_id: str | None) -> None:
    """Write a published TABLE to one .csv or .parquet FILE."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.warehouse.export import export, require_export_target
    from trustrec_spark.warehouse.warehouse import Warehouse

    require_export_target(file)
    with spark_session(config) as spark:
        warehouse = Warehouse(spark, config)
        rows = warehouse.read(table, warehouse.log.find_kept(run_id) if run_id else None)
        count = export(rows, file)
    echo(f"Wrote {count:,} rows to {file}.")
