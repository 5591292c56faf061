"""What counts as a secret, and keeping it out of text."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from pydantic import SecretStr

from trustrec_spark.config.schema import Config

_SECRET_WORD = (
    r"(?:password|passwd|pwd|secret|token|credential|(?:secret|access|api|account)[._-]?key)"
)
_SECRET_KEY = re.compile(rf"{_SECRET_WORD}$|account\.key\.", re.IGNORECASE)
_SECRET_IN_URL = re.compile(
    rf"://[^/:@\s;]*:([^/\s;]+)@|:thin:[^/@\s]+/([^@\s]+)@|(?:{_SECRET_WORD}|\bsig)=([^&;\s]+)",
    re.IGNORECASE,
)


def leaves(tree: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple, Any]]:
    """Every value of nested tables, with the keys that lead to it."""
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value


def secrets_in(keys: tuple[str, ...], value: Any) -> list[str]:
    """The parts of a config value that are secret: all of a password, or a part of a URL."""
    if isinstance(value, SecretStr):
        return [value.get_secret_value()]
    if value is None or isinstance(value, bool) or {"columns", "weights", "query"} & set(keys):
        return []
    if _SECRET_KEY.search(keys[-1]):
        return [str(value)]
    return ["".join(groups) for groups in _SECRET_IN_URL.findall(str(value))]


def redact(text: str, config: Config) -> str:
    """`text` without the config's secrets. Use it on whatever a driver or server has said."""
    found = {s for keys, value in leaves(config.model_dump()) for s in secrets_in(keys, value)}
    # A password may hold the very characters that end one in a URL, so go by the variable too.
    for keys, (template, _) in config._templates.items():
        found |= {os.path.expandvars(secret) for secret in secrets_in(keys, template)}
    spellings = {spelling for s in found if s for spelling in (s, quote(s, safe=""), unquote(s))}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
