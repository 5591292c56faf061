"""UPCC, IPCC and WSRec: Pearson neighbourhoods of users, of items, and their blend."""

from typing import Any, ClassVar

from pyspark.sql import DataFrame

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.config.parameters import NeighbourParameters, WSRecParameters
from trustrec_spark.errors import ConfigError
from trustrec_spark.models.base import RecommenderModel
from trustrec_spark.models.estimator import Recommender
from trustrec_spark.models.params import RecommenderParams
from trustrec_spark.neighbourhood.scorer import NeighbourScorer, gathered_ratings
from trustrec_spark.ranking.scorer import Scorer

_MOST_SCORES_IN_A_BLOCK = 20_000_000


class _NeighbourParams(RecommenderParams, declared=(NeighbourParameters,)):
    pass


class _WSRecParams(_NeighbourParams, declared=(WSRecParameters,)):
    pass


class _NeighbourModel(_NeighbourParams, RecommenderModel):
    by_user: ClassVar[bool] = False
    by_item: ClassVar[bool] = False

    def __init__(self, data: PackedRatings, **params: Any) -> None:
        super().__init__(data, **params)
        self._user_ids, self._ratings = gathered_ratings(data)

    def _predictor(self) -> Scorer:
        return NeighbourScorer(
            self._user_ids,
            self._ratings,
            len(self._data.catalog),
            self._data.statistics.scale,
            self.setting("neighbours"),
            self.by_user,
            self.by_item,
            self.setting("blend") if self.hasParam("blend") else 0.0,
        )

    def _audiences(self, *arguments: Any) -> DataFrame:
        """The best users for items are chosen from all of a block's scores at once."""
        data = self._data
        needed = -(-len(self._user_ids) * len(data.catalog) // _MOST_SCORES_IN_A_BLOCK)
        if needed > data.blocks.count:
            raise ConfigError(f"Lists of users need numUserBlocks={needed} or more on this data.")
        return super()._audiences(*arguments)


class UPCCModel(_NeighbourModel):
    by_user = True


class IPCCModel(_NeighbourModel):
    by_item = True


class WSRecModel(_WSRecParams, _NeighbourModel):
    by_user = by_item = True


class UPCC(_NeighbourParams, Recommender):
    """The user's mean, moved by how the most similar users rated the item."""

    def _train(self, data: PackedRatings) -> UPCCModel:
        return self.handed_to(UPCCModel(data))


class IPCC(_NeighbourParams, Recommender):
    """The item's mean, moved by how the user rated the most similar items."""

    def _train(self, data: PackedRatings) -> IPCCModel:
        return self.handed_to(IPCCModel(data))


class WSRec(_WSRecParams, Recommender):
    """UPCC and IPCC, weighted by the confidence of each (Zheng et al., 2009)."""

    def _train(self, data: PackedRatings) -> WSRecModel:
        return self.handed_to(WSRecModel(data))
