"""Ids keep the user's type outside, and have one form inside: long for all whole numbers."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    BinaryType,
    DataType,
    IntegralType,
    LongType,
    MapType,
    NullType,
    StringType,
    StructType,
)

from trustrec_spark.columns import column, quoted, type_of
from trustrec_spark.errors import InputError


def inner_type(outer: DataType) -> DataType:
    if isinstance(outer, (ArrayType, MapType, StructType, NullType)):
        raise InputError(f"Ids cannot be of type {outer.simpleString()}: use numbers or text.")
    if isinstance(outer, IntegralType):
        return LongType()
    return StringType() if outer.typeName().startswith(("string", "char", "varchar")) else outer


def wider(first: DataType, second: DataType) -> DataType:
    """The type that holds the ids of both, where whole numbers of two sizes meet."""
    both_whole = isinstance(first, IntegralType) and isinstance(second, IntegralType)
    return LongType() if both_whole and first != second else first


def bytes_of(frame: DataFrame, name: str) -> Column:
    """About the room that an id takes in Arrow."""
    is_text = isinstance(type_of(frame, name), (StringType, BinaryType))
    return F.octet_length(name) + 4 if is_text else F.lit(8)


def as_id(frame: DataFrame, name: str, role: str, outer: DataType) -> Column:
    """The column in the inner form of ids of type `outer`. No cast loses anything."""
    given, wanted = type_of(frame, name, role), inner_type(outer)
    if (
        not isinstance(given, NullType)
        and inner_type(given) != wanted
        and (inner_type(given), wanted) != (LongType(), StringType())
    ):
        raise InputError(
            f"Column {quoted(name)} of the {role} is {given.simpleString()}, but the ids in the "
            f"ratings are {outer.simpleString()}. Cast one of them."
        )
    return column(name).cast(wanted)
