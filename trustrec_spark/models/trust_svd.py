"""Trust-augmented SVD++."""

from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.validation_split import FEWEST_USERS, validation_split
from trustrec_spark.errors import ConfigError
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.models.estimator import Recommender
from trustrec_spark.models.trust_svd_model import TrustSVDModel, TrustSVDParams
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.validation import examples_of, learned_weights
from trustrec_spark.ranking.weights import Weights
from trustrec_spark.signals import SIGNALS
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Factors, Settings
from trustrec_spark.trustsvd.starts import starts_for
from trustrec_spark.trustsvd.training import Plan, Round, Training


class TrustSVD(TrustSVDParams, Recommender):
    """Fits ratings and lists from ratings or interactions, and from who trusts whom.

    `trust` has the columns truster, trustee and optionally weight; without it this is SVD++.
    `items` has a row for each item of the catalogue, whether or not anyone has it, and
    may have the columns name, category, tags, mean_rating and votes.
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
        objectives = self._objectives(data)
        can_learn = most_rounds > 1 and data.statistics.users >= FEWEST_USERS
        weights = self._earlier_weights(data) if "ranking" in earlier else {}
        if can_learn and not weights:  # earlier factors have seen the rows that are to be hidden
            earlier.pop("ranking", None)
        starts = starts_for(data, objectives, settings, earlier)
        on_round = self.onRound or (lambda _: None)
        plan = Plan(most_rounds, self.setting("stepSize"), self.setting("tol"), seed, on_round)
        training = Training(data, starts, plan)
        if any(each.factors.name == "ranking" and not each.warm for each in starts):
            weights = self._learn_weights(data, training, settings) if can_learn else {}
        factors, rounds = training.finish()
        timed = bool(data.statistics.clock)
        checkpoint = Checkpoint(data.catalog.ids, data.trustee_ids, factors, weights, timed=timed)
        return self.handed_to(TrustSVDModel(data, checkpoint, rounds))

    def _learn_weights(
        self, data: PackedRatings, training: Training, settings: Settings
    ) -> Weights:
        by_time = self.setting("validation") == "latest"
        split = validation_split(data.statistics, by_time, settings.seed)
        visible = split.visible_data(data)
        factors = training.ranking_without(split, visible.statistics, settings)
        ranker = Ranker.fit(visible, factors, {}, data.trustee_ids)
        return learned_weights(ranker, examples_of(data, visible, ranker, split))

    def _objectives(self, data: PackedRatings) -> list[str]:
        objective = self.setting("objective")
        if data.interactions_only and objective == "rating":
            raise ConfigError('objective="rating" needs ratings, but ratingCol is "".')
        if objective != "both":
            return [objective]
        return ["ranking"] if data.interactions_only else ["rating", "ranking"]

    def _earlier_weights(self, data: PackedRatings) -> Weights:
        """Those of the warm start, unless trust or a signal has come, or times came or went."""
        assert self.warmStart
        gained_trust = data.statistics.edges and not len(self.warmStart.trustee_ids)
        names = {term.name for signal in SIGNALS for term in signal.terms}
        same_times = self.warmStart.timed == bool(data.statistics.clock)
        still_fit = same_times and not gained_trust and names == self.warmStart.weights.keys()
        return self.warmStart.weights if still_fit else {}
