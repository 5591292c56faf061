"""What the log may keep of an error. The log is for ever, so it gets no value from users' cells.

Other programs quote values in any form. Of their messages only codes and known phrases are kept.
"""

import errno
import os
import re
import traceback
from pathlib import Path

from pyspark.errors import AnalysisException

from trustrec_spark.errors import InputError, TrustrecError, chain, is_interrupt

_PACKAGE = Path(__file__).parents[1]
_HIDDEN = "<value>"
# Our messages show a value with repr(). That uses double quotes only around an apostrophe.
_QUOTED = re.compile(r"""(?<!\w)b?(?:'(?:\\.|[^'\\\n])*'?|"(?=[^"\n]*')(?:\\.|[^"\\\n])*"?)""")
_SAMPLES = re.compile(r"((?:first row|Its columns|\bids (?:in|of) [^:\n]+):).*")
_COUNTED = r"%| (?:of|or more|bytes|rows?|ratings|events|items|users|columns|trust edges)\b"
_NO_VALUES = (
    rf"\d[\d,.]*(?:{_COUNTED})",
    r"\b[a-z]+_[a-z_]+ [\d,]+(?=[,).])",  # a reason and its count
    r"`[^`\n]*`",  # a column or a key
    r"\{.*?\}",  # an example of a setting
    r"/[^\s=]+",  # a path, up to a partition's value
)
_NUMBER = re.compile(rf"(?P<kept>{'|'.join(_NO_VALUES)})|(?<!\w)[-+]?\d(?:[\w.,:+-]*\w)?")
_PHRASES = [
    *map(os.strerror, errno.errorcode),
    *("Java heap space", "GC overhead limit exceeded", "disk full", "authentication failed"),
    *("No suitable driver", "does not exist", "is not a Parquet file", "exited unexpectedly"),
]
_CODES = re.compile(
    r"(?:^|(?<=: ))\[[A-Z]+(?:_[A-Z\d]+)+(?:\.[A-Z_]+)?\]"  # Spark's error class
    r"|SQLSTATE: \w{5}\b"
    r"|(?:^|(?<=: ))(?:[a-z\d_]+\.)*[A-Z]\w*(?:Exception|Error)(?=:|$)"
    r"|(?<=while reading file )[^\s=]+"  # up to a partition's value
    rf"|{'|'.join(map(re.escape, _PHRASES))}",
    re.MULTILINE,
)


def describe(error: BaseException) -> str:
    if is_interrupt(error):
        return "The run was interrupted."
    if not isinstance(error, TrustrecError):
        return _foreign(error)
    text = str(error)
    wrapped = next((each for each in chain(error) if not isinstance(each, TrustrecError)), None)
    if wrapped:  # what follows our first clause quotes that error
        text = re.split(r": |\n", text)[0]
    if isinstance(error, InputError):
        text = _without_values(text)
    return f"{type(error).__name__}: {text}" + (f" ({_foreign(wrapped)})" if wrapped else "")


def _without_values(text: str) -> str:
    text = _QUOTED.sub(_HIDDEN, _SAMPLES.sub(rf"\1 {_HIDDEN}", text))
    return _NUMBER.sub(lambda match: match["kept"] or _HIDDEN, text)


def _foreign(error: BaseException) -> str:
    name, text = type(error).__name__, str(error)
    first_line = text.partition("\n")[0]
    if isinstance(error, (OSError, ImportError, MemoryError)):
        return f"{name}: {first_line}"
    if isinstance(error, AnalysisException):  # of a plan, whose only values are its literals
        plain = re.sub(r'".*"', _HIDDEN, first_line)
        return f"{name}: {_QUOTED.sub(_HIDDEN, plain)}"
    if said := getattr(error, "diag", None):  # PostgreSQL
        if not said.sqlstate:  # the connection failed
            return f"{name}: {first_line}"
        parts = ("sqlstate", "table_name", "column_name", "constraint_name")
        found = [f"{part} {value}" for part in parts if (value := getattr(said, part))]
    else:
        found = [*list(dict.fromkeys(_CODES.findall(text)))[:10], *_raised_at(error)]
    return f"{name}: {', '.join(found)}" if found else name


def _raised_at(error: BaseException) -> list[str]:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(_PACKAGE)]
    return [f"at {Path(f.filename).relative_to(_PACKAGE)}:{f.lineno}" for f in ours[-1:]]
