"""The lists to beat: the best rated, most popular and trending items that a user has not seen."""

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.models import popularity
from trustrec_spark.models.base import RecommenderModel
from trustrec_spark.models.estimator import Recommender
from trustrec_spark.ranking.scorer import Lister, Scorer


class WeightedRatingModel(RecommenderModel):
    def _predictor(self) -> Scorer:
        return self._best_weighted()


class WeightedRating(Recommender):
    """Predicts an item's IMDB-style weighted rating. Lists start with items that have m votes."""

    def _train(self, data: PackedRatings) -> WeightedRatingModel:
        return self.handed_to(WeightedRatingModel(data, fallback="weighted_rating"))


class MostPopularModel(RecommenderModel):
    def _predictor(self) -> Scorer:
        return popularity.most_popular(self._data.statistics)

    def _fallback(self) -> Lister:
        is_own = self.setting("fallback") != "weighted_rating"
        return self._predictor() if is_own else super()._fallback()


class MostPopular(Recommender):
    """Lists the items with the most ratings, and predicts the mean rating."""

    def _train(self, data: PackedRatings) -> MostPopularModel:
        return self.handed_to(MostPopularModel(data))


class TrendingModel(MostPopularModel):
    uses_times = True

    def _predictor(self) -> Scorer:
        return popularity.trending(self._data)


class Trending(Recommender):
    """Lists the items with the most users lately, and predicts the mean rating."""

    uses_times = True

    def _train(self, data: PackedRatings) -> TrendingModel:
        return self.handed_to(TrendingModel(data))
