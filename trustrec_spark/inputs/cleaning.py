"""From a Raw input to typed rows, with a counted reason for every row that is left out."""

import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from time import time

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.blocks.validity import real_ratings
from trustrec_spark.config.sources import RatingsSource
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.errors import InputError
from trustrec_spark.inputs import ids, numbers, times
from trustrec_spark.inputs.raw import BAD_JSON, EXTRA_FIELDS, MISFIT, OTHER_HEADER, Raw
from trustrec_spark.inputs.snapshot import Snapshot, checksum, held
from trustrec_spark.preferences.pseudo import event_strength
from trustrec_spark.preferences.strays import histogram
from trustrec_spark.preferences.values import tag_list

AFTER_AS_OF = "after_as_of"
_CLOCK_SLACK = 86_400  # time zones can put today's events up to a day ahead
_TEXTS = ("user", "item", "truster", "trustee", "name", "category", "tag", "tags", "type")


@dataclass(frozen=True)
class Rule:
    reason: str
    broken: Column
    column: str
    problem: str | None = None  # None for a sound row, which does not count towards the limit


@dataclass
class Cleaned:
    frame: DataFrame
    rows: int
    set_aside: Counter[str]
    snapshot: Snapshot
    ranges: dict[str, tuple[float, float]]
    value_rule: ValueRule  # of a `rating` column
    threshold: float


def ask_questions(raw: Raw) -> None:
    """Everything that parsing will need to know, so that one pass can find it out."""
    times.join_date_parts(raw)
    ids.ask_about_ids(raw)
    for column in raw.frame.columns:
        if column in numbers.NUMBERS:
            numbers.ask_about_numbers(raw, column)
        elif column == "timestamp":
            times.ask_about_times(raw)
        elif column in _TEXTS and raw.encoding_unproven:
            raw.ask(column, undecoded=F.col(column).contains("\ufffd"))


def clean(
    raw: Raw, id_types: dict[str, T.DataType], as_of: datetime | str | None, cleanup: ExitStack
) -> Cleaned:
    """The usable rows. One aggregate gives every count and range, and the checksum."""
    for column in _TEXTS if raw.encoding_unproven else ():
        if column in raw.frame.columns and raw.found(column, "undecoded"):
            cause = 'which is not UTF-8.\nName the file\'s encoding: encoding = "windows-1252".'
            raise raw.error(column, "undecoded", cause)
    parsed, columns = _parse(raw, id_types)
    rules = _rules(raw, parsed.columns, as_of)
    judged = _judged(parsed, rules)
    rows = judged.select(*columns, "reason")
    if raw.costly:
        rows = held(rows, cleanup)
    value_rule, threshold = ValueRule(), -math.inf
    if isinstance(source := raw.source, RatingsSource):
        declared = ValueRule.declared(source.kind, source.scale, source.unrated)
        value_rule, threshold = _inferred(declared, rows)
        on_values = _value_rules(value_rule)
        rows, judged = (_judged(each, on_values, F.col("reason")) for each in (rows, judged))
        rules += on_values

    optional = [column for column in columns if column not in raw.source.required]
    ranged: list[str] = [column for column in ("rating", "timestamp") if column in columns]
    usable = F.col("reason").isNull()
    reasons = list(dict.fromkeys(rule.reason for rule in rules))
    totals = rows.agg(
        F.count_if(usable).alias("rows"),
        checksum(rows).alias("checksum"),
        *(F.count_if(F.col("reason") == reason).alias(reason) for reason in reasons),
        *(F.count_if(usable & _is_filled(c)).alias(f"filled {c}") for c in optional),
        *(
            extreme(F.when(usable, F.col(c).cast("double"))).alias(f"{end} {c}")
            for c in ranged
            for end, extreme in (("low", F.min), ("high", F.max))
        ),
    ).collect()[0]

    set_aside = +Counter({reason: totals[reason] for reason in reasons})
    _enforce_limit(raw, judged, rules, totals["rows"], set_aside)
    empty = [column for column in optional if totals["rows"] and not totals[f"filled {column}"]]
    if empty:
        raw.notes.append(f"[{raw.name}] columns without values: {', '.join(empty)}")
    ranges = {c: (totals[f"low {c}"], totals[f"high {c}"]) for c in ranged if c not in empty}
    if "timestamp" in ranges and totals["rows"]:
        times.refuse_disguised_dates(raw, *ranges["timestamp"])
        if untimed := totals["rows"] - totals["filled timestamp"]:
            raw.notes.append(f"[{raw.name}] {untimed:,} rows have no time and count as the oldest")
    frame = rows.where(usable).drop("reason", *empty)
    snapshot = Snapshot(raw.name, rows, totals["checksum"])
    ranges = ranges if totals["rows"] else {}
    return Cleaned(frame, totals["rows"], set_aside, snapshot, ranges, value_rule, threshold)


def _judged(rows: DataFrame, rules: list[Rule], *earlier: Column) -> DataFrame:
    reasons = (F.when(rule.broken, rule.reason) for rule in rules)
    return rows.withColumn("reason", F.coalesce(*earlier, *reasons))


def _inferred(declared: ValueRule, rows: DataFrame) -> tuple[ValueRule, float]:
    """The completed rule, and the value above which a rating shows interest."""
    value = F.col("rating")
    found = histogram(real_ratings(rows.where(F.col("reason").isNull()), declared), value)
    rule = declared.completed(found)
    return rule, rule.threshold(found)


def _value_rules(rule: ValueRule) -> list[Rule]:
    problem = (
        "is off the scale of the other values. If it means 'not rated', list it in `unrated`; "
        "if it is real, give `scale`"
    )
    return [
        Rule("unrated", rule.is_unrated(F.col("rating")), "rating"),
        Rule("stray_rating", rule.is_stray(F.col("rating")), "rating", problem),
    ]


