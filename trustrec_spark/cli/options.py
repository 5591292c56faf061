"""Arguments that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click


def with_config(function: Callable[..., None]) -> Callable[..., None]:
    """Adds CONFIG and `--set`, and calls `function` with the loaded `config`."""

    @wraps(function)
    def load_and_call(config: Path, overrides: tuple[str, ...], **arguments: Any) -> None:
        from trustrec_spark.config.loading import load_config

        function(config=load_config(config, overrides), **arguments)

    set_option = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override a config key, as in --set model.rank=32. May be repeated.",
    )
    return click.argument("config", type=click.Path(path_type=Path))(set_option(load_and_call))


def output_option(default: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("-o", "--output", type=file, default=default, show_default=True, help=help)
