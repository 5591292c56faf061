"""The command line: arguments and exit codes, nothing else.

Each command is the function `command` of the module of its name. Those modules import Spark and
the job inside the function, so that `--help` answers at once.
"""

import sys
from importlib import import_module
from typing import Any

import click

from trustrec_spark import __version__
from trustrec_spark.cli.interrupts import interruptible
from trustrec_spark.cli.output import echo, filter_diagnostics
from trustrec_spark.errors import Interrupted, TrustrecError
from trustrec_spark.terminal import printable_lines

COMMANDS = [
    "demo",
    "check",
    "run",
    "report",
    "show",
    "tune",
    "study",
    "runs",
    "rollback",
    "export",
]

_SPARK_MISSING = "pyspark is not installed. Install it with: pip install pyspark"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with interruptible():  # in here, or click would turn Ctrl-C into exit code 1
                return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(printable_lines(error.format_message()), error.ctx) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="trustrec")
def trustrec() -> None:
    """A trust-aware recommender for Spark. Start with `trustrec demo`."""


def main(arguments: list[str] | None = None) -> None:
    """The `trustrec` command. Ends the process with an exit code from docs/job.md."""
    filter_diagnostics()
    try:
        trustrec(arguments, prog_name="trustrec")
    except ModuleNotFoundError as error:
        if str(error.name).split(".")[0] not in ("pyspark", "py4j"):
            raise
        sys.exit(f"Error: {_SPARK_MISSING}")
    except OSError as error:
        sys.exit(printable_lines(f"Error: {error}"))
    except TrustrecError as error:
        echo(str(error) if isinstance(error, Interrupted) else f"Error: {error}", err=True)
        sys.exit(error.exit_code)


def task() -> None:
    """The same commands for a Databricks wheel task: returns on success, raises on failure."""
    trustrec(prog_name="trustrec", standalone_mode=False)
