"""What all estimators share: packing the data once, for one fit or for many."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from trustrec_spark.blocks.dataset import PackedRatings, packed
from trustrec_spark.data.inference import ANY_VALUE
from trustrec_spark.models.params import RecommenderParams
from trustrec_spark.models.sources import training_rows
from trustrec_spark.models.storage import Storable

_SHAPE_THE_BLOCKS = {
    "userCol",
    "itemCol",
    "ratingCol",
    "timestampCol",
    "objective",
    "numUserBlocks",
    "ratingKind",
    "ratingScale",
    "unrated",
}


class Recommender(RecommenderParams, Storable, Estimator):
    trust: DataFrame | None = None
    items: DataFrame | None = None

    @abstractmethod
    def _train(self, data: PackedRatings) -> Any:
        """The fitted model."""

    def packed(
        self, ratings: DataFrame, keepTimes: bool = False, keepStrays: bool = False
    ) -> AbstractContextManager[PackedRatings]:
        """Check and pack the ratings and this estimator's trust and items, for many `fitPacked`.

        `keepTimes` saves a pass where pairs are known to repeat. `keepStrays` is for rows that
        have been cleaned already.
        """
        rows = training_rows(self, ratings, self.trust, self.items)
        rule = replace(rows.rule, real=ANY_VALUE) if keepStrays else rows.rule
        rows = rows._replace(rule=rule, keep_times=rows.keep_times or keepTimes)
        return packed(rows, self.setting("numUserBlocks"))

    def fitPacked(self, data: PackedRatings, params: dict[Any, Any] | None = None) -> Any:
        """Like `fit`. The keys of `params` are Params or their names."""
        named = {getattr(key, "name", key): value for key, value in (params or {}).items()}
        return self.copy().setParams(**named)._train(data)

    def handed_to(self, model: Any) -> Any:
        """Give the model these Params and this uid, so that our ParamMaps fit it too."""
        return model.setParams(**self.given())._resetUid(self.uid)

    def _fit(self, dataset: DataFrame) -> Any:
        with self.packed(dataset) as data:
            return self._train(data)

    def fitMultiple(
        self, dataset: DataFrame, paramMaps: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        if not paramMaps or any(
            key.name in _SHAPE_THE_BLOCKS for each in paramMaps for key in each
        ):
            return super().fitMultiple(dataset, paramMaps)
        estimators = [self.copy(each) for each in paramMaps]

        def models() -> Iterator[tuple[int, Any]]:
            with self.packed(dataset) as data:
                for index, estimator in enumerate(estimators[:-1]):
                    yield index, estimator._train(data)
                last = estimators[-1]._train(data)
            yield len(estimators) - 1, last  # callers stop here, so the data is released by now

        return _OneAtATime(models())

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        tables = {"trust": self.trust, "items": self.items}
        return {}, {name: table for name, table in tables.items() if table is not None}

    @classmethod
    def _restored(
        cls, params: dict[str, Any], facts: dict[str, Any], tables: dict[str, DataFrame]
    ) -> Any:
        return cls(**params, **tables)


class _OneAtATime(Iterator[Any]):
    """CrossValidator draws from several threads, which a generator does not allow."""

    def __init__(self, source: Iterator[Any]) -> None:
        self._source, self._lock = source, threading.Lock()

    def __next__(self) -> Any:
        with self._lock:
            return next(self._source)