def _is_filled(column: str) -> Column:
    return F.size(column) > 0 if column == "tags" else F.col(column).isNotNull()


def _parse(raw: Raw, id_types: dict[str, T.DataType]) -> tuple[DataFrame, list[str]]:
    """Each of our columns typed, beside its value as read (`given_*`), and their names."""
    present, id_columns = raw.frame.columns, ids.id_columns(raw)
    typed = {column: ids.own_id(raw, column) for column in id_columns}
    typed |= {c: numbers.number(raw, c) for c in numbers.NUMBERS if c in present}
    typed |= {c: F.col(c).cast("string") for c in ("name", "category") if c in present}
    if "timestamp" in present:
        typed["timestamp"] = times.timestamp(raw)
    if (tags := tag_list(raw.frame, getattr(raw.source, "tag_delimiter", None))) is not None:
        typed["tags"] = tags
    frame = raw.frame.withColumns({f"given_{c}": F.col(c) for c in present} | typed)

    final = {f"own_{column}": F.col(column) for column in id_columns}
    for column in id_columns:
        wanted = id_types[ids.ROLES[column]]
        final[column] = ids.converted(column, ids.id_type(raw, column), wanted)
    columns = list(typed)
    weights = getattr(raw.source, "weights", None)
    if weights and "type" not in present and not raw.frame.isEmpty():
        raise InputError(
            f'[{raw.name}] has `weights` but no event types: columns = {{ type = "..." }}.'
        )
    if "type" in present and not weights:
        raw.notes.append(f"[{raw.name}] event types all count alike, since `weights` is not set")
    if (strength := event_strength(frame, weights if "type" in present else None)) is not None:
        final |= {"own_count": F.col("count")} if "count" in present else {}
        final["count"] = strength
        columns = list(dict.fromkeys([*columns, "count"]))
    return frame.withColumns(final), columns


def _rules(raw: Raw, columns: list[str], as_of: datetime | str | None) -> list[Rule]:
    """Why a row is left out. The first rule that it breaks names the reason."""

    def unreadable(column: str, parsed: str | None = None) -> Column:
        given = F.col(f"given_{column}")
        if isinstance(raw.frame.schema[column].dataType, T.StringType):
            given = F.when(F.trim(given) != "", given)
        return given.isNotNull() & F.col(parsed or column).isNull()

    rules, id_columns, when = [], ids.id_columns(raw), F.col("timestamp")
    future = when > F.timestamp_seconds(F.lit(int(time()) + _CLOCK_SLACK))
    if "timestamp" in columns and as_of is not None:
        later = when > F.lit(as_of).cast("timestamp")
        rules.append(Rule(AFTER_AS_OF, later & ~future, "timestamp"))
    if MISFIT in columns:
        misfits = {
            EXTRA_FIELDS: "is in a row with more cells than the header; check `delimiter`",
            BAD_JSON: "comes from a line that is not one whole JSON object",
            OTHER_HEADER: "is a header: all files need the same columns in the same order",
        }
        rules += [Rule(k, F.col(MISFIT) == k, id_columns[0], text) for k, text in misfits.items()]
    rules += [Rule("missing_id", F.col(f"own_{c}").isNull(), c, "is not an id") for c in id_columns]
    rules += [Rule("unknown_id", F.col(c).isNull(), c) for c in id_columns]
    if "rating" in columns:
        rules.append(
            Rule("bad_rating", F.col("rating").isNull(), "rating", "is not a finite number")
        )
    if "weight" in columns:
        rules.append(Rule("bad_weight", unreadable("weight"), "weight", "is not a finite number"))
    if "own_count" in columns:
        broken = unreadable("count", "own_count") | (F.col("own_count") < 0)
        rules.append(Rule("bad_count", broken, "count", "is not a count"))
    if "count" in columns:
        if "type" in columns:
            rules.append(
                Rule("unknown_type", F.col("count").isNull(), "type", "is not in `weights`")
            )
        rules.append(Rule("zero_weight", F.col("count") == 0, "count"))
    if "timestamp" in columns:
        problem = "is not a time in a known form; `timestamp_format` can give its pattern"
        rules.append(Rule("bad_time", unreadable("timestamp"), "timestamp", problem))
        rules.append(Rule("future_time", future, "timestamp"))
    if "trustee" in columns:
        rules.append(Rule("self_loop", F.col("truster") == F.col("trustee"), "trustee"))
    return rules


def _enforce_limit(
    raw: Raw, judged: DataFrame, rules: list[Rule], usable: int, set_aside: Counter[str]
) -> None:
    faults = Counter({rule.reason: set_aside[rule.reason] for rule in rules if rule.problem})
    total = usable + set_aside.total() - set_aside[AFTER_AS_OF]
    if faults[OTHER_HEADER]:
        reason, summary = OTHER_HEADER, ""
    elif faults.total() > raw.source.max_set_aside * total:
        reason = faults.most_common(1)[0][0]
        counted = ", ".join(f"{name} {count:,}" for name, count in (+faults).most_common())
        summary = (
            f"\n{faults.total():,} of {total:,} rows are unusable ({counted}), more than the "
            f"{raw.source.max_set_aside * 100:g}% that `max_set_aside` allows."
        )
    else:
        return
    for rule in (rule for rule in rules if rule.reason == reason):
        examples = judged.where((F.col("reason") == reason) & rule.broken)
        for (value,) in examples.select(F.col(f"given_{rule.column}").cast("string")).head(1):
            shown = "an empty value" if value is None else repr(value[:80])
            raise InputError(f"{raw.label(rule.column)}: {shown} {rule.problem}.{summary}")
    raise InputError(f"[{raw.name}] changed while it was being read.{summary}")
