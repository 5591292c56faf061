"""Trust-augmented SVD++."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from trustrec_spark.engine.dataset import PackedRatings
from trustrec_spark.engine.training import Plan, Round, train
from trustrec_spark.errors import ConfigError
from trustrec_spark.kernels.factors import Factors, Settings
from trustrec_spark.kernels.ranking import RankingFactors
from trustrec_spark.kernels.rating import RatingFactors
from trustrec_spark.models.checkpoint import OBJECTIVES, Checkpoint
from trustrec_spark.models.estimator import Recommender
from trustrec_spark.models.trust_svd_model import TrustSVDModel, TrustSVDParams

LARGEST_BROADCAST = 1536 << 20
_FEW_RATINGS = 200_000  # up to here a second, bold start costs little
_LEAST_KNOWN = 0.5  # share of the ratings whose items a warm start must know to be one


class TrustSVD(TrustSVDParams, Recommender):
    """Fits ratings and lists from ratings or interactions, and from who trusts whom.

    `trust` has the columns truster, trustee and optionally weight; without it this is SVD++.
    `warmStart` is an earlier model or its checkpoint. `onRound` is told of each round.
    The other keywords are Params: see `explainParams()`.
    """

    def __init__(
        self,
        *,
        trust: DataFrame | None = None,
        warmStart: TrustSVDModel | Checkpoint | None = None,
        onRound: Callable[[Round], None] | None = None,
        **params: Any,
    ) -> None:
        super().__init__(**params)
        self.trust = trust
        self.warmStart = warmStart.checkpoint if isinstance(warmStart, TrustSVDModel) else warmStart
        self.onRound = onRound

    def setTrust(self, trust: DataFrame | None) -> "TrustSVD":
        self.trust = trust
        return self

    def _train(self, data: PackedRatings) -> TrustSVDModel:
        if self.warmStart and not self.setting("maxIter"):
            return self.handed_to(TrustSVDModel(data, self.warmStart, [])._on(data))
        seed = self.setting("seed") % 2**31
        names = ("rank", "regParam", "trustRegParam", "implicitItems")
        settings = Settings(*map(self.setting, names), seed)  # type: ignore[call-arg]
        objectives = self._objectives(data)
        _refuse_if_too_large(data, objectives, settings)
        on_round = self.onRound or (lambda _: None)
        plan = Plan(
            self.setting("maxIter"), self.setting("stepSize"), self.setting("tol"), seed, on_round
        )
        trained, rounds = train(data, self._starts(data, objectives, settings), plan)
        checkpoint = Checkpoint(data.item_ids, data.trustee_ids, trained)
        return self.handed_to(TrustSVDModel(data, checkpoint, rounds))

    def _objectives(self, data: PackedRatings) -> list[str]:
        objective = self.setting("objective")
        if data.interactions_only and objective == "rating":
            raise ConfigError('objective="rating" needs ratings, but ratingCol is "".')
        if objective != "both":
            return [objective]
        return ["ranking"] if data.interactions_only else ["rating", "ranking"]

    def _starts(
        self, data: PackedRatings, objectives: list[str], settings: Settings
    ) -> list[tuple[Factors, bool]]:
        """For each objective, the factors to start from, and whether they are warm."""
        earlier: dict[str, Factors] = {}
        if self.warmStart and self.warmStart.share_known(data) >= _LEAST_KNOWN:
            earlier = self.warmStart.moved_to(data, data.trustee_ids).factors
        starts = []
        for name in objectives:
            factors = earlier.get(name)
            if factors and settings.rank in (None, factors.rank):
                if isinstance(factors, RankingFactors) and self._gained_trust(data):
                    factors = replace(factors, blend=np.zeros(0))
                starts.append((factors.retuned(data.profile, settings), True))
            else:
                starts.append(
                    (OBJECTIVES[name].start(data.profile, len(data.trustee_ids), settings), False)
                )
        few = data.profile.ratings <= _FEW_RATINGS
        if few and "rating" in objectives and not earlier and settings.penalty is None:
            starts.append(
                (
                    RatingFactors.start(data.profile, len(data.trustee_ids), settings, bold=True),
                    False,
                )
            )
        return starts

    def _gained_trust(self, data: PackedRatings) -> bool:
        return bool(self.warmStart and data.profile.edges and not len(self.warmStart.trustee_ids))


def _refuse_if_too_large(data: PackedRatings, objectives: list[str], settings: Settings) -> None:
    items, trustees = len(data.item_ids), len(data.trustee_ids)
    sizes = {
        name: OBJECTIVES[name].broadcast_bytes(data.profile, trustees, settings)
        for name in objectives
    }
    if sum(sizes.values()) > LARGEST_BROADCAST:
        parts = " and ".join(
            f"{size >> 20:,} MiB for the {name} objective" for name, size in sizes.items()
        )
        raise ConfigError(
            f"The model is too large to broadcast: {items:,} items and {trustees:,} trusted users "
            f"take {parts}, and the limit is {LARGEST_BROADCAST >> 20:,} MiB. Lower `rank`, "
            "fit one `objective`, or drop the rarest items."
        )
