"""A fitted TrustSVD."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.config.parameters import TrustSVDParameters
from trustrec_spark.distributed import transport
from trustrec_spark.models.base import RecommenderModel, Summary
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.models.params import RecommenderParams, list_length
from trustrec_spark.ranking import item_lists
from trustrec_spark.ranking.blend import Blend
from trustrec_spark.ranking.rating_scorer import RatingScorer
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.signals import SIGNALS
from trustrec_spark.trustsvd.ranking import RankingFactors
from trustrec_spark.trustsvd.rating import BIASES, RatingFactors
from trustrec_spark.trustsvd.training import Round


class TrustSVDParams(RecommenderParams, declared=(TrustSVDParameters,)):
    @property
    def uses_times(self) -> bool:
        return any(signal.uses_times for signal in SIGNALS)


class TrustSVDModel(TrustSVDParams, RecommenderModel):
    """Holds the item side and the packed users, whose vectors are solved where they are needed."""

    def __init__(
        self, data: PackedRatings, checkpoint: Checkpoint, rounds: list[Round], **params: Any
    ) -> None:
        super().__init__(data, **params)
        self.checkpoint = checkpoint
        self._rounds = rounds
        self._fitted: dict[str, Scorer] = {}
        for objective, factors in checkpoint.factors.items():
            if isinstance(factors, RatingFactors):
                self._fitted[objective] = RatingScorer(factors, checkpoint.trustee_ids)
            elif isinstance(factors, RankingFactors):
                with_rows_of_w = replace(data, trustee_ids=checkpoint.trustee_ids)
                self._fitted[objective] = Blend.fit(with_rows_of_w, factors, checkpoint.weights)

    @property
    def summary(self) -> Summary:
        settings = {name: factors.chosen() for name, factors in self.checkpoint.factors.items()}
        if "ranking" in settings:
            settings["ranking"]["blend"] = self.checkpoint.weights
        return replace(super().summary, rounds=self._rounds, settings=settings)

    @property
    def itemFactors(self) -> DataFrame:
        """id, features. Times a user's features, the list score without its sparse terms."""
        data = self._data
        table = pa.table(
            {"id": data.catalog.ids, "features": _lists_of(self._ranker().item_vectors())}
        )
        frame = transport.frame_from(
            data.spark, table, data.schema(id="item", features=ArrayType(FloatType()))
        )
        return data.with_outer_ids(frame, items=["id"])

    @property
    def userFactors(self) -> DataFrame:
        """id, features, for users who have ratings or trust someone."""
        data = self._data
        frame = data.blocks.map(
            _user_factors, self._ranker(), data.schema(id="user", features=ArrayType(FloatType()))
        )
        return data.with_outer_ids(frame, users=["id"])

    def similarItems(
        self, n: int, items: DataFrame | None = None, candidates: Candidates | None = None
    ) -> DataFrame:
        """item, rank, similar_item, score: the nearest items by the cosine of their factors."""
        data, factors = (
            self._data,
            self.checkpoint.factors.get("ranking") or self.checkpoint.factors["rating"],
        )
        first = BIASES if factors.name == "rating" else 0
        chosen = data.catalog.places(self._item_subset(items)[0])
        rules = (candidates or Candidates()).rules(data, self.setting("itemCol"))
        n = list_length(n)
        found = item_lists.similar_items(
            data, factors.q[:, first : first + factors.rank], n, chosen[chosen >= 0], rules
        )
        found = found.withColumn("score", F.col("score").cast("double"))
        return data.with_outer_ids(found, items=["item", "similar_item"])

    def _predictor(self) -> Scorer:
        return self._scorer("rating", "ranking")

    def _ranker(self) -> Scorer:
        return self._scorer("ranking", "rating")

    def _scorer(self, preferred: str, other: str) -> Scorer:
        """A copy, so that arrays which it derives on the driver are not sent to tasks as well."""
        return copy(self._fitted.get(preferred) or self._fitted[other])

    def _on(self, data: PackedRatings) -> "TrustSVDModel":
        return TrustSVDModel(data, self.checkpoint.serving(data), self._rounds, **self.given())

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        facts, tables = super()._contents()
        return facts | {"rounds": self._rounds}, tables | {
            "checkpoint": self.checkpoint.to_frame(self._data.spark)
        }

    @classmethod
    def _restored(
        cls, params: dict[str, Any], facts: dict[str, Any], tables: dict[str, DataFrame]
    ) -> "TrustSVDModel":
        rounds = [Round(*each) for each in facts["rounds"]]
        return cls(
            cls._restored_data(params, facts, tables, TrustSVDParams().uses_times),
            Checkpoint.from_frame(tables["checkpoint"]),
            rounds,
            **params,
        )


def _user_factors(block: Block, _: object, scorer: Scorer) -> Iterator[pa.RecordBatch]:
    block = block.take(np.flatnonzero(block.history.lengths + block.trust.lengths))
    yield pa.RecordBatch.from_arrays(
        [block.user_ids, _lists_of(scorer.queries(block).vectors)], ["id", "features"]
    )


def _lists_of(vectors: np.ndarray) -> pa.Array:
    offsets = pa.array(np.arange(len(vectors) + 1) * vectors.shape[1], pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.array(vectors.ravel()))
