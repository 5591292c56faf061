"""What every section of a config is made of."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[/\\]")  # s3a://, dbfs:/, and C:\ too


class Section(BaseModel):
    # Inputs are hidden from errors because one of them may be a password.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)


def key(default: Any, description: str, **limits: Any) -> Any:
    """A config key. Its description is its line in docs/config.md; `...` makes it required."""
    return Field(default, description=description, **limits)


def is_relative(path: str) -> bool:
    return not (_SCHEME.match(path) or path.startswith(("/", "~")))


def _resolve(path: str, info: ValidationInfo) -> str:
    if not path.strip():
        raise ValueError("the path is empty")
    if not path.isprintable():
        raise ValueError(
            "the path holds a control character: inside double quotes a backslash starts an "
            "escape, so write / between folders"
        )
    if _SCHEME.match(path):
        return path
    folder = (info.context or {}).get("folder", Path.cwd())
    return str(folder / Path(path).expanduser())


# A local path, made absolute against the config's folder, or any URI that Spark can read.
Location = Annotated[str, AfterValidator(_resolve)]
