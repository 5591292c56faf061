"""What all fitted models share: ids, seen items, the fallback, folding in and storage."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DoubleType, FloatType, LongType, StructField, StructType

from trustrec_spark.blocks.dataset import PackedRatings, packed
from trustrec_spark.blocks.id_types import as_id, inner_type, wider
from trustrec_spark.columns import column, quoted, type_of
from trustrec_spark.data.inference import ANY_VALUE, ValueRule
from trustrec_spark.distributed import transport
from trustrec_spark.errors import ConfigError, InputError
from trustrec_spark.models import popularity
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.params import RecommenderParams, list_length
from trustrec_spark.models.sources import merged_rows, stored_rows, training_rows
from trustrec_spark.models.storage import Storable
from trustrec_spark.numerics.ids import array_of
from trustrec_spark.ranking import item_lists
from trustrec_spark.ranking.lists import Request, top_lists
from trustrec_spark.ranking.predictions import predictions
from trustrec_spark.ranking.scorer import Lister, Scorer
from trustrec_spark.trustsvd.training import Round


@dataclass(frozen=True)
class Summary:
    users: int  # with ratings
    items: int
    ratings: int
    repeats: int  # rows merged into another row of the same pair
    trust_edges: int
    kind: str  # of feedback: "ratings", "counts" or "likes"
    scale: tuple[float, float]
    set_aside: dict[str, int]  # rows, by reason
    rounds: list[Round] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # what training chose


class RecommenderModel(RecommenderParams, Storable, Model):
    """A subclass says how to score; everything that users call is here."""

    def __init__(self, data: PackedRatings, **params: Any) -> None:
        super().__init__(**params)
        self._data = data

    @abstractmethod
    def _predictor(self) -> Scorer:
        """Scores for `transform`."""

    def _linear(self) -> Scorer:
        """Scores that compare between users, to find the best users for an item."""
        return self._predictor()

    def _ranker(self) -> Lister:
        """Makes the users' lists."""
        return self._linear()

    def _fallback(self) -> Lister:
        """Scores for users of whom nothing is known."""
        if self.setting("fallback") == "weighted_rating":
            return self._best_weighted()
        if self.setting("fallback") == "trending" and self._data.statistics.clock:
            return popularity.liked(popularity.trending(self._data), self._data.statistics)
        return popularity.liked(
            popularity.most_popular(self._data.statistics), self._data.statistics
        )

    def _on(self, data: PackedRatings) -> Any:
        """This model, serving other data without training."""
        return type(self)(data, **self.given())

    @property
    def summary(self) -> Summary:
        statistics = self._data.statistics
        return Summary(
            *(
                statistics.users,
                int(np.count_nonzero(statistics.votes)),
                statistics.ratings,
                statistics.repeats,
                statistics.edges,
            ),
            kind=statistics.scale.kind,
            scale=(statistics.scale.low, statistics.scale.high),
            set_aside=self._data.set_aside,
        )

    @property
    def itemRatings(self) -> DataFrame:
        """item, votes, mean_rating, weighted_rating of the training rows."""
        data, weighted = self._data, self._best_weighted().predictions[:-1]
        schema = data.schema(
            item="item", votes=LongType(), mean_rating=DoubleType(), weighted_rating=DoubleType()
        )
        table = pa.table(
            [data.catalog.ids, data.statistics.votes, data.statistics.item_means, weighted],
            names=schema.names,
        )
        return data.with_outer_ids(
            transport.frame_from(data.spark, table.filter(data.statistics.votes > 0), schema),
            items=["item"],
        )

    def predict(self, pairs: DataFrame) -> DataFrame:
        """Like `transform`, and adds `fallback`: true where the user or the item had no ratings."""
        return self._predicted(pairs, [self.setting("predictionCol"), "fallback"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self._predicted(dataset, [self.setting("predictionCol")])

    def _predicted(self, pairs: DataFrame, added: list[str]) -> DataFrame:
        if taken := [name for name in pairs.columns if name.lower() in map(str.lower, added)]:
            raise InputError(f"The pairs already have a column {quoted(taken[0])}.")
        data, places = self._data, [f"c{place}" for place in range(len(pairs.columns))]
        user = as_id(pairs, self.setting("userCol"), "pairs", data.user_type)
        item = as_id(pairs, self.setting("itemCol"), "pairs", data.item_type)
        rows = pairs.select(user, item, "*").toDF("user", "item", *places)
        result = predictions(data, [self._predictor()], rows)
        return result.select(*places, *["prediction_0", "fallback"][: len(added)]).toDF(
            *pairs.columns, *added
        )

    def recommendForAllUsers(
        self, numItems: int, candidates: Candidates | None = None
    ) -> DataFrame:
        """user, recommendations: array<struct<item, rating>>, for all in the ratings or graph."""
        return self._nested(self._lists(numItems, None, candidates))

    def recommendForUserSubset(
        self, dataset: DataFrame, numItems: int, candidates: Candidates | None = None
    ) -> DataFrame:
        """One row for each distinct user, known or not."""
        return self._nested(self._lists(numItems, dataset, candidates))

    def lists(
        self,
        n: int,
        users: DataFrame | None = None,
        candidates: Candidates | None = None,
        reasons: str | None = None,
    ) -> DataFrame:
        """user, rank, item, score, predicted_rating, source: one row for each entry of each list.

        `reasons="counts"` adds reason, reason_items, trust_share and trusted_count. `"names"`
        also adds reason_users, which reveals what those people did.
        """
        if reasons not in (None, "counts", "names"):
            raise ConfigError(f'reasons must be None, "counts" or "names", not {reasons!r}.')
        found = self._lists(
            n,
            users,
            candidates,
            predictor=self._predictor(),
            bounds=self._data.bounds,
            reasons=reasons,
        )
        flat = found.select("user", "source", F.posexplode("entries").alias("place", "entry"))
        flat = flat.select("user", (F.col("place") + 1).alias("rank"), "entry.*", "source")
        types = {"item": self._data.item_type, "score": DoubleType()}
        for name, side, kind in (
            ("reason_items", "item", self._data.item_type),
            ("reason_users", "user", self._data.user_type),
        ):
            if name in flat.columns:
                types[name] = _entries(side, kind, "contribution")
        first = ["user", "rank", "item", "score", "predicted_rating", "source"]
        flat = flat.withColumns({name: F.col(name).cast(kind) for name, kind in types.items()})
        return flat.select(*first, *[name for name in flat.columns if name not in first])

    def recommendForAllItems(
        self, numUsers: int, candidates: Candidates | None = None
    ) -> DataFrame:
        """item, recommendations: array<struct<user, rating>>, of users who lack the item."""
        return self._audiences(numUsers, None, candidates)

    def recommendForItemSubset(
        self, dataset: DataFrame, numUsers: int, candidates: Candidates | None = None
    ) -> DataFrame:
        """One row for each distinct item; an unknown one has an empty list."""
        return self._audiences(numUsers, dataset, candidates)

    def foldIn(self, new_rows: DataFrame, trust: DataFrame | None = None) -> Any:
        """A model that also serves these ratings and edges, without training. New rows win."""
        added = training_rows(self, new_rows, trust, like=self._data)
        with packed(merged_rows(self._data, added), self.setting("numUserBlocks")) as data:
            return self._on(data)

    def _lists(
        self, n: int, users: DataFrame | None, candidates: Candidates | None, **extras: Any
    ) -> DataFrame:
        data, candidates = self._data, candidates or Candidates()
        user_column, item_column = self.setting("userCol"), self.setting("itemCol")
        n = min(list_length(n), len(data.catalog))
        rules = candidates.rules(data, item_column)
        request = Request(
            n, self._ranker(), self._fallback(), rules, data.catalog.ids, users is None, **extras
        )
        queries, user_type = candidates.excluded(data, user_column, item_column), data.user_type
        if users is not None:
            user_type = wider(user_type, type_of(users, user_column, "users"))
            asked = users.select(
                as_id(users, user_column, "users", user_type).alias("user")
            ).dropna()
            asked = asked.withColumn("item", F.lit(None).cast(inner_type(data.item_type)))
            queries = asked if queries is None else asked.union(queries)
        return top_lists(data, request, queries).withColumn("user", F.col("user").cast(user_type))

    def _nested(self, found: DataFrame) -> DataFrame:
        entries = F.col("entries").cast(
            _entries(self.setting("itemCol"), self._data.item_type, "rating")
        )
        return found.select(
            F.col("user").alias(self.setting("userCol")), entries.alias("recommendations")
        )

    def _audiences(
        self, n: int, items: DataFrame | None, candidates: Candidates | None
    ) -> DataFrame:
        data, candidates = self._data, candidates or Candidates()
        user_column, item_column = self.setting("userCol"), self.setting("itemCol")
        ids, item_type = self._item_subset(items)
        chosen = data.catalog.places(ids)
        chosen = chosen[(chosen >= 0) & candidates.rules(data, item_column).allowed[chosen]]  # type: ignore[index]
        excluded = candidates.excluded(data, user_column, item_column)
        n = list_length(n)
        best = item_lists.best_users(data, self._linear(), n, chosen, candidates.keepSeen, excluded)
        ordered = F.array_sort(
            F.collect_list(F.struct("rank", F.struct("user", "score").alias("entry")))
        )["entry"]
        kind = _entries(user_column, data.user_type, "rating")
        found = best.groupBy("item").agg(ordered.cast(kind).alias("found"))
        asked = transport.frame_from(data.spark, pa.table({"item": ids}), data.schema(item="item"))
        entries = F.coalesce("found", F.array().cast(kind)).alias("recommendations")
        return asked.join(found, "item", "left").select(
            column("item").cast(item_type).alias(item_column), entries
        )

    def _item_subset(self, items: DataFrame | None) -> tuple[pa.Array, Any]:
        """The distinct ids asked for, and a type that holds them."""
        data, name = self._data, self.setting("itemCol")
        if items is None:
            return data.catalog.ids, data.item_type
        item_type = wider(data.item_type, type_of(items, name, "items"))
        rows = transport.collect_table(
            items.select(as_id(items, name, "items", item_type).alias("item")).dropna().distinct()
        )
        return (data.catalog.ids[:0] if rows is None else array_of(rows, "item")), item_type

    def _best_weighted(self) -> Any:
        return popularity.best_weighted(
            self._data.statistics, self.setting("quantile"), self.setting("minVotes")
        )

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        data, scale = self._data, self._data.statistics.scale
        facts = {
            "low": scale.low,
            "high": scale.high,
            "interactions_only": data.interactions_only,
            "kind": data.rule.kind,
            "real": data.rule.real,
            "has_times": bool(data.statistics.clock),
        }
        edges = data.edges() if data.statistics.edges else None
        tables = {"ratings": data.ratings(), "trust": edges, "items": data.items()}
        return facts, {name: table for name, table in tables.items() if table is not None}

    @classmethod
    def _restored(
        cls, params: dict[str, Any], facts: dict[str, Any], tables: dict[str, DataFrame]
    ) -> Any:
        return cls(cls._restored_data(params, facts, tables), **params)

    @staticmethod
    def _restored_data(
        params: dict[str, Any],
        facts: dict[str, Any],
        tables: dict[str, DataFrame],
    ) -> PackedRatings:
        # Format 1 has no kind, and kept every value.
        rule = ValueRule.declared(facts.get("kind"), params.get("ratingScale"), ())
        rows = stored_rows(tables["ratings"], tables.get("trust"), tables.get("items"))._replace(
            interactions_only=facts["interactions_only"],
            rule=replace(rule, real=tuple(facts.get("real", ANY_VALUE))),
            keep_times=facts.get("has_times", False),
            exact_bounds=(facts["low"], facts["high"]),
        )
        with packed(rows, params.get("numUserBlocks")) as data:
            return data


def _entries(name: str, id_type: Any, score: str) -> ArrayType:
    return ArrayType(StructType([StructField(name, id_type), StructField(score, FloatType())]))
