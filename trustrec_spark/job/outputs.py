"""The tables that a run writes."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.evaluation.metrics import metrics_frame
from trustrec_spark.job.assessment import Assessment
from trustrec_spark.job.estimators import TRUST_SVD, candidates
from trustrec_spark.job.feedback import Derived, Feedback
from trustrec_spark.job.training_rows import PAIR
from trustrec_spark.job.warm_start import CHECKPOINT, HOLD_OUT_CHECKPOINT
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.preferences.weighted import weighted_ratings
from trustrec_spark.warehouse.warehouse import Run

ITEM_NAMES = "item_names"
_PRIVATE = (CHECKPOINT, HOLD_OUT_CHECKPOINT, ITEM_NAMES)
_PSEUDO_VALUES = ("rating", "quality", "recency", "tag_affinity")
_WRITERS = 4


def tables(
    feedback: Feedback, derived: Derived, model: Any, assessment: Assessment
) -> dict[str, DataFrame]:
    config, items, spark = feedback.config, feedback.inputs.items, derived.rows.sparkSession
    reasons = None if config.lists.reasons == "none" else config.lists.reasons
    rules = candidates(config, feedback.inputs)
    found = {
        "recommendations": model.lists(config.lists.n, candidates=rules, reasons=reasons),
        "metrics": metrics_frame(spark, assessment.metrics),
        "item_ratings": _item_ratings(feedback, derived, model),
        "pseudo_ratings": _pseudo_ratings(derived),
    }
    if config.lists.similar_items:
        # No cap: an item's nearest are mostly of its own category.
        listable = Candidates(allow=rules.allow, block=rules.block)
        found["similar_items"] = model.similarItems(config.lists.similar_items, candidates=listable)
    if items is not None and "name" in items.columns:
        found[ITEM_NAMES] = items.select("item", "name")
    if config.model.name == TRUST_SVD:
        found[CHECKPOINT] = model.checkpoint.to_frame(spark)
    if config.model.warm_start and assessment.checkpoint is not None:
        found[HOLD_OUT_CHECKPOINT] = assessment.checkpoint.to_frame(spark)
    return found


def write(run: Run, frames: Mapping[str, DataFrame]) -> dict[str, DataFrame]:
    """Returns the stored rows. Side by side, the small tables' overheads hide behind the lists."""
    with ThreadPoolExecutor(_WRITERS) as pool:
        stored = pool.map(lambda name: run.write(name, frames[name], name not in _PRIVATE), frames)
        return dict(zip(frames, stored, strict=True))


def _item_ratings(feedback: Feedback, derived: Derived, model: Any) -> DataFrame:
    """Of the explicit ratings where there are any. The model's own cost no pass over the rows."""
    settings = feedback.config.weighted_ratings
    rated = derived.rows if derived.explicit is None else derived.explicit
    if rated is derived.rows and settings.min_votes is None:
        return model.itemRatings
    return weighted_ratings(rated, distinct_pairs=True, keep_strays=True, **settings.model_dump())


def _pseudo_ratings(derived: Derived) -> DataFrame:
    """Without events the table is empty, so that readers always find it."""
    if derived.pseudo is not None:
        return derived.pseudo
    nulls = (F.lit(None).cast("double").alias(name) for name in _PSEUDO_VALUES)
    return derived.rows.select(*PAIR, *nulls).limit(0)
