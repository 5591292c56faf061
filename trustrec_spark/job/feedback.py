"""From ratings and events to the rows that a model learns from, and to a hold-out of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.config.schema import Config
from trustrec_spark.data.scale import RATINGS
from trustrec_spark.distributed.platform import cached
from trustrec_spark.evaluation.splits import Split, TimeSplit, sides, unseen
from trustrec_spark.inputs.load import Inputs
from trustrec_spark.job.splitting import History, choose_split
from trustrec_spark.job.training_rows import (
    PAIR,
    TrainingData,
    with_event_tags,
    with_event_times,
    with_ratings,
)
from trustrec_spark.models.trust_svd import TrustSVD
from trustrec_spark.preferences.pseudo import TIME_COLUMNS, held_out_pseudo_ratings, pseudo_ratings

ROW = [*PAIR, "rating"]
_LEAST_LIKED = 0.75  # of the way from the lowest rating to the mean; a little lower is a dislike


@dataclass(frozen=True)
class Derived:
    """`rows` (user, item, rating) has one row for each pair of `explicit` and `pseudo`."""

    rows: DataFrame
    training: TrainingData
    explicit: DataFrame | None
    pseudo: DataFrame | None


@dataclass(frozen=True)
class HoldOut:
    train: TrainingData
    trust: DataFrame | None
    test: DataFrame  # user, item, rating (null for mere events and for repeats), is_relevant
    keep_seen: bool = False  # whether `test` may have pairs of `train`, so that lists should too
    validation: str = "latest"  # the ranker should learn from rows like those of `test`

    @property
    def usable(self) -> bool:
        return not (self.train.rows.isEmpty() or self.test.isEmpty())


@dataclass(frozen=True)
class Feedback:
    """Raw ratings and events. They are split before anything is derived from them."""

    inputs: Inputs
    config: Config
    ratings: DataFrame | None
    events: DataFrame | None
    trust: DataFrame | None

    @classmethod
    def of(cls, inputs: Inputs, config: Config) -> Feedback:
        return cls(inputs, config, inputs.ratings, inputs.events, inputs.trust)

    @property
    def pairs(self) -> DataFrame:
        return self._union(PAIR)

    def packed(
        self, estimator: Any, training: TrainingData
    ) -> AbstractContextManager[PackedRatings]:
        """Loading has set strays aside and counted them, so packing must not judge again."""
        if isinstance(estimator, TrustSVD):
            estimator = copy(estimator)
            estimator.items = training.items
        return estimator.packed(training.rows, keepTimes=True, keepStrays=True)

    def choose_split(self, method: str, fraction: float | None, seed: int) -> Split:
        timed = all("timestamp" in rows.columns for rows in self._frames)
        count = sum(self.inputs.counts.get(name, 0) for name in ("ratings", "events"))
        rows = self._union([*PAIR, *["timestamp"] * timed])
        drops_repeats = self._may_repeat and not self.config.lists.keep_seen
        return choose_split(History(rows, count, drops_repeats), method, fraction, seed)

    def divide(self, split: Split) -> tuple[Feedback, Feedback]:
        ratings, events = (
            (None, None) if rows is None else sides(rows, split)
            for rows in (self.ratings, self.events)
        )
        train, test = (replace(self, ratings=ratings[i], events=events[i]) for i in (0, 1))
        if isinstance(split, TimeSplit):  # whom a user follows later gives away what they chose
            train = replace(train, trust=self.inputs.trust_where(~split.held_out()))
        return train, test

    @contextmanager
    def derived(self) -> Iterator[Derived]:
        explicit, items = self._explicit, with_event_tags(self.inputs.items, self.events)
        if self.events is None:
            assert explicit is not None and self.ratings is not None
            # Packing merges repeated ratings faster than Spark does.
            yield Derived(explicit, TrainingData(self.ratings, items), explicit, None)
            return
        with cached(pseudo_ratings(self.events, with_times=True, **self._pseudo_options)) as pairs:
            pseudo = pairs.drop(*TIME_COLUMNS)
            if explicit is None or self.ratings is None:
                rows = with_event_times(pairs, self.events)
                yield Derived(pseudo.select(ROW), TrainingData(rows, items), None, pseudo)
                return
            # A rating overrules the value of its pair's events, but their times and amount stay.
            moved = _on_rating_scale(pairs, explicit, self.inputs)
            joined = moved.join(explicit.select(*PAIR, F.col("rating").alias("own")), PAIR, "left")
            valued = joined.withColumn("rating", F.coalesce("own", "rating"))
            rows = with_ratings(with_event_times(valued, self.events), self.ratings)
            unrated = moved.join(explicit, PAIR, "left_anti").select(ROW)
            yield Derived(explicit.union(unrated), TrainingData(rows, items), explicit, pseudo)

    @contextmanager
    def hold_out(self, split: Split) -> Iterator[HoldOut]:
        before, after = self.divide(split)
        keep_seen = self.config.lists.keep_seen and isinstance(split, TimeSplit)
        with before.derived() as train, ExitStack() as held:
            if after.ratings is None:
                assert before.events is not None and after.events is not None
                options = before._pseudo_options
                new = held_out_pseudo_ratings(before.events, after.events, **options).select(ROW)
                if keep_seen:
                    new = after.pairs.distinct().join(new, PAIR, "left")
                test = held.enter_context(cached(new)).withColumn("is_relevant", F.lit(True))
            else:
                test = after._judged
                if self._may_repeat and keep_seen:
                    test = _unrated_where_seen(test, before.pairs)
                elif self._may_repeat:
                    test = unseen(test, before.pairs, split)
            yield HoldOut(train.training, before.trust, test, keep_seen, validation_for(split))

    @property
    def _judged(self) -> DataFrame:
        """Each pair with its `rating` and `is_relevant`, where there are ratings."""
        rated = self._explicit
        assert rated is not None
        test = rated.withColumn("is_relevant", F.col("rating") > self.inputs.threshold)
        if self.events is None:
            return test
        # As in training, a rating overrules the pair's events.
        unrated = self.events.select(PAIR).distinct().join(rated, PAIR, "left_anti")
        return test.union(unrated.select(*PAIR, F.lit(None).cast("double"), F.lit(True)))

    @property
    def _may_repeat(self) -> bool:
        return self.events is not None or self.inputs.has_repeated_ratings

    @property
    def _frames(self) -> list[DataFrame]:
        return [rows for rows in (self.ratings, self.events) if rows is not None]

    def _union(self, columns: list[str]) -> DataFrame:
        first, *rest = (rows.select(columns) for rows in self._frames)
        return first.union(rest[0]) if rest else first

    @property
    def _explicit(self) -> DataFrame | None:
        if self.ratings is None:
            return None
        return self.inputs.latest_ratings(self.ratings).select(ROW)

    @property
    def _pseudo_options(self) -> dict[str, Any]:
        return {
            "ratings": self._explicit,
            "items": self.inputs.items,
            "distinct_pairs": True,
            "keep_strays": True,  # loading has set them aside
            **self.config.pseudo_ratings.model_dump(),
            **self.config.weighted_ratings.model_dump(),
        }


def validation_for(split: Split) -> str:
    return "latest" if isinstance(split, TimeSplit) else "random"


def _unrated_where_seen(test: DataFrame, seen: DataFrame) -> DataFrame:
    """A repeat can be a hit, but predicting a rating that was trained on proves nothing."""
    marked = test.join(seen.distinct().withColumn("seen", F.lit(True)), PAIR, "left")
    return marked.withColumn("rating", F.when(F.isnull("seen"), F.col("rating"))).drop("seen")


def _on_rating_scale(pseudo: DataFrame, explicit: DataFrame, inputs: Inputs) -> DataFrame:
    """The pairs with their pseudo-ratings moved onto the ratings' scale, and never to a dislike.

    They are centred on the mean rating: a plain stretch of [0, 1] would make a typical watchlist
    entry a poor rating, and pull every prediction down. Among counts, likes and signed ratings,
    where a low value would mean no interest, they all become the median value that shows some.
    """
    if inputs.rating_rule.kind != RATINGS or inputs.threshold == 0:
        typical = F.percentile(F.when(F.col("rating") > 0, F.col("rating")), 0.5)
        return pseudo.withColumn("rating", F.lit(explicit.agg(typical).collect()[0][0] or 1.0))
    summary = [F.min("rating"), F.max("rating"), F.avg("rating")]
    ((low, high, mean),) = explicit.agg(*summary).collect()
    ((_, _, pseudo_mean),) = pseudo.agg(*summary).collect()
    if mean is None or pseudo_mean is None:  # one side of a split may lack one of the two
        return pseudo
    moved = mean + (F.col("rating") - pseudo_mean) * (high - low)
    least = low + _LEAST_LIKED * (mean - low)
    return pseudo.withColumn("rating", F.greatest(F.lit(least), F.least(F.lit(high), moved)))
