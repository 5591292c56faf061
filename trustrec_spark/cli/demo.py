import os
import shlex
import shutil
import sys
from datetime import datetime
from pathlib import Path

import click

from trustrec_spark.cli.output import echo


@click.command("demo")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="trustrec-demo")
def command(folder: Path) -> None:
    """Run the whole job on synthetic data, in FOLDER (./trustrec-demo)."""
    from trustrec_spark.cli.session import spark_session
    from trustrec_spark.config.loading import load_config
    from trustrec_spark.job.run import run
    from trustrec_spark.job.summary import sample_lines, summary
    from trustrec_spark.tools.demo import write_demo
    from trustrec_spark.tools.reporting import report

    path = write_demo(folder)
    echo(f"Wrote a synthetic catalogue of web services to {folder}. None of it is real.")
    config = load_config(path)
    with spark_session(config) as spark:
        echo(summary(run(spark, config, f"synthetic-demo-{datetime.now():%Y%m%d-%H%M%S}")))
        page = report(spark, config)
    page.save(folder / "report.html")
    echo(sample_lines(page.samples))
    echo(f"\nThe report: {folder / 'report.html'}")
    # After `make demo`, the command is not on the PATH.
    program = "trustrec" if shutil.which("trustrec") else os.path.relpath(sys.argv[0])
    echo(f"Try next:   {shlex.join([program, 'show', str(path), '--user', '42'])}")
