"""Timestamps from ISO text, dates as spreadsheets write them, and epoch numbers."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.columns import type_of
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.raw import Raw
from trustrec_spark.preferences.values import seconds, seconds_of_epoch

_PARTS = ("year", "month", "day")
_YEAR_LAST = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4})(?!\d),?"
_YEAR_FIRST = r"^(\d{4})[/.-](\d{1,2})[/.-](\d{1,2})(?!\d),?"
_TWELVE_HOUR = r"(?i) (\d{1,2})(:[\d:.]+)\h*([ap])m$"
_DAY = 86_400
_SPREADSHEET_DAY_OF_1970 = 25_569


def join_date_parts(raw: Raw) -> None:
    """Turn year, month and day columns into a timestamp, unless there is one."""
    parts = [part for part in _PARTS if part in raw.frame.columns]
    if "timestamp" not in raw.frame.columns and len(parts) == len(_PARTS):
        year, month, day = (F.col(part).cast("string") for part in _PARTS)
        raw.frame = raw.frame.withColumn(
            "timestamp", F.concat(year, F.lit("-"), month, F.lit("-"), day)
        )
        raw.their_names["timestamp"] = "-".join(raw.their_names.get(part, part) for part in _PARTS)
    elif "timestamp" not in raw.frame.columns and parts:
        raw.notes.append(f"[{raw.name}] has no times: that takes all of year, month and day")
    raw.frame = raw.frame.drop(*parts)


def ask_about_times(raw: Raw) -> None:
    kind, text = type_of(raw.frame, "timestamp"), F.col("timestamp")
    if not isinstance(kind, T.AtomicType | T.NullType) or isinstance(kind, T.BooleanType):
        raise InputError(f"{raw.label('timestamp')} is {kind.simpleString()}, which is not a time.")
    if not isinstance(kind, T.StringType) or raw.source.timestamp_format:
        return
    dated = text.rlike(_YEAR_LAST)
    first, second = (F.lpad(F.regexp_extract(text, _YEAR_LAST, at), 2, "0") for at in (1, 2))
    raw.ask(
        "timestamp",
        usual=text.rlike(r"^(\d{4}-.*[^mM]|-?\d+(\.\d+)?)$"),  # ISO or epoch
        dmy=dated & (first > "12") & (second <= "12"),
        mdy=dated & (second > "12") & (first <= "12"),
        open=dated & (first != second) & (first <= "12"),
        other=F.lit(True),
    )


def timestamp(raw: Raw) -> Column:
    """The column as a timestamp, or null. Text without a zone is in the session's."""
    kind, value = type_of(raw.frame, "timestamp"), F.col("timestamp")
    pattern = raw.source.timestamp_format
    if isinstance(kind, T.TimestampType | T.TimestampNTZType | T.DateType):
        return value.cast("timestamp")
    number = F.expr("try_cast(timestamp AS double)")
    if pattern == "spreadsheet":
        return _from_seconds(seconds_of_epoch((number - _SPREADSHEET_DAY_OF_1970) * _DAY))
    if pattern == "epoch" or not (pattern or isinstance(kind, T.StringType)):
        return _from_seconds(seconds(raw.frame))
    if pattern:
        return F.try_to_timestamp(value.cast("string"), F.lit(pattern))
    unusual = any(raw.found("timestamp", form) for form in ("dmy", "mdy", "open", "other"))
    written = _written_time(raw) if unusual else _iso(value)
    return F.coalesce(written, _from_seconds(seconds_of_epoch(number)))


def refuse_disguised_dates(raw: Raw, first: float, last: float) -> None:
    """Numbers that as epoch seconds would all fall in one day or month of 1970 are dates."""
    if raw.source.timestamp_format:
        return
    for pattern, low, high in (("spreadsheet", 30_000, 55_000), ("yyyyMMdd", 19500101, 20991231)):
        if low <= first and last <= high:
            raise InputError(
                f"{raw.label('timestamp')} holds numbers such as {first:.0f}, which may be dates "
                f'or epoch seconds.\nSay which: timestamp_format = "{pattern}" or "epoch".'
            )


def _from_seconds(epoch_seconds: Column) -> Column:
    return F.timestamp_micros(F.rint(epoch_seconds * 1e6).cast("long"))


def _iso(text: Column) -> Column:
    # Spark would also read a bare 12:30, as today.
    return F.when(text.substr(5, 1) == "-", F.try_to_timestamp(text))


def _written_time(raw: Raw) -> Column:
    order = "$3-$2-$1" if _date_order(raw) == "dmy" else "$3-$1-$2"
    text = F.regexp_replace(
        F.regexp_replace("timestamp", _YEAR_LAST, order), _YEAR_FIRST, "$1-$2-$3"
    )
    hour, half = (F.lower(F.regexp_extract("timestamp", _TWELVE_HOUR, at)) for at in (1, 3))
    hours = F.when(half == "p", 12).otherwise(0) - F.when(hour == "12", 12).otherwise(0)
    return _iso(F.regexp_replace(text, _TWELVE_HOUR, " $1$2")) + hours * F.expr("INTERVAL 1 HOUR")


def _date_order(raw: Raw) -> str:
    if raw.source.date_order:
        return raw.source.date_order
    dmy, mdy = raw.found("timestamp", "dmy"), raw.found("timestamp", "mdy")
    setting = 'Say which: date_order = "dmy" or "mdy".'
    if dmy and mdy:
        raise raw.error("timestamp", "dmy", f"but other dates have the month first.\n{setting}")
    if not (dmy or mdy) and raw.found("timestamp", "open"):
        raise raw.error("timestamp", "open", f"where the day or the month may be first.\n{setting}")
    return "mdy" if mdy else "dmy"
