"""A run's checkpoint, checked before use: the kernels would index a damaged one out of bounds."""

from dataclasses import fields

import numpy as np

from trustrec_spark.errors import WarehouseError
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
    if not all(w.shape == (3, 3) and np.isfinite(w).all() for w in checkpoint.weights.values()):
        return "the ranker's weights are malformed or not finite"
    if (blend := checkpoint.blend) is not None and not np.isfinite(blend).all():
        return "its blend is not finite"
    for objective, factors in checkpoint.factors.items():
        values = {each.name: getattr(factors, each.name) for each in fields(factors)}
        for name, shapes in factors.shapes(
            len(checkpoint.item_ids), len(checkpoint.trustee_ids)
        ).items():
            if values[name].shape not in shapes:
                return f"{objective}.{name} has the shape {values[name].shape}, not {shapes[0]}"
        if (
            "items" in values
            and not np.isin(values["items"], np.arange(len(checkpoint.item_ids))).all()
        ):
            return f"{objective}.items names unknown items"
        values |= {"scale.mean": factors.scale.mean, "scale.deviation": factors.scale.deviation}
        for name, value in values.items():
            if isinstance(value, (np.ndarray, float)) and not np.isfinite(value).all():
                return f"{objective}.{name} is not finite"
    return None
