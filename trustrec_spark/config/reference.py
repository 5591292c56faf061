"""The schema as a list of keys, and as the page docs/config.md."""

import inspect
import json
from collections.abc import Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from trustrec_spark.config.schema import Config
from trustrec_spark.config.sources import Jdbc, Source

_INTRODUCTION = """\
# Config reference

<!-- Generated from the schema: python -m trustrec_spark.config > docs/config.md -->

A config is a TOML file. It needs `[ratings]` or `[events]`; everything else has a default.
[conf/](../conf) has commented examples.

- An unknown key is an error.
- Paths are relative to the config file, also when given with `--set`.
- `--set key=value` overrides a key: `--set model.rank=32 --set ratings.path=today.csv`.
- `${NAME}` in any text is replaced by that environment variable, which must be set.
  `$${NAME}` is the text itself.
- Passwords and tokens, inside URLs too, are accepted only as `${NAME}`. The config recorded with
  a run keeps `${NAME}` in place of everything that came from the environment.
"""
_TYPE_NAMES = {int: "integer", float: "number", bool: "true or false", dict: "table", list: "list"}


def keys_of(section: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in section.model_fields.items()}


def section_at(keys: Iterable[str]) -> type[BaseModel] | None:
    """The section that these keys lead to from the top of the file."""
    section: type[BaseModel] | None = Config
    for name in keys:
        field = keys_of(section).get(name) if section else None
        section = _section_of(field) if field else None
    return section


def reference_page() -> str:
    parts = [_INTRODUCTION, "## Every input\n", "See [Inputs](inputs.md) for the forms read.\n"]
    parts += [_table(keys_of(Source)), "### `jdbc`\n", f"{Jdbc.__doc__}\n", _table(keys_of(Jdbc))]
    for name, field in keys_of(Config).items():
        parts += _describe(name, field)
    return "\n".join(parts)


def _section_of(field: FieldInfo) -> type[BaseModel] | None:
    options: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
    classes = (kind for kind in options if isinstance(kind, type) and not get_origin(kind))
    return next((kind for kind in classes if issubclass(kind, BaseModel)), None)


def _describe(name: str, field: FieldInfo) -> Iterator[str]:
    section = _section_of(field)
    yield f"## `[{name}]`\n"
    yield f"{inspect.getdoc(section) if section else field.description}\n"
    if section is None:
        return
    keys = keys_of(section)
    if issubclass(section, Source):
        required, optional = (
            ", ".join(f"`{column}`" for column in columns)
            for columns in (section.required, section.optional)
        )
        yield f"Columns: {required}. Optional: {optional}.\n"
        keys = {name: field for name, field in keys.items() if name not in keys_of(Source)}
    if keys:
        yield _table(keys)


def _table(keys: dict[str, FieldInfo]) -> str:
    rows = ["| Key | Type | Default | Meaning |", "| --- | --- | --- | --- |"]
    for name, field in keys.items():
        if field.is_required():
            default = "required"
        else:
            value = field.get_default(call_default_factory=True)
            default = "" if value in (None, {}) else f"`{json.dumps(value)}`"
        meaning = str(field.description).replace("|", "\\|")
        rows.append(f"| `{name}` | {_type_name(field.annotation)} | {default} | {meaning} |")
    return "\n".join(rows) + "\n"


def _type_name(kind: Any) -> str:
    origin, options = get_origin(kind), get_args(kind)
    if origin is Literal:
        return ", ".join(f"`{option}`" for option in options)
    if origin in (Union, UnionType):
        return " or ".join(_type_name(option) for option in options if option is not NoneType)
    if origin is Annotated:
        return _type_name(options[0])
    if origin is None and issubclass(kind, BaseModel):
        return "table"
    return _TYPE_NAMES.get(origin or kind, "text")
