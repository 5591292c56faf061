"""The item side of a TrustSVD model: all that a warm start needs, and no user's history."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.scale import COUNTS, LIKES, RATINGS, Scale
from trustrec_spark.errors import InputError
from trustrec_spark.models.arrays import as_npy, files_frame, files_of, from_npy
from trustrec_spark.numerics.ids import array_of, places_of
from trustrec_spark.ranking.preference import PLAIN_BLEND
from trustrec_spark.ranking.weights import Weights
from trustrec_spark.trustsvd.factors import Factors
from trustrec_spark.trustsvd.ranking import RankingFactors
from trustrec_spark.trustsvd.starts import factors_class
from trustrec_spark.trustsvd.training import fold_in_items

FORMAT = 2


@dataclass(frozen=True)
class Checkpoint:
    item_ids: pa.Array
    trustee_ids: pa.Array
    factors: dict[str, Factors]  # by objective
    weights: Weights = field(default_factory=dict)  # the ranker's; empty if they were not learned
    blend: np.ndarray | None = None  # only from format 1, which has no ranker: see `Preference`
    timed: bool = False  # whether the data of the weights had times

    def moved_to(self, data: PackedRatings, trustee_ids: pa.Array) -> "Checkpoint":
        """With rows for the data's items and those trustees; new ones start from the prior."""
        items, trustees = (
            _places(data.catalog.ids, self.item_ids),
            _places(trustee_ids, self.trustee_ids),
        )
        moved = {
            name: factors.moved(items, trustees, data.statistics)
            for name, factors in self.factors.items()
        }
        return replace(self, item_ids=data.catalog.ids, trustee_ids=trustee_ids, factors=moved)

    def serving(self, data: PackedRatings) -> "Checkpoint":
        """For other data, without training. New items get ranking factors from their users."""
        moved = self.moved_to(data, self.trustee_ids if len(self.trustee_ids) else data.trustee_ids)
        ranking, new = moved.factors.get("ranking"), self.lacks(data)
        new &= data.statistics.votes > 0
        if isinstance(ranking, RankingFactors) and new.any():
            moved.factors["ranking"] = fold_in_items(
                data, ranking, moved.trustee_ids, new
            ).rotated()
        return moved

    def lacks(self, data: PackedRatings) -> np.ndarray:
        """Which of the data's items are unknown here."""
        return _places(data.catalog.ids, self.item_ids) < 0

    def share_known(self, data: PackedRatings) -> float:
        """The share of the data's ratings whose item is known here."""
        return float(np.average(~self.lacks(data), weights=data.statistics.votes))

    def to_frame(self, spark: SparkSession) -> DataFrame:
        """name, part, data: small files cut into rows. They are JSON, .npy and Arrow streams."""
        files = {name: _stream_of(getattr(self, name)) for name in ("item_ids", "trustee_ids")}
        settings: dict[str, Any] = defaultdict(dict)
        for objective, factors in self.factors.items():
            for name in (each.name for each in fields(factors) if each.name != "velocities"):
                value = getattr(factors, name)
                if isinstance(value, np.ndarray):
                    files[f"{objective}.{name}"] = as_npy(value)
                else:
                    settings[objective][name] = asdict(value) if name == "scale" else value
        if self.blend is not None:
            files["ranking.blend"] = as_npy(self.blend)
        weights = {name: table.tolist() for name, table in self.weights.items()}
        files["settings"] = json.dumps(
            {"format": FORMAT, "objectives": settings, "weights": weights, "timed": self.timed}
        ).encode()
        return files_frame(spark, files)

    @classmethod
    def from_frame(cls, frame: DataFrame) -> "Checkpoint":
        files = files_of(frame)
        if "settings" not in files:
            raise InputError("These rows are not a trustrec checkpoint.")
        settings = json.loads(files["settings"])
        if settings["format"] > FORMAT:
            raise InputError("This checkpoint has a newer format. Upgrade trustrec to read it.")
        item_ids, trustee_ids = (
            array_of(pa.ipc.open_stream(files[name]).read_all(), "id")
            for name in ("item_ids", "trustee_ids")
        )
        factors = {}
        for objective, values in settings["objectives"].items():
            arrays = {
                name.removeprefix(f"{objective}."): from_npy(content)
                for name, content in files.items()
                if name.startswith(f"{objective}.")
            }
            # Format 1 had factors for every item, and Bayes's fields even with a `regParam`.
            arrays.setdefault("items", np.arange(len(item_ids), dtype=np.int32))
            kind = factors_class(objective, values["penalty"])
            stored = values | arrays | {"scale": _scale_of(**values["scale"])}
            names = (each.name for each in fields(kind) if each.name != "velocities")
            factors[objective] = kind(**{name: stored[name] for name in names})
        weights = {name: np.array(rows, "f4") for name, rows in settings.get("weights", {}).items()}
        blend = from_npy(files["ranking.blend"]).astype("f4") if "ranking.blend" in files else None
        if blend is not None and not blend.size:  # there were too few users to learn it
            blend = PLAIN_BLEND
        return cls(item_ids, trustee_ids, factors, weights, blend, settings.get("timed", False))


def _scale_of(low: float, high: float, mean: float, deviation: float, **rest: Any) -> Scale:
    if rest:
        return Scale(low=low, high=high, mean=mean, deviation=deviation, **rest)
    # Format 1 stored no kind. Its factors were fitted for the kind that these rules give.
    two_valued = low <= 0 < high and deviation**2 > 0.9999 * (mean - low) * (high - mean)
    bunched = low >= 0 and mean - low < 0.2 * (high - low)
    kind = LIKES if two_valued else COUNTS if bunched else RATINGS
    return Scale(kind, low, high, mean, deviation, low, high)


def _places(ids: pa.Array, among: pa.Array) -> np.ndarray:
    """Ids of another type are other ids."""
    return places_of(ids, among) if ids.type == among.type else np.full(len(ids), -1)


def _stream_of(ids: pa.Array) -> bytes:
    table, sink = pa.table({"id": ids}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
