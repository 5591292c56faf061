"""A run's checkpoint, checked before use: the kernels would index a damaged one out of bounds."""

from dataclasses import fields

import numpy as np

from trustrec_spark.errors import WarehouseError
from trustrec_spark.kernels.blend import DEFAULT_BLEND
from trustrec_spark.kernels.factors import Factors
from trustrec_spark.kernels.lanes import padded
from trustrec_spark.kernels.rating import BIASES, RatingFactors
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.warehouse.causes import describe
from trustrec_spark.warehouse.records import RunRecord
from trustrec_spark.warehouse.warehouse import Warehouse


class DamagedCheckpoint(WarehouseError):
    """Its message is a clause, for the caller to say what follows from it."""


def read_checkpoint(warehouse: Warehouse, name: str, run: RunRecord) -> Checkpoint:
    try:
        checkpoint = Checkpoint.from_frame(warehouse.read(name, run))
        problem = _problem(checkpoint)
    except Exception as error:  # damage can fail in Spark, Arrow, NumPy or JSON
        problem = describe(error)
    if problem:
        raise DamagedCheckpoint(f"the table {name} of run {run.run_id} is damaged ({problem})")
    return checkpoint


def _problem(checkpoint: Checkpoint) -> str | None:
    for ids in (checkpoint.item_ids, checkpoint.trustee_ids):
        ids.validate(full=True)
    if not checkpoint.factors:
        return "it has no factors"
    for objective, factors in checkpoint.factors.items():
        values = {each.name: getattr(factors, each.name) for each in fields(factors)}
        for name, shapes in _shapes(checkpoint, factors).items():
            if values[name].shape not in shapes:
                return f"{objective}.{name} has the shape {values[name].shape}, not {shapes[0]}"
        values |= {"scale.mean": factors.scale.mean, "scale.deviation": factors.scale.deviation}
        for name, value in values.items():
            if isinstance(value, (np.ndarray, float)) and not np.isfinite(value).all():
                return f"{objective}.{name} is not finite"
    return None


def _shapes(checkpoint: Checkpoint, factors: Factors) -> dict[str, list[tuple[int, ...]]]:
    """The shapes that each array may have."""
    rating = isinstance(factors, RatingFactors)
    width = padded(factors.rank + (BIASES if rating else 0))
    items, trustees = (len(checkpoint.item_ids), width), (len(checkpoint.trustee_ids), width)
    own: dict[str, list[tuple[int, ...]]] = (
        {
            "q_variance": [items, (0, width)],
            "y": [items, (0, width)],
            "precisions": [(width,)],
            "trend": [(2, width)],
        }
        if rating
        else {"eigenvalues": [(width,)], "blend": [DEFAULT_BLEND.shape, (0,)]}
    )
    return {"q": [items], "w": [trustees], **own}
