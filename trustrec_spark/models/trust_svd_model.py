"""A fitted TrustSVD."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

from trustrec_spark.blocks.block import Block
from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.config.parameters import TrustSVDParameters
from trustrec_spark.distributed import transport
from trustrec_spark.models.arrays import files_frame, files_of
from trustrec_spark.models.base import RecommenderModel, Summary
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.models.params import RecommenderParams, ValidationParameters, list_length
from trustrec_spark.models.stored_signals import State, signal_files, signals_from
from trustrec_spark.ranking import item_lists
from trustrec_spark.ranking.item_lists import Directions
from trustrec_spark.ranking.preference import PLAIN_BLEND, Preference
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.rating_scorer import RatingScorer
from trustrec_spark.ranking.scorer import Lister, Scorer
from trustrec_spark.signals.content import Content
from trustrec_spark.trustsvd.ranking import RankingFactors
from trustrec_spark.trustsvd.rating import BIASES, RatingFactors
from trustrec_spark.trustsvd.training import Round, fold_in_items


class TrustSVDParams(RecommenderParams, declared=(TrustSVDParameters, ValidationParameters)):
    @property
    def uses_times(self) -> bool:
        return self.setting("objective") != "rating"


class TrustSVDModel(TrustSVDParams, RecommenderModel):
    """Holds the item side and the packed users, whose vectors are solved where they are needed."""

    def __init__(
        self,
        data: PackedRatings,
        checkpoint: Checkpoint,
        rounds: list[Round],
        signals: State | None = None,  # fitted on the data, if not given
        **params: Any,
    ) -> None:
        super().__init__(data, **params)
        self.checkpoint = checkpoint
        self._rounds = rounds
        self._learned: Ranker | None = None
        factors, trustee_ids = self._ranking_factors, checkpoint.trustee_ids
        if factors and checkpoint.blend is None:
            if signals:
                self._learned = Ranker(factors, trustee_ids, *signals)
            else:
                self._learned = Ranker.fit(data, factors, checkpoint.weights, trustee_ids)

    @property
    def summary(self) -> Summary:
        settings = {name: factors.chosen() for name, factors in self.checkpoint.factors.items()}
        if ranker := self._learned:
            settings["ranking"]["weights"] = {
                term.name: tuple(ranker.weights[term.name][:, 0].tolist()) for term in ranker.terms
            }
        return replace(super().summary, rounds=self._rounds, settings=settings)

    @property
    def itemFactors(self) -> DataFrame:
        """id, features. Times a user's features, the factors' score, without other signals."""
        data = self._data
        table = pa.table(
            {"id": data.catalog.ids, "features": _lists_of(self._linear().item_vectors())}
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
            _user_factors, self._linear(), data.schema(id="user", features=ArrayType(FloatType()))
        )
        return data.with_outer_ids(frame, users=["id"])

    def similarItems(
        self, n: int, items: DataFrame | None = None, candidates: Candidates | None = None
    ) -> DataFrame:
        """item, rank, similar_item, score: the nearest items by the cosine of their factors."""
        data, n = self._data, list_length(n)
        chosen = data.catalog.places(self._item_subset(items)[0])
        rules = (candidates or Candidates()).rules(data, self.setting("itemCol"))
        directions = Directions.of(self._factors_of_all_items(), data.statistics.votes)
        found = item_lists.similar_items(data, directions, n, chosen[chosen >= 0], rules)
        found = found.withColumn("score", F.col("score").cast("double"))
        return data.with_outer_ids(found, items=["item", "similar_item"])

    @property
    def _ranking_factors(self) -> RankingFactors | None:
        return cast(RankingFactors | None, self.checkpoint.factors.get("ranking"))

    def _predictor(self) -> Scorer:
        factors = self.checkpoint.factors.get("rating")
        if isinstance(factors, RatingFactors):
            return RatingScorer(factors, self.checkpoint.trustee_ids)
        return self._linear()

    def _linear(self) -> Scorer:
        if (factors := self._ranking_factors) is None:
            return self._predictor()
        statistics, blend = self._data.statistics, self.checkpoint.blend
        signals = self._learned.signals if self._learned else []
        content = next((each for each in signals if isinstance(each, Content)), None)
        return Preference(
            factors,
            self.checkpoint.trustee_ids,
            PLAIN_BLEND if blend is None else blend,
            (content.new_items, content.new_vectors) if content else None,
            statistics.positives,
            statistics.item_liking(),
            self._data.bounds,
        )

    def _ranker(self) -> Lister:
        return self._learned or self._linear()

    def _fallback(self) -> Lister:
        if self._learned and self._data.statistics.clock and self.setting("fallback") == "trending":
            return self._learned
        return super()._fallback()

    def _factors_of_all_items(self) -> np.ndarray:
        """A rare item gets factors from its users, and one without any from its tags."""
        data, scorer = self._data, self._linear()
        if not isinstance(scorer, Preference):
            rating = self.checkpoint.factors["rating"]
            return rating.q[:, BIASES : BIASES + rating.rank] * (data.statistics.votes > 0)[:, None]
        rare = data.statistics.votes > 0
        rare[scorer.factors.items] = False
        q = scorer.q
        if rare.any():
            folded = fold_in_items(data, scorer.factors, self.checkpoint.trustee_ids, rare)
            q[rare] = folded.q[rare[folded.items]]
        return q

    def _on(self, data: PackedRatings) -> "TrustSVDModel":
        """The signals stay as they are, unless they must learn of new items or of times."""
        signals, before = None, self._data
        same = len(data.catalog) == len(before.catalog) and data.item_type == before.item_type
        if self._learned and same and bool(data.statistics.clock) == bool(before.statistics.clock):
            signals = self._learned.weights, self._learned.priors, self._learned.signals
        checkpoint = self.checkpoint.serving(data)
        return TrustSVDModel(data, checkpoint, self._rounds, signals, **self.given())

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        facts, tables = super()._contents()
        tables["checkpoint"] = self.checkpoint.to_frame(self._data.spark)
        if self._learned:
            tables["signals"] = files_frame(self._data.spark, signal_files(self._learned))
        return facts | {"rounds": self._rounds}, tables

    @classmethod
    def _restored(
        cls, params: dict[str, Any], facts: dict[str, Any], tables: dict[str, DataFrame]
    ) -> "TrustSVDModel":
        return cls(
            cls._restored_data(params, facts, tables),
            Checkpoint.from_frame(tables["checkpoint"]),
            [Round(*each) for each in facts["rounds"]],
            signals_from(files_of(tables["signals"])) if "signals" in tables else None,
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
