"""From the caller's frames and column names to the engine's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from trustrec_spark.columns import column, has_column, quoted, type_of
from trustrec_spark.engine.dataset import PackedRatings, Source, packed, real_ratings
from trustrec_spark.engine.ids import as_id, wider
from trustrec_spark.errors import InputError
from trustrec_spark.kernels.inference import ValueRule
from trustrec_spark.models.params import RecommenderParams
from trustrec_spark.preferences.repeats import latest_ratings


def source_of(
    params: RecommenderParams,
    ratings: DataFrame,
    trust: DataFrame | None,
    like: PackedRatings | None = None,
) -> Source:
    """With `like`, ids take the types of that data."""
    user, item, rating = (params.setting(name) for name in ("userCol", "itemCol", "ratingCol"))
    user_type, item_type = type_of(ratings, user, "ratings"), type_of(ratings, item, "ratings")
    if like:
        user_type, item_type = wider(like.user_type, user_type), wider(like.item_type, item_type)
    edges = None
    if trust is not None:
        for side in ("truster", "trustee"):
            user_type = wider(user_type, type_of(trust, side, "trust edges"))
        weight = (
            _number(trust, "weight", "trust edges") if has_column(trust, "weight") else F.lit(1.0)
        )
        ends = (
            as_id(trust, side, "trust edges", user_type).alias(side)
            for side in ("truster", "trustee")
        )
        edges = trust.select(*ends, weight.alias("weight"))
    rows = ratings.select(
        as_id(ratings, user, "ratings", user_type).alias("user"),
        as_id(ratings, item, "ratings", item_type).alias("item"),
        (_number(ratings, rating, "ratings") if rating else F.lit(1.0)).alias("rating"),
        *[F.col("timestamp").alias("timestamp")]
        * (bool(rating) and has_column(ratings, "timestamp")),
    )
    rule = ValueRule()
    if rating:
        kind, scale, unrated = map(params.setting, ("ratingKind", "ratingScale", "unrated"))
        rule = ValueRule(kind, scale and tuple(scale), tuple(unrated or ()))
    if like:
        rule = replace(rule, kind=like.rule.kind)
    return Source(rows, edges, user_type, item_type, not rating, rule)


@contextmanager
def packed_source(source: Source, blocks: int | None) -> Iterator[PackedRatings]:
    """Of a pair rated twice the latest rating counts; without times, the mean.

    Packing finds repeats for free, so only data that has some pays for a shuffle by time.
    """
    with packed(source._replace(ratings=source.ratings.drop("timestamp")), blocks) as data:
        if not (data.profile.repeats and "timestamp" in source.ratings.columns):
            yield data
            return
    rows = latest_ratings(real_ratings(source.ratings, data.rule)).drop("timestamp")
    with packed(source._replace(ratings=rows, rule=data.rule), blocks) as latest:
        yield replace(latest.with_repeats(data.profile.repeats), set_aside=data.set_aside)


def merged_source(data: PackedRatings, added: Source) -> Source:
    """The packed rows and the added ones, which replace those of the same pair."""
    old = source_of(
        RecommenderParams(), data.ratings(), data.edges() if data.profile.edges else None
    )

    def newest(
        before: DataFrame | None, after: DataFrame | None, pair: list[str]
    ) -> DataFrame | None:
        if before is None or after is None:
            return after if before is None else before
        return before.join(after, pair, "left_anti").unionByName(after)

    # A stray must not replace a real rating. It stays among the rows only to be counted.
    rule = replace(added.rule, real=data.rule.real)
    new = real_ratings(added.ratings, rule)
    new = latest_ratings(new).drop("timestamp") if has_column(new, "timestamp") else new
    value = F.col("rating")
    odd = added.ratings.where(value.isNull() | rule.is_stray(value) | rule.is_unrated(value))
    return added._replace(
        rule=rule,
        ratings=newest(old.ratings, new, ["user", "item"]).union(odd.drop("timestamp")),  # type: ignore[union-attr]
        trust=newest(old.trust, added.trust, ["truster", "trustee"]),
        exact_bounds=(data.profile.scale.low, data.profile.scale.high),
    )


def _number(frame: DataFrame, name: str, role: str) -> Column:
    kind = type_of(frame, name, role)
    if not isinstance(kind, (NumericType, BooleanType)):
        raise InputError(
            f"Column {quoted(name)} of the {role} is {kind.simpleString()}. Cast it to a number."
        )
    return column(name).cast("double")
