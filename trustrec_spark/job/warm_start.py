"""Starting from the last published run without flattering tonight's metrics.

The published model has seen rows that tonight's hold-out contains, so only tonight's final model
may start from it. Each run also stores its hold-out model, with a record of what that was allowed
to see, as the start of the next hold-out model.
"""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

from trustrec_spark import __version__
from trustrec_spark.config.schema import Config
from trustrec_spark.evaluation.splits import HashSplit, Split, TimeSplit
from trustrec_spark.job.feedback import Feedback
from trustrec_spark.job.stored_model import DamagedCheckpoint, read_checkpoint
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.warehouse.warehouse import Warehouse

CHECKPOINT, HOLD_OUT_CHECKPOINT = "checkpoint", "hold_out_checkpoint"


@dataclass(frozen=True)
class Lineage:
    """What a hold-out model was trained on, and how."""

    split: Split
    settings: str  # a digest of all that must stay the same for a start to make sense
    latest: float | None  # the time of the latest input row, in epoch seconds
    runs: int = 1  # how many runs since a cold start, that one included

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Lineage":
        kind = TimeSplit if "cut" in stored["split"] else HashSplit
        return cls(kind(**stored["split"]), stored["settings"], stored["latest"], stored["runs"])


@dataclass(frozen=True)
class Start:
    lineage: Lineage
    description: str
    hold_out: Checkpoint | None = None
    final: Checkpoint | None = None


def choose_start(warehouse: Warehouse, feedback: Feedback, split: Split) -> Start:
    config, times = feedback.config, feedback.inputs.time_range
    tonight = Lineage(split, _digest(feedback), times[1] if times else None)
    published = warehouse.published()
    if not config.model.warm_start:
        return Start(tonight, "cold: warm starts are off")
    if published is None or HOLD_OUT_CHECKPOINT not in published.tables:
        return Start(tonight, "cold: no published run has a model to start from")
    last = Lineage.from_json(published.details["lineage"])
    if reason := reason_to_start_cold(last, tonight, config):
        return Start(tonight, f"cold: {reason}")
    try:
        names = (HOLD_OUT_CHECKPOINT, CHECKPOINT)
        stored = [read_checkpoint(warehouse, name, published) for name in names]
    except DamagedCheckpoint as damage:
        return Start(tonight, f"cold: {damage}")
    return Start(replace(tonight, runs=last.runs + 1), f"warm, from {published.run_id}", *stored)


def reason_to_start_cold(last: Lineage, tonight: Lineage, config: Config) -> str | None:
    if config.evaluation.trust_gain:
        return "the models with and without trust must start alike"
    if last.settings != tonight.settings:
        return "the settings, inputs or version have changed"
    if not _hid_all_of(last.split, tonight.split):
        return "the last run trained on rows that may be held out now"
    if (last.latest or 0) > (tonight.latest or 0):
        return "the last run saw later rows than this one has"
    if last.runs >= config.model.cold_start_every:
        return f"the last cold start was {last.runs} runs ago"
    return None


def _hid_all_of(last: Split, tonight: Split) -> bool:
    """Whether every row that `tonight` holds out was held out by `last` too.

    The relation is transitive, so it covers all the runs that `last` itself started from.
    """
    if isinstance(last, TimeSplit) and isinstance(tonight, TimeSplit):
        return last.cut <= tonight.cut
    if isinstance(last, HashSplit) and isinstance(tonight, HashSplit):
        return (
            last.seed == tonight.seed and last.start <= tonight.start <= tonight.stop <= last.stop
        )
    return False


def _digest(feedback: Feedback) -> str:
    config = feedback.config
    parts = [
        __version__,
        config.model.model_dump(exclude={"warm_start", "cold_start_every", "num_user_blocks"}),
        config.pseudo_ratings.model_dump(),
        [source is None for source in (config.ratings, config.events, config.trust, config.items)],
        feedback.inputs.time_range is None,  # the ranker's weights depend on what it was given
        feedback.pairs.dtypes,  # an id hashes differently in another type
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
