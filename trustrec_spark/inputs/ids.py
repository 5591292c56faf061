"""Ids: one type for users and one for items across all inputs, and no value changed."""

from collections.abc import Iterable

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.columns import type_of
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.raw import Raw

ROLES = {"user": "user", "truster": "user", "trustee": "user", "item": "item"}
# Among integer ids these are what a tool wrote for a gap. Among other text they are ids.
_GAP = r"(?i)^(nan|na|n/a|null|none|<na>|-?inf(inity)?|#[a-z/0]+[!?])$"
_ROUNDED, _GROUPED = r"\d([.,]\d+)?[Ee]\+\d+", r"[1-9]\d{0,2}([,.\u00a0\u202f]\d{3})+"
_WIDE_DIGITS = r"\d*[\uff10-\uff19][\d\uff10-\uff19]*"
_REFORMATTED = f"^({_ROUNDED}|{_GROUPED}|{_WIDE_DIGITS})$"


def id_columns(raw: Raw) -> list[str]:
    return [column for column in raw.source.required if column in ROLES]


def ask_about_ids(raw: Raw) -> None:
    for column in id_columns(raw):
        kind, value = type_of(raw.frame, column), F.col(column)
        if not isinstance(kind, T.AtomicType | T.NullType):
            raise InputError(f"{raw.label(column)} is {kind.simpleString()}, which is not an id.")
        if isinstance(kind, T.FloatType | T.DoubleType):
            exact = 2.0**24 if isinstance(kind, T.FloatType) else 2.0**53
            inexact = (value != F.rint(value)) | (F.abs(value) > exact)
            raw.ask(column, inexact=~F.isnan(value) & inexact)
        elif _is_inferred(raw, column):
            text = value.cast("string")
            raw.ask(
                column,
                integer=_is_integer(text),
                ignored=~_is_complete(raw) | text.rlike(_GAP),
                pointed=text.rlike(r"^(0|-?[1-9]\d{0,14})\.0+$"),
                reformatted=text.rlike(_REFORMATTED),
                text=F.lit(True),
            )


def id_type(raw: Raw, column: str) -> T.DataType:
    """The type that holds this column's ids unchanged."""
    kind = type_of(raw.frame, column)
    if isinstance(kind, T.FloatType | T.DoubleType):  # as pandas leaves integers that have gaps
        if raw.found(column, "inexact"):
            raise raw.error(
                column, "inexact", "which is no exact id. Store ids as integers or text."
            )
        kind = T.LongType()
    elif _is_inferred(raw, column):
        if raw.found(column, "reformatted") and not raw.found(column, "text"):
            raise raw.error(
                column,
                "reformatted",
                "an id that a spreadsheet has reformatted, or that was typed in wide digits.\n"
                "Export the column as text or, if the ids really look so, set text_ids = true.",
            )
        mixed = raw.found(column, "pointed") and raw.found(column, "integer")  # 7 is not 7.0
        kind = T.StringType() if mixed or raw.found(column, "text") else T.LongType()
    usable = isinstance(kind, T.IntegralType) and not raw.source.text_ids
    return kind if usable else T.StringType()


def common_type(kinds: Iterable[T.DataType]) -> T.DataType:
    distinct = set(kinds)
    if len(distinct) == 1:
        return distinct.pop()
    return T.StringType() if T.StringType() in distinct else T.LongType()


def own_id(raw: Raw, column: str) -> Column:
    """The id in the type of `id_type`; null where it is missing."""
    kind, own, value = type_of(raw.frame, column), id_type(raw, column), F.col(column)
    if isinstance(kind, T.FloatType | T.DoubleType):
        return F.when(~F.isnan(value), value).cast("long").cast(own)
    if isinstance(kind, T.BinaryType):
        return F.hex(value)
    if own == T.StringType():
        return F.when(F.trim(value.cast(own)) != "", value.cast(own))
    if _is_inferred(raw, column) and raw.found(column, "pointed"):
        return F.expr(f"try_cast(substring_index(cast({column} AS string), '.', 1) AS bigint)")
    return value if kind == own else F.expr(f"try_cast({column} AS bigint)")


def converted(column: str, own: T.DataType, wanted: T.DataType) -> Column:
    """A column of `own_id` in another input's type; null where it has no such value."""
    if own == wanted or wanted == T.StringType():
        return F.col(column).cast(wanted)
    narrowed = F.expr(f"try_cast({column} AS {wanted.simpleString()})")
    return F.when(_is_integer(F.col(column).cast("string")), narrowed)


def _is_inferred(raw: Raw, column: str) -> bool:
    decimal = isinstance(type_of(raw.frame, column), T.DecimalType)
    return (raw.untyped or decimal) and not raw.source.text_ids


def _is_integer(text: Column) -> Column:
    """True for 7, false for 007, +7 and 7.0: only the first comes back from a number unchanged."""
    # Not by try_cast, which throws and catches an exception for every id that is text.
    longest = (F.length(text) == 19) & (text <= str(2**63 - 1)) & text.rlike(r"^[1-9]\d+\z")
    lowest = (F.length(text) == 20) & (text <= str(-(2**63))) & text.rlike(r"^-[1-9]\d+\z")
    return text.rlike(r"^(0|-?[1-9]\d{0,17})\z") | longest | lowest


def _is_complete(raw: Raw) -> Column:
    """A row that will be set aside anyway has no say in the type."""
    return F.concat(*(F.col(name).cast("string") for name in raw.source.required)).isNotNull()
