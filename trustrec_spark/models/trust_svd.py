"""Trust-augmented SVD++."""

from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.validation_split import FEWEST_USERS, ValidationSplit
from trustrec_spark.errors import ConfigError
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.models.estimator import Recommender
from trustrec_spark.models.trust_svd_model import TrustSVDModel, TrustSVDParams
from trustrec_spark.ranking.blend import BlendWeights
from trustrec_spark.ranking.validation import learned_weights
from trustrec_spark.signals import SIGNALS
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Factors, Settings
from trustrec_spark.trustsvd.starts import starts_for
from trustrec_spark.trustsvd.training import Plan, Round, Training


class TrustSVD(TrustSVDParams, Recommender):
    """Fits ratings and lists from ratings or interactions, and from who trusts whom.

    `trust` has the columns truster, trustee and optionally weight; without it this is SVD++.
    `items` has a row for each item of the catalogue, whether or not anyone has it.
    `warmStart` is an earlier model or its checkpoint. `onRound` is told of each round.
    The other keywords are Params: see `explainParams()`.
    """

    def __init__(
        self,
        *,
        trust: DataFrame | None = None,
        items: DataFrame | None = None,
        warmStart: TrustSVDModel | Checkpoint | None = None,
        onRound: Callable[[Round], None] | None = None,
        **params: Any,
    ) -> None:
        super().__init__(**params)
        self.trust, self.items = trust, items
        self.warmStart = warmStart.checkpoint if isinstance(warmStart, TrustSVDModel) else warmStart
        self.onRound = onRound

    def setTrust(self, trust: DataFrame | None) -> "TrustSVD":
        self.trust = trust
        return self

    def _train(self, data: PackedRatings) -> TrustSVDModel:
        if self.warmStart and not self.setting("maxIter"):
            return self.handed_to(TrustSVDModel(data, self.warmStart.serving(data), []))
        seed, most_rounds = self.setting("seed") % 2**31, self.setting("maxIter")
        settings = Settings(
            rank=self.setting("rank"),
            penalty=self.setting("regParam"),
            trust_weight=self.setting("trustRegParam"),
            implicit_items=self.setting("implicitItems"),
            seed=seed,
        )
        earlier: dict[str, Factors] = {}
        if self.warmStart and self.warmStart.share_known(data) >= constants.WARM_START_COVERAGE:
            earlier = self.warmStart.moved_to(data, data.trustee_ids).factors
        starts = starts_for(data, self._objectives(data), settings, earlier)
        on_round = self.onRound or (lambda _: None)
        plan = Plan(most_rounds, self.setting("stepSize"), self.setting("tol"), seed, on_round)
        training, weights = Training(data, starts, plan), {}

        if ranking := next((each for each in starts if each.factors.name == "ranking"), None):
            weights = self._earlier_weights(data) if ranking.warm else {}
            if not weights and most_rounds > 1 and data.statistics.users >= FEWEST_USERS:
                split = ValidationSplit.of(data.statistics.users, seed)
                weights = learned_weights(data, training.ranking_without(split), split)
        factors, rounds = training.finish()
        checkpoint = Checkpoint(data.catalog.ids, data.trustee_ids, factors, weights)
        return self.handed_to(TrustSVDModel(data, checkpoint, rounds))

    def _objectives(self, data: PackedRatings) -> list[str]:
        objective = self.setting("objective")
        if data.interactions_only and objective == "rating":
            raise ConfigError('objective="rating" needs ratings, but ratingCol is "".')
        if objective != "both":
            return [objective]
        return ["ranking"] if data.interactions_only else ["rating", "ranking"]

    def _earlier_weights(self, data: PackedRatings) -> BlendWeights:
        """Those of the warm start, unless trust or a signal has come since they were learned."""
        assert self.warmStart
        gained_trust = data.statistics.edges and not len(self.warmStart.trustee_ids)
        names = {term.name for signal in SIGNALS for term in signal.terms}
        return (
            {} if gained_trust or names != self.warmStart.weights.keys() else self.warmStart.weights
        )
