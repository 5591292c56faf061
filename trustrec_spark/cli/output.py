"""All that a command prints. Run ids, causes and names are users' text, so none is trusted."""

import logging
import sys
import traceback

import click

from trustrec_spark.terminal import printable_lines


def echo(text: str, err: bool = False) -> None:
    click.echo(printable_lines(text), err=err)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


def filter_diagnostics() -> None:
    """Warnings and tracebacks quote users' text too."""
    if logging.lastResort:
        logging.lastResort.setFormatter(_Formatter())
    sys.excepthook = lambda *error: echo("".join(traceback.format_exception(*error)), err=True)
