"""From TOML to a checked Config, and back."""

import copy
import difflib
import json
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import SecretStr, ValidationError

from trustrec_spark.config.reference import keys_of, section_at
from trustrec_spark.config.schema import Config
from trustrec_spark.config.secrets import leaves, redact, secrets_in
from trustrec_spark.config.section import is_relative
from trustrec_spark.errors import ConfigError

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")  # $${NAME} is the text ${NAME}


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config file. Each override is `key=value`, as given to `--set`."""
    path = Path(path).expanduser().absolute()
    try:
        data = path.read_bytes()
        tree = tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}.\n"
            'Text goes in straight quotes ("), and paths take / between folders.'
        ) from None
    return parse_config(tree, overrides, folder=path.parent)


def parse_config(
    tree: dict[str, Any], overrides: Sequence[str] = (), folder: str | Path = "."
) -> Config:
    """A config from nested dicts shaped like the file. Paths are relative to `folder`."""
    tree, folder = copy.deepcopy(tree), Path(folder).absolute()
    for override in overrides:
        _override(tree, override)
    if (
        isinstance(warehouse := tree.setdefault("warehouse", {}), dict)
        and "schema" not in warehouse
    ):
        warehouse.setdefault("path", "warehouse")
    if isinstance(tree.get("spark"), dict):  # TOML reads spark.driver.memory as nested tables
        tree["spark"] = {".".join(keys): value for keys, value in leaves(tree["spark"])}

    templates = {}
    for keys, value in list(leaves(tree)):
        if any(not _VARIABLE.fullmatch(secret) for secret in secrets_in(keys, value)):
            raise ConfigError(
                f"{'.'.join(keys)} holds a password. Put it in an environment variable, "
                "and write ${NAME} in its place."
            )
        if (expanded := _expand(keys, value)) != value:
            _table(tree, keys)[keys[-1]] = expanded
            relative = keys[-1] == "path" and is_relative(str(expanded))
            templates[keys] = f"{folder}/{value}" if relative else value
    try:
        config = Config.model_validate(tree, context={"folder": folder})
    except ValidationError as error:
        raise ConfigError(_explain(error)) from None
    values = dict(leaves(config.model_dump(by_alias=True)))
    config._templates = {keys: (text, values.get(keys)) for keys, text in templates.items()}
    return config


def dump_config(config: Config) -> str:
    """TOML that loads to the same config. What came from the environment stays `${NAME}`."""
    tree = config.model_dump(by_alias=True, exclude_defaults=True, exclude_none=True)
    for keys, value in list(leaves(tree)):
        template, loaded = config._templates.get(keys, (None, None))
        if value == loaded:
            value = template
        elif isinstance(value, SecretStr):
            value = "${PASSWORD}"
        elif isinstance(value, str):
            value = redact(value, config) if secrets_in(keys, value) else value
            value = _VARIABLE.sub(r"$\g<0>", value)
        _table(tree, keys)[keys[-1]] = value
    return tomli_w.dumps(tree)


def _table(tree: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """The table that holds the last of `keys`."""
    for name in keys[:-1]:
        tree = tree.setdefault(name, {})
        if not isinstance(tree, dict):
            raise ConfigError(f"Cannot set {'.'.join(keys)}: `{name}` is a value, not a section.")
    return tree


def _override(tree: dict[str, Any], override: str) -> None:
    name, equals, text = override.partition("=")
    try:
        ((keys, _),) = leaves(tomllib.loads(f"{name}{equals} 0"))
    except ValueError:
        raise ConfigError("--set takes key=value, such as --set model.rank=32.") from None
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # the shell has eaten the quotes
    if keys[0] == "spark" and len(keys) > 1:
        keys = ("spark", ".".join(keys[1:]))
        settings = _table(tree, keys)
        tree["spark"] = {".".join(path): setting for path, setting in leaves(settings)}
    elif (section := section_at(keys[:-1])) and (field := keys_of(section).get(keys[-1])):
        wants_text = field.annotation in (str, str | None) or keys[-1] == "path"
        value = text if wants_text and not isinstance(value, str) else value
    _table(tree, keys)[keys[-1]] = value


def _expand(keys: tuple[str, ...], value: Any) -> Any:
    def variable(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in os.environ:
            raise ConfigError(f"{'.'.join(keys)} needs the environment variable {name}: set it.")
        return os.environ[name]

    if isinstance(value, list):
        return [_expand(keys, element) for element in value]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value


def _explain(error: ValidationError) -> str:
    lines = []
    for problem in error.errors(include_input=False):
        keys = tuple(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden" and (section := section_at(keys[:-1])):
            known = list(keys_of(section))
            close = difflib.get_close_matches(keys[-1].lower(), known, n=1)
            hint = f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(known)}."
            message = f"unknown key. {hint}"
        elif problem["type"] == "model_type":
            message = f"should be a section: write [{'.'.join(keys)}] with its keys below it"
        lines.append(f"  {'.'.join(keys)}: {message}" if keys else f"  {message}")
    return "The config is not valid:\n" + "\n".join(lines)
