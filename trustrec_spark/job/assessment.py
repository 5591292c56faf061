"""Training on the hold-out's training rows, and measuring the models on the rest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.distributed.platform import cached
from trustrec_spark.evaluation.metrics import Metric, compare, find
from trustrec_spark.evaluation.per_user import Outputs
from trustrec_spark.job.estimators import TRUST_SVD, estimator
from trustrec_spark.job.feedback import Feedback, HoldOut
from trustrec_spark.job.ranker_review import review
from trustrec_spark.job.verdict import BASELINES, TRUST_GAIN
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.models.comparison import predictions_of
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.weights import Weights

NO_TRUST = "trustsvd_no_trust"
_ONLY_LISTS = ("most_popular", "trending")


@dataclass(frozen=True)
class Assessment:
    metrics: list[Metric]
    fallback: str
    checkpoint: Checkpoint | None = None  # of the model to publish, where that is TrustSVD
    weights: Weights | None = None  # for the final model's ranker

    def final_start(self, last_night: Checkpoint | None) -> Checkpoint | None:
        """A start without weights had too few users to learn any, and gets none."""
        start = last_night or self.checkpoint
        if start and start.weights and self.weights:
            return replace(start, weights=self.weights)
        return start


@dataclass(frozen=True)
class Trained:
    models: dict[str, Any]
    data: PackedRatings


def unassessed(feedback: Feedback) -> Assessment:
    return Assessment([], _usual_fallback(feedback))


def _usual_fallback(feedback: Feedback) -> str:
    """A baseline gives newcomers its own list, and without times nothing trends."""
    name, chosen = feedback.config.model.name, feedback.config.lists.fallback
    if chosen == "auto":
        chosen = "weighted_rating" if name == "weighted_rating" else "trending"
    if name in _ONLY_LISTS and chosen != "weighted_rating":
        chosen = "trending" if name == "trending" else "popular"
    return "popular" if chosen == "trending" and not feedback.inputs.time_range else chosen


@contextmanager
def trained(
    feedback: Feedback, hold_out: HoldOut, start: Checkpoint | None, on_round: Callable
) -> Iterator[Trained]:
    """The model to publish and all that it is compared with, fitted on rows packed once."""
    config, inputs = feedback.config, feedback.inputs
    given = {"trust": hold_out.trust, "validation": hold_out.validation}
    main = estimator(config.model.name, config, inputs, warmStart=start, onRound=on_round, **given)
    baselines = (name for name in BASELINES if name != "trending" or inputs.time_range)
    others = dict.fromkeys([*config.evaluation.compare, *baselines])
    estimators = {config.model.name: main} | {
        name: estimator(name, config, inputs, **given)
        for name in others
        if name != config.model.name
    }
    with feedback.packed(estimators.get(TRUST_SVD, main), hold_out.train) as data:
        models = {name: each.fitPacked(data) for name, each in estimators.items()}
        if config.evaluation.trust_gain and inputs.trust is not None and TRUST_SVD in models:
            models[NO_TRUST] = estimator(TRUST_SVD, config, inputs, **given).fitPacked(
                data.without_trust()
            )
        yield Trained(models, data)


def assess(feedback: Feedback, hold_out: HoldOut, fitted: Trained) -> Assessment:
    """Measures every model, and settles the fallback for users of whom nothing is known."""
    config, models = feedback.config, fitted.models
    metrics, fallback = _measure(feedback, hold_out, fitted), _usual_fallback(feedback)
    weighted, *others = (find(metrics, name, "ndcg") for name in BASELINES)
    popular = max((row.value for row in others if row), default=1.0)
    is_open = config.lists.fallback == "auto" and config.model.name not in BASELINES
    if is_open and weighted and weighted.value > popular:
        # Rare, so measuring again is cheaper than measuring the baselines first every time.
        fallback = "weighted_rating"
        switched = {name: with_fallback(name, model, fallback) for name, model in models.items()}
        metrics = _measure(feedback, hold_out, Trained(switched, fitted.data))
    published = models[config.model.name]
    ranker, ours = published._ranker(), find(metrics, config.model.name, "ndcg")
    checkpoint = getattr(published, "checkpoint", None)
    if not (isinstance(ranker, Ranker) and ours):
        return Assessment(metrics, fallback, checkpoint)
    gains, weights = review(fitted.data, ranker, hold_out, ours.count, config.evaluation.k)
    return Assessment(metrics + gains, fallback, checkpoint, weights)


def with_fallback(name: str, model: Any, fallback: str) -> Any:
    return model if name in BASELINES else model.copy().setFallback(fallback)


def _measure(feedback: Feedback, hold_out: HoldOut, fitted: Trained) -> list[Metric]:
    settings = feedback.config.evaluation
    raters = {name: model for name, model in fitted.models.items() if name not in _ONLY_LISTS}
    candidates = Candidates(keepSeen=hold_out.keep_seen)
    columns = {name: f"prediction_{place}" for place, name in enumerate(raters)}
    with cached(hold_out.test.select("user").distinct()) as users:
        outputs = {
            name: Outputs(
                columns.get(name), model.recommendForUserSubset(users, settings.k, candidates)
            )
            for name, model in fitted.models.items()
        }
        return compare(
            predictions_of(fitted.data, list(raters.values()), hold_out.test),
            outputs,
            fitted.data.userCounts,
            catalogue=len(fitted.data.catalog),
            k=settings.k,
            light=settings.light_history,
            differences={TRUST_GAIN: (TRUST_SVD, NO_TRUST)} if NO_TRUST in outputs else None,
        )
