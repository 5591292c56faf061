"""Numbers from text, with either decimal mark."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.columns import type_of
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.raw import Raw
from trustrec_spark.preferences.values import finite

NUMBERS = ("rating", "weight", "count", "mean_rating", "votes")
_COUNTS = ("count", "votes")
_SPACES = " \u00a0\u202f'"


def ask_about_numbers(raw: Raw, column: str) -> None:
    kind, text = type_of(raw.frame, column), F.col(column)
    if not isinstance(kind, T.NumericType | T.StringType | T.BooleanType | T.NullType):
        raise InputError(f"{raw.label(column)} is {kind.simpleString()}, which is not a number.")
    if not isinstance(kind, T.StringType):
        return
    raw.ask(column, unusual=text.contains(",") | F.expr(f"try_cast({column} AS double)").isNull())
    for name, mark in (("point", "."), ("comma", ",")):
        decimals = F.substring_index(text, mark, -1)
        marked = text.contains(mark) & decimals.between("0", ":")  # a digit follows
        grouped = (F.length(decimals) == 3) & text.rlike(rf"^-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+$")
        raw.ask(column, **{f"open_{name}": marked & grouped, f"decimal_{name}": marked})


def number(raw: Raw, column: str) -> Column:
    """The column as a finite double, or null."""
    if not isinstance(type_of(raw.frame, column), T.StringType):
        return finite(F.col(column).cast("double"))
    mark = raw.source.decimal or _decimal_mark(raw, column)
    if mark == "." and not raw.found(column, "unusual"):
        return finite(F.expr(f"try_cast({column} AS double)"))
    group = _SPACES + ("," if mark == "." else ".")
    text = F.translate(column, "−", "-")
    grouped = text.rlike(rf"^-?[1-9]\d{{0,2}}([{group}]\d{{3}})+(\{mark}\d+)?$")
    text = F.translate(F.when(grouped, F.translate(text, group, "")).otherwise(text), ",", ".")
    return finite(
        F.when(text.rlike(r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), text).cast("double")
    )


def _decimal_mark(raw: Raw, column: str) -> str:
    point, comma = raw.found(column, "decimal_point"), raw.found(column, "decimal_comma")
    if point != comma:
        return "." if point else ","
    # A rating of 1.234 is ordinary; 1.234 plays are more likely a thousand.
    for question in ("open_comma", "open_point") if column in _COUNTS else ("open_comma",):
        if raw.found(column, question):
            raise raw.error(
                column,
                question,
                "whose mark may be for decimals or for thousands.\n"
                'Say which mark is the decimal one: decimal = "." or decimal = ",".',
            )
    return "."
