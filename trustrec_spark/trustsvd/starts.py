"""Choosing the factors that training starts from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.errors import ConfigError
from trustrec_spark.trustsvd import constants
from trustrec_spark.trustsvd.factors import Factors, Settings
from trustrec_spark.trustsvd.ranking import RankingFactors, RidgeRankingFactors
from trustrec_spark.trustsvd.rating import RidgeRatingFactors
from trustrec_spark.trustsvd.rating_bayes import BayesRatingFactors

LARGEST_BROADCAST = 1536 << 20


class Start(NamedTuple):
    factors: Factors
    warm: bool


def factors_class(objective: str, penalty: float | None) -> type[Factors]:
    if objective == "rating":
        return BayesRatingFactors if penalty is None else RidgeRatingFactors
    return RankingFactors if penalty is None else RidgeRankingFactors


def starts_for(
    data: PackedRatings, objectives: list[str], settings: Settings, earlier: Mapping[str, Factors]
) -> list[Start]:
    """One for each objective, and maybe a second. `earlier` has rows for this data's ids."""
    _refuse_if_too_large(data, objectives, settings)
    sizes, starts = (data.statistics, len(data.trustee_ids)), []
    for name in objectives:
        kind, factors = factors_class(name, settings.penalty), earlier.get(name)
        if factors is None or settings.rank not in (None, factors.rank):
            starts.append(Start(kind.start(*sizes, settings), warm=False))
            continue
        if type(factors) is not kind:  # `regParam` was set or unset: keep the tables that both have
            fresh = kind.start(*sizes, settings._replace(rank=factors.rank))
            shared = fresh.shapes(0, 0).keys() & factors.shapes(0, 0).keys()
            factors = replace(fresh, **{table: getattr(factors, table) for table in shared})
        starts.append(Start(factors.retuned(data.statistics, settings), warm=True))
    few = data.statistics.ratings <= constants.STRONG_START_RATINGS
    if few and not earlier and isinstance(starts[0].factors, BayesRatingFactors):
        starts.append(Start(BayesRatingFactors.start(*sizes, settings, strong=True), warm=False))
    return starts


def _refuse_if_too_large(data: PackedRatings, objectives: list[str], settings: Settings) -> None:
    items, trustees = len(data.catalog), len(data.trustee_ids)
    sizes = {
        name: factors_class(name, settings.penalty).broadcast_bytes(
            data.statistics, trustees, settings
        )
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
