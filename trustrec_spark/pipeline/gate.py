"""The gate: whether a finished run is fit to replace the published one."""

import base64
import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import BaseModel, ConfigDict
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config.schema import GateConfig
from trustrec_spark.errors import GateError
from trustrec_spark.warehouse.warehouse import Run

logger = logging.getLogger(__name__)

_SAMPLE = 1024
_STANDARD_ERRORS = 3.0  # by which a metric must move before the move counts
_FEWEST_COLLISIONS = 30  # below this, a sample says too little about which items are popular


class Evidence(BaseModel):
    """What the gate knows of a run. It stays in the log, for the next run to be compared with."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    sizes: dict[str, int]
    scores: dict[str, tuple[float | None, int]]
    listed: int
    not_finite: int
    # Hashes of the (user, item) pairs that hash lowest, each with the hash of its item. Two runs
    # sample the same pairs where they have the same pairs.
    sample: str

    def pairs(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.sample), "<i4").reshape(-1, 2)


def gather(
    pairs: DataFrame,
    lists: DataFrame,
    sizes: Mapping[str, int],
    scores: Mapping[str, tuple[float | None, int]],
) -> Evidence:
    """`sizes`: rows per input. `scores`: `ndcg` and `rmse`, each with the count it averages."""

    def finite(name: str) -> Column:
        return F.abs(F.col(name)) < math.inf  # false for NaN too, which Spark sorts last

    usable = finite("score") & F.coalesce(finite("predicted_rating"), F.lit(True))
    listed, fine = lists.agg(F.count(F.lit(1)), F.count(F.when(usable, 1))).collect()[0]
    user, item = F.col("user").cast("string"), F.col("item").cast("string")
    hashes = pairs.select(F.hash(user, item).alias("pair"), F.hash(item).alias("item"))
    sample = np.unique(np.array(hashes.orderBy("pair").limit(_SAMPLE).collect(), "<i4"), axis=0)
    return Evidence(
        sizes=dict(sizes),
        scores=dict(scores),
        listed=listed,
        not_finite=listed - fine,
        sample=base64.b64encode(sample.tobytes()).decode(),
    )


def decide(run: Run, evidence: Evidence, config: GateConfig, force: bool = False) -> None:
    """Publish the run, or record it as rejected and raise GateError."""
    run.record.details["gate"] = evidence.model_dump()
    last = run.warehouse.published()
    before = Evidence(**last.details["gate"]) if last and "gate" in last.details else None
    found = " ".join(objections(evidence, before, config)) if config.enabled else ""
    if found and not force:
        run.reject(found)
        shown = f"Readers still see run {last.run_id}." if last else "Nothing is published."
        raise GateError(
            f"The gate stopped run {run.record.run_id}. {found}\n"
            f"{shown} To publish anyway, run again with --force."
        )
    if found:
        logger.warning("Publishing by force. %s", found)
    run.publish(f"Forced past the gate. {found}" if found else None)


def objections(now: Evidence, before: Evidence | None, config: GateConfig) -> Iterator[str]:
    if not now.listed:
        yield "The lists are empty."
    if now.not_finite:
        yield f"{now.not_finite:,} of {now.listed:,} listed items have a score that is not finite."
    for name, (value, count) in now.scores.items():
        if count and value is not None and not math.isfinite(value):
            yield f"{name.upper()} is not finite."
    if before is None:
        return

    for name, size in now.sizes.items():
        was = before.sizes.get(name, 0)
        if was - size > max(config.max_input_drop * was, 2 * math.sqrt(was)):
            yield f"The input `{name}` shrank from {was:,} rows to {size:,}."

    # Scrambled ids can leave the metrics nearly or exactly as they were, but not the pairs.
    kept = _share_kept(before.pairs()[:, 0], now.pairs()[:, 0])
    if kept < config.min_pairs_kept:
        signs = list(_worse_scores(now, before, ndcg_drop=0, rmse_rise=0))
        if _popularity_changed(before.pairs()[:, 1], now.pairs()[:, 1]):
            signs.append("Other items are popular now.")
        if signs:
            yield f"Only {kept:.0%} of the last run's (user, item) pairs remain: are ids mixed up?"
            yield from signs
    else:
        yield from _worse_scores(now, before, config.max_ndcg_drop, config.max_rmse_rise)


def _worse_scores(
    now: Evidence, before: Evidence, ndcg_drop: float, rmse_rise: float
) -> Iterator[str]:
    for name, sign, allowed in (("ndcg", -1, ndcg_drop), ("rmse", 1, rmse_rise)):
        (new, n), (old, m) = now.scores.get(name, (None, 0)), before.scores.get(name, (None, 0))
        if new is None or old is None or not (n and m):
            continue
        pooled = (new * n + old * m) / (n + m)
        # For NDCG, the most that a value in [0, 1] can vary. For RMSE, that of errors with tails
        # somewhat heavier than normal.
        variance = max(pooled * (1 - pooled), 0) if name == "ndcg" else 0.75 * pooled**2
        noise = _STANDARD_ERRORS * math.sqrt(variance * (1 / n + 1 / m))
        if sign * (new - old) > max(allowed * old, noise, 1e-6):
            yield f"{name.upper()} went from {old:.4f} to {new:.4f}."


def _share_kept(before: np.ndarray, now: np.ndarray) -> float:
    """Only hashes up to the new sample's last can be looked for in it."""
    comparable = before[before <= now.max()] if len(now) else before
    return float(np.isin(comparable, now).mean()) if len(comparable) >= 10 else 1.0


def _popularity_changed(before: np.ndarray, now: np.ndarray) -> bool:
    """Whether two rows share an item far less often across the runs than within either."""
    old, new = Counter(before.tolist()), Counter(now.tolist())
    within = [sum(count * (count - 1) for count in side.values()) for side in (old, new)]
    across = sum(count * new[item] for item, count in old.items())
    return min(within) >= 2 * _FEWEST_COLLISIONS and across < 0.5 * math.sqrt(math.prod(within))
