"""A fitted TrustSVD."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

from trustrec_spark.engine import item_lists, transport
from trustrec_spark.engine.block import Block
from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.factor_scoring import RankingScorer, RatingScorer
from trustrec_spark.engine.scoring import Scorer
from trustrec_spark.engine.training import Round, fold_in_items
from trustrec_spark.kernels.descent import SAFE_STEP
from trustrec_spark.kernels.ranking import RankingFactors
from trustrec_spark.kernels.rating import BIASES
from trustrec_spark.models.base import RecommenderModel, Summary
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.models.params import RecommenderParams, checked, number, one_of, param, whole


class TrustSVDParams(RecommenderParams):
    objective = param(
        "objective",
        "both",
        one_of("both", "rating", "ranking"),
        "What to fit. With both, `transform` uses the rating objective and lists the ranking one.",
    )
    rank = param(
        "rank",
        None,
        whole(1, 1024),
        "Factors. Unset: 62 for ranking; 14 for ratings, or 30 from a million ratings.",
    )
    maxIter = param(
        "maxIter", 30, whole(), "The most rounds. Training stops sooner once it has converged."
    )
    tol = param(
        "tol",
        None,
        number(),
        "Stop once rounds lower the loss per rating by less. Unset, it grows with the data.",
    )
    regParam = param(
        "regParam",
        None,
        number(),
        "λ, per rating, as in ALS. Unset, the penalties adapt to the data.",
    )
    trustRegParam = param(
        "trustRegParam",
        None,
        number(),
        "λ_t, the weight of the trust-matrix term. Unset, that term is off.",
    )
    stepSize = param(
        "stepSize",
        SAFE_STEP,
        number(1e-6),
        "The first step size, relative to a Newton step. It falls if a step diverges.",
    )
    implicitItems = param(
        "implicitItems", True, one_of(True, False), "Whether the rating objective has the y term."
    )
    seed = param(
        "seed",
        0,
        whole(-(2**63)),
        "For the starting factors, the mini-batches and the validation slice.",
    )


class TrustSVDModel(TrustSVDParams, RecommenderModel):
    """Holds the item side and the packed users, whose vectors are solved where they are needed."""

    def __init__(
        self, data: PackedRatings, checkpoint: Checkpoint, rounds: list[Round], **params: Any
    ) -> None:
        super().__init__(data, **params)
        self.checkpoint = checkpoint
        self._rounds = rounds

    @property
    def summary(self) -> Summary:
        settings = {name: factors.chosen() for name, factors in self.checkpoint.factors.items()}
        return replace(super().summary, rounds=self._rounds, settings=settings)

    @property
    def itemFactors(self) -> DataFrame:
        """id, features. Times a user's features, the list score without its friends term."""
        data = self._data
        table = pa.table(
            {"id": data.item_ids, "features": _lists_of(self._ranker().item_vectors())}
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
        data, factors = self._data, self._ranker().factors
        first = BIASES if factors.name == "rating" else 0
        chosen = transport.places_of(self._item_subset(items)[0], data.item_ids)
        rules = (candidates or Candidates()).rules(data, self.setting("itemCol"))
        n = checked("The length of a list", n, whole(1))
        found = item_lists.similar_items(
            data, factors.q[:, first : first + factors.rank], n, chosen[chosen >= 0], rules
        )
        found = found.withColumn("score", F.col("score").cast("double"))
        return data.with_outer_ids(found, items=["item", "similar_item"])

    def _predictor(self) -> Any:
        return self._scorer("rating" if "rating" in self.checkpoint.factors else "ranking")

    def _ranker(self) -> Any:
        return self._scorer("ranking" if "ranking" in self.checkpoint.factors else "rating")

    def _scorer(self, objective: str) -> Scorer:
        factors: Any = self.checkpoint.factors[objective]
        trustees, profile = self.checkpoint.trustee_ids, self._data.profile
        if objective == "rating":
            return RatingScorer(factors, trustees)
        return RankingScorer(
            factors, trustees, profile.positives, profile.item_liking(), self._data.bounds
        )

    def _on(self, data: PackedRatings) -> "TrustSVDModel":
        checkpoint = self.checkpoint.moved_to(
            data,
            self.checkpoint.trustee_ids if len(self.checkpoint.trustee_ids) else data.trustee_ids,
        )
        ranking, new = checkpoint.factors.get("ranking"), self.checkpoint.lacks(data)
        if isinstance(ranking, RankingFactors) and new.any():
            checkpoint.factors["ranking"] = fold_in_items(
                data, ranking, checkpoint.trustee_ids, new
            )
        return TrustSVDModel(data, checkpoint, self._rounds, **self.given())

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
            cls._restored_data(params, facts, tables),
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
