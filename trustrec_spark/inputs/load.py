"""Every input of a config: read, typed alike, cleaned and counted."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from trustrec_spark.config.schema import Config
from trustrec_spark.config.sources import Source
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.data.scale import RATINGS
from trustrec_spark.distributed.platform import cached
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.inputs import ids, trust
from trustrec_spark.inputs.cleaning import AFTER_AS_OF, Cleaned, ask_questions, clean
from trustrec_spark.inputs.raw import Raw
from trustrec_spark.inputs.reading import explained, read
from trustrec_spark.inputs.repeated import count_repeats
from trustrec_spark.inputs.snapshot import Snapshot, held, is_read_failure, resolved
from trustrec_spark.preferences.repeats import latest_ratings
from trustrec_spark.preferences.strays import histogram

_FEEDBACK = ("ratings", "events")
_MAY_BE_EMPTY = ("lists.block", "lists.exclude")
_READS = 3


class _RewrittenError(InputError):
    """Files changed before their snapshot was complete."""


@dataclass
class Inputs:
    """Usable rows under our column names. An input that is not configured is None."""

    ratings: DataFrame | None = None  # user, item, rating[, timestamp]; pairs may repeat
    events: DataFrame | None = None  # user, item[, count][, timestamp][, tags]
    items: DataFrame | None = None  # item[, name, category, tags, mean_rating, votes], one row each
    trust: DataFrame | None = None  # truster, trustee, weight
    allow: DataFrame | None = None  # item
    block: DataFrame | None = None  # item
    exclude: DataFrame | None = None  # user, item
    counts: dict[str, int] = field(default_factory=dict)
    set_aside: dict[str, int] = field(default_factory=dict)  # by "input.reason"
    notes: list[str] = field(default_factory=list)
    rating_scale: tuple[float, float] | None = None
    rating_rule: ValueRule = field(default_factory=ValueRule)  # with the kind of feedback
    threshold: float = -math.inf  # only a rating above this shows interest
    time_range: tuple[float, float] | None = None  # of ratings and events, in epoch seconds
    dated_edges: DataFrame | None = None  # the rows of `trust` before merging, if they have times
    mutual: bool = False
    snapshots: list[Snapshot] = field(default_factory=list)
    values: str = ""  # what the ratings were taken for, in words

    def require_unchanged(self) -> None:
        """Raise InputError unless every input still has the rows that were first read."""
        for snapshot in self.snapshots:
            snapshot.require_unchanged()

    def trust_where(self, condition: Column) -> DataFrame | None:
        """`trust` from only the rows whose `timestamp`, which may be null, meets the condition."""
        if self.dated_edges is None:
            return self.trust
        return trust.graph(self.dated_edges.where(condition), self.mutual)

    @property
    def has_repeated_ratings(self) -> bool:
        return bool(self.counts.get("ratings.repeated_pairs"))

    def latest_ratings(self, ratings: DataFrame) -> DataFrame:
        """One row per pair. Call it after a split, so that no held-out row hides a training one."""
        return latest_ratings(ratings) if self.has_repeated_ratings else ratings

    def pairs(self) -> DataFrame:
        """`user, item` of every rating and event."""
        frames = (frame for frame in (self.ratings, self.events) if frame is not None)
        return reduce(lambda a, b: a.union(b), (frame.select("user", "item") for frame in frames))


@contextmanager
def load_inputs(
    spark: SparkSession, config: Config, as_of: datetime | str | None = None
) -> Iterator[Inputs]:
    """A snapshot of the inputs, valid inside the block. With `as_of`, only rows up to that time."""
    as_of = as_moment(as_of)
    # As text, so that a time without a zone is in the session's, like the inputs' own.
    limit = as_of.isoformat() if as_of else None

    with ExitStack() as cleanup:
        for reads in range(1, _READS + 1):
            try:
                inputs = _load(spark, config, limit, cleanup)
                break
            except _RewrittenError as error:
                if reads == _READS:
                    raise InputError(str(error)) from None
                cleanup.close()
        _check_together(inputs, config, limit)
        try:
            yield inputs
        except (PySparkException, Py4JJavaError) as error:
            if is_read_failure(error):  # name the input, if one is the cause
                inputs.require_unchanged()
            raise


def _load(spark: SparkSession, config: Config, limit: str | None, cleanup: ExitStack) -> Inputs:
    inputs, raws = Inputs(), {}
    try:
        for name, source in _sources(config).items():
            with explained(name, config):
                raws[name] = raw = read(spark, name, source)
                raw.frame = (resolved if raw.costly else held)(raw.frame, cleanup)
                ask_questions(raw)
        id_types = _id_types(raws, config)
        for name, raw in raws.items():
            with explained(name, config):
                _add(inputs, raw, clean(raw, id_types, limit, cleanup), limit, cleanup)
    except InputError:
        _require_same_files(raws, config)  # a file that is half written looks like bad data
        raise
    _require_same_files(raws, config)
    return inputs


def _require_same_files(raws: dict[str, Raw], config: Config) -> None:
    """Tasks and passes each open a file anew, so they may have seen different versions of it."""
    for name, raw in raws.items():
        with explained(name, config):
            rewritten = raw.listing is not None and raw.listing.rewritten()
        if rewritten:
            raise _RewrittenError(
                f"[{name}] kept changing while it was being read. Run again once it is written."
            )


def as_moment(as_of: datetime | str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(as_of) if isinstance(as_of, str) else as_of
    except ValueError:
        raise ConfigError(f"--as-of takes a time like 2024-01-31T02:00, not {as_of!r}.") from None


def _sources(config: Config) -> dict[str, Source]:
    sources = {name: getattr(config, name) for name in (*_FEEDBACK, "trust", "items")}
    sources |= {f"lists.{n}": getattr(config.lists, n) for n in ("allow", "block", "exclude")}
    return {name: source for name, source in sources.items() if source is not None}


def _id_types(raws: dict[str, Raw], config: Config) -> dict[str, T.DataType]:
    """The inputs that the model learns from decide; the others only look ids up."""
    kinds: dict[str, list[T.DataType]] = {"user": [], "item": []}
    for name in (name for name in (*_FEEDBACK, "trust") if name in raws):
        with explained(name, config):
            for column in ids.id_columns(raws[name]):
                kinds[ids.ROLES[column]].append(ids.id_type(raws[name], column))
    return {role: ids.common_type(found) for role, found in kinds.items()}


def _add(inputs: Inputs, raw: Raw, cleaned: Cleaned, limit: str | None, cleanup: ExitStack) -> None:
    name, frame = raw.name, cleaned.frame
    inputs.notes += raw.notes
    inputs.snapshots.append(cleaned.snapshot)
    inputs.counts[name] = cleaned.rows
    if later := cleaned.set_aside.pop(AFTER_AS_OF, 0):
        inputs.counts[f"{name}.{AFTER_AS_OF}"] = later
    inputs.set_aside |= {f"{name}.{reason}": n for reason, n in cleaned.set_aside.items()}
    if not cleaned.rows and name not in _MAY_BE_EMPTY:
        if later or cleaned.set_aside["self_loop"]:
            inputs.notes.append(f"[{name}] is left out, since none of its rows remain")
            return
        reasons = ", ".join(f"{reason} {n:,}" for reason, n in cleaned.set_aside.items())
        raise InputError(
            f"[{name}] has no rows" + (f" that can be used: {reasons}." if reasons else ".")
        )

    if name in _FEEDBACK:
        if times := cleaned.ranges.get("timestamp"):
            both = (*times, *(inputs.time_range or ()))
            inputs.time_range = min(both), max(both)
        elif limit:
            inputs.notes.append(f"[{name}] has no times, so --as-of keeps all its rows")
    if name == "ratings":
        inputs.rating_rule, inputs.threshold = cleaned.value_rule, cleaned.threshold
        inputs.rating_scale = cleaned.ranges["rating"]
        low, high = cleaned.value_rule.scale or inputs.rating_scale
        declared = getattr(raw.source, "kind", None) and cleaned.value_rule.scale
        inputs.values = (
            f"{cleaned.value_rule.kind} from {low:g} to {high:g} "
            f"({'declared' if declared else 'inferred'})"
        )
        inputs.counts["ratings.repeated_pairs"] = count_repeats(frame, cleaned.rows)
    elif name == "items":
        if "mean_rating" in frame.columns:
            frame = _without_stray_means(frame, inputs)
        frame = cleanup.enter_context(cached(_one_row_per_item(frame)))
    elif name == "trust":
        inputs.mutual = getattr(raw.source, "mutual", False)
        frame, counts = trust.merge_edges(frame, inputs.mutual, cleanup)
        inputs.counts |= {
            "trust": counts["edges"],
            "trust.repeated_edges": counts["repeated_edges"],
        }
        if counts["not_positive"]:
            inputs.set_aside["trust.not_positive"] = counts["not_positive"]
        if not counts["edges"]:
            inputs.notes.append("[trust] is left out, since no edge has a positive weight")
            return
        if "timestamp" in cleaned.frame.columns:
            inputs.dated_edges = cleaned.frame
    setattr(inputs, name.removeprefix("lists."), frame)


def _check_together(inputs: Inputs, config: Config, limit: str | None) -> None:
    if inputs.ratings is None and inputs.events is None:
        raise InputError(f"There are no ratings or events up to {limit}.")
    if limit and inputs.time_range is None:
        raise InputError("--as-of needs a `timestamp` column in [ratings] or [events].")
    if config.lists.max_per_category and "category" not in getattr(inputs.items, "columns", ()):
        raise InputError("lists.max_per_category needs a `category` column in [items].")
    if inputs.trust is not None:
        covered = trust.coverage(inputs.trust, inputs.pairs())
        inputs.counts |= {f"trust.{name}": count for name, count in covered.items()}


def _without_stray_means(items: DataFrame, inputs: Inputs) -> DataFrame:
    """One stray would squeeze every other item's quality. Its item keeps its other columns."""
    mean = F.col("mean_rating")
    found = histogram(items, mean)
    rule = ValueRule(RATINGS).completed(found)
    if strays := found.where(rule.is_stray(found.values)).total:
        inputs.set_aside["items.stray_mean_rating"] = strays
    return items.withColumn("mean_rating", F.when(~rule.is_stray(mean), mean))


def _one_row_per_item(items: DataFrame) -> DataFrame:
    merged = {
        "name": F.min("name"),
        "category": F.min("category"),
        "tags": F.array_sort(F.array_distinct(F.flatten(F.collect_list("tags")))),
        "mean_rating": F.avg("mean_rating"),
        "votes": F.max("votes"),
    }
    present = [value.alias(name) for name, value in merged.items() if name in items.columns]
    return items.groupBy("item").agg(*present) if present else items.distinct()
