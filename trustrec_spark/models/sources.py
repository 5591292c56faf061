"""From the caller's frames and column names to the rows that are packed."""

from dataclasses import replace
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    BooleanType,
    DateType,
    NumericType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from trustrec_spark.blocks.dataset import PackedRatings, TrainingRows
from trustrec_spark.blocks.id_types import as_id, wider
from trustrec_spark.blocks.validity import real_ratings
from trustrec_spark.columns import column, has_column, quoted, type_of
from trustrec_spark.data.inference import ValueRule
from trustrec_spark.errors import InputError
from trustrec_spark.models.params import RecommenderParams
from trustrec_spark.preferences.values import finite, seconds, tag_list

COUNT_COLUMN = "trustrec_count"  # how many events a row stands for; the job sets it


def training_rows(
    params: RecommenderParams,
    ratings: DataFrame,
    trust: DataFrame | None,
    items: DataFrame | None = None,
    like: PackedRatings | None = None,
) -> TrainingRows:
    """With `like`, ids take the types of that data, and values its kind and its range, and the
    column of times may be missing."""
    user, item, rating = (params.setting(name) for name in ("userCol", "itemCol", "ratingCol"))
    user_type, item_type = type_of(ratings, user, "ratings"), type_of(ratings, item, "ratings")
    if like:
        user_type, item_type = wider(like.user_type, user_type), wider(like.item_type, item_type)
    if trust is not None:
        sides = ("truster", "trustee")
        user_type = reduce(
            wider, (type_of(trust, side, "trust edges") for side in sides), user_type
        )
        weight = (
            _number(trust, "weight", "trust edges") if has_column(trust, "weight") else F.lit(1.0)
        )
        ends = (as_id(trust, side, "trust edges", user_type).alias(side) for side in sides)
        trust = trust.select(*ends, weight.alias("weight"))
    if items is not None:
        name = item if has_column(items, item) else "item"
        item_type = wider(item_type, type_of(items, name, "`items` rows"))
        ids = as_id(items, name, "`items` rows", item_type).alias("item")
        items = items.select(ids, *_features(items, name)).dropna(subset="item")
    rows = ratings.select(
        as_id(ratings, user, "ratings", user_type).alias("user"),
        as_id(ratings, item, "ratings", item_type).alias("item"),
        (_number(ratings, rating, "ratings") if rating else F.lit(1.0)).alias("rating"),
        *_time(params, ratings, is_optional=like is not None),
        *([F.col(COUNT_COLUMN).alias("count")] if COUNT_COLUMN in ratings.columns else []),
    )
    rule = ValueRule()
    if rating:
        rule = ValueRule.declared(*map(params.setting, ("ratingKind", "ratingScale", "unrated")))
    if like:
        rule = replace(rule, kind=like.rule.kind, real=like.rule.real)
    return TrainingRows(
        rows, trust, items, user_type, item_type, not rating, rule, params.uses_times
    )


def stored_rows(
    ratings: DataFrame, trust: DataFrame | None, items: DataFrame | None
) -> TrainingRows:
    """From the frames of a PackedRatings, which may have been saved."""
    rows = training_rows(RecommenderParams(), ratings, trust, items)
    ids = (
        as_id(ratings, name, "ratings", type_of(ratings, name)).alias(name)
        for name in ("user", "item")
    )
    others = [name for name in ("time", "count") if name in ratings.columns]  # format 1 has neither
    return rows._replace(ratings=ratings.select(*ids, F.col("rating").cast("double"), *others))


def merged_rows(data: PackedRatings, added: TrainingRows) -> TrainingRows:
    """The packed rows and the added ones, which replace those of the same pair."""
    old = stored_rows(data.ratings(), data.edges() if data.statistics.edges else None, data.items())
    # A stray replaces nothing. It stays among the rows, where packing sets it aside and counts it.
    new, clock = added.ratings, data.statistics.clock
    if clock:  # a new row without a time is the latest
        time = F.col("time") if "time" in new.columns else F.lit(None)
        new = new.withColumn("time", F.coalesce(time, F.lit(float(clock.marks[-1]) + 1)))
    elif "time" not in new.columns:  # or one time that all old rows share would make them later
        old = old._replace(ratings=old.ratings.drop("time"))
    later = real_ratings(new, added.rule).toDF(*(f"new_{name}" for name in new.columns))
    is_replaced = (F.col("user") == F.col("new_user")) & (F.col("item") == F.col("new_item"))
    if clock:  # earlier rows stay: their value loses anyway, and they show a repeat
        is_replaced &= F.col("time") >= F.col("new_time")
    kept = old.ratings.join(later, is_replaced, "left_anti")
    trust = old.trust if added.trust is None else added.trust
    if added.trust is not None and old.trust is not None:
        trust = old.trust.join(added.trust, ["truster", "trustee"], "left_anti").unionByName(
            added.trust
        )
    return added._replace(
        ratings=kept.unionByName(new.withColumn("count", F.lit(1)), allowMissingColumns=True),
        trust=trust,
        items=old.items,
        keep_times=added.keep_times or bool(clock),
        exact_bounds=(data.statistics.scale.low, data.statistics.scale.high),
    )


def _time(params: RecommenderParams, ratings: DataFrame, is_optional: bool) -> list[Column]:
    """Unless the caller has named it, a column that cannot hold times is not ours to judge."""
    name = params.setting("timestampCol")
    is_named = name != "timestamp"
    if not name or not (has_column(ratings, name) or (is_named and not is_optional)):
        return []
    kind = type_of(ratings, name, "ratings")
    if isinstance(kind, NumericType | StringType | DateType | TimestampType | TimestampNTZType):
        return [seconds(ratings, name).alias("time")]
    if is_named:
        raise InputError(f"Column {quoted(name)} is {kind.simpleString()}, which holds no times.")
    return []


def _features(items: DataFrame, id_column: str) -> list[Column]:
    """Those that signals read in their usual form, and all others as they are."""
    usual = {"tags": tag_list(items)}
    for name in ("name", "category"):
        if has_column(items, name):
            is_list = name == "category" and isinstance(type_of(items, name), ArrayType)
            usual[name] = column(name).cast("array<string>" if is_list else "string")
    for name in ("mean_rating", "votes"):
        if has_column(items, name):
            usual[name] = finite(F.expr(f"try_cast({name} AS double)"))
    taken = {*usual, "tag", "item", id_column.lower()}
    others = [column(name) for name in items.columns if name.lower() not in taken]
    return [value.alias(name) for name, value in usual.items() if value is not None] + others


def _number(frame: DataFrame, name: str, role: str) -> Column:
    kind = type_of(frame, name, role)
    if not isinstance(kind, (NumericType, BooleanType)):
        raise InputError(
            f"Column {quoted(name)} of the {role} is {kind.simpleString()}. Cast it to a number."
        )
    return column(name).cast("double")
