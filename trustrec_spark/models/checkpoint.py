"""The item side of a TrustSVD model: all that a warm start needs, and no user's history."""

import io
import json
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.data.scale import COUNTS, LIKES, RATINGS, Scale
from trustrec_spark.distributed import transport
from trustrec_spark.errors import InputError
from trustrec_spark.numerics.ids import array_of, places_of
from trustrec_spark.ranking.blend import BlendWeights
from trustrec_spark.trustsvd.factors import Factors
from trustrec_spark.trustsvd.ranking import RankingFactors
from trustrec_spark.trustsvd.starts import factors_class
from trustrec_spark.trustsvd.training import fold_in_items

FORMAT = 2
_TERMS_OF_FORMAT_1 = ("factors", "tilt", "popularity", "trust_factors", "friends")
_PART_BYTES = 4 << 20


@dataclass(frozen=True)
class Checkpoint:
    item_ids: pa.Array
    trustee_ids: pa.Array
    factors: dict[str, Factors]  # by objective
    weights: BlendWeights  # empty where they were not learned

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
        return Checkpoint(data.catalog.ids, trustee_ids, moved, self.weights)

    def serving(self, data: PackedRatings) -> "Checkpoint":
        """For other data, without training. New items get ranking factors from their users."""
        moved = self.moved_to(data, self.trustee_ids if len(self.trustee_ids) else data.trustee_ids)
        ranking, new = moved.factors.get("ranking"), self.lacks(data)
        if isinstance(ranking, RankingFactors) and new.any():
            moved.factors["ranking"] = fold_in_items(data, ranking, moved.trustee_ids, new)
        return moved

    def lacks(self, data: PackedRatings) -> np.ndarray:
        """Which of the data's items have no factors here."""
        return _places(data.catalog.ids, self.item_ids) < 0

    def share_known(self, data: PackedRatings) -> float:
        """The share of the data's ratings whose item has factors here."""
        return float(np.average(~self.lacks(data), weights=data.statistics.votes))

    def to_frame(self, spark: SparkSession) -> DataFrame:
        """name, part, data: small files cut into rows. They are JSON, .npy and Arrow streams."""
        files = {name: _stream_of(getattr(self, name)) for name in ("item_ids", "trustee_ids")}
        settings: dict[str, Any] = defaultdict(dict)
        for objective, factors in self.factors.items():
            for name in (each.name for each in fields(factors) if each.name != "velocities"):
                value = getattr(factors, name)
                if isinstance(value, np.ndarray):
                    np.save(file := io.BytesIO(), value, allow_pickle=False)
                    files[f"{objective}.{name}"] = file.getvalue()
                else:
                    settings[objective][name] = asdict(value) if name == "scale" else value
        files["settings"] = json.dumps(
            {"format": FORMAT, "objectives": settings, "weights": self.weights}
        ).encode()
        rows = [
            {
                "name": name,
                "part": start // _PART_BYTES,
                "data": content[start : start + _PART_BYTES],
            }
            for name, content in files.items()
            for start in range(0, len(content), _PART_BYTES)
        ]
        return transport.frame_from(
            spark, pa.Table.from_pylist(rows), "name string, part long, data binary"
        )

    @classmethod
    def from_frame(cls, frame: DataFrame) -> "Checkpoint":
        parts = defaultdict(list)
        for row in sorted(frame.select("name", "part", "data").collect(), key=lambda row: row[:2]):
            parts[row["name"]].append(row["data"])
        files = {name: b"".join(content) for name, content in parts.items()}
        if "settings" not in files:
            raise InputError("These rows are not a trustrec checkpoint.")
        settings = json.loads(files["settings"])
        if settings["format"] > FORMAT:
            raise InputError("This checkpoint has a newer format. Upgrade trustrec to read it.")
        factors, weights = (
            {},
            {name: tuple(pair) for name, pair in settings.get("weights", {}).items()},
        )
        for objective, values in settings["objectives"].items():
            arrays = {
                name.removeprefix(f"{objective}."): np.load(io.BytesIO(content), allow_pickle=False)
                for name, content in files.items()
                if name.startswith(f"{objective}.")
            }
            # Format 1 kept the blend by position, and Bayes's fields even with a `regParam`.
            weights |= dict(
                zip(
                    _TERMS_OF_FORMAT_1,
                    map(tuple, arrays.get("blend", np.zeros(0)).T.tolist()),
                    strict=False,
                )
            )
            kind = factors_class(objective, values["penalty"])
            stored = values | arrays | {"scale": _scale_of(**values["scale"])}
            names = (each.name for each in fields(kind) if each.name != "velocities")
            factors[objective] = kind(**{name: stored[name] for name in names})
        ids = (
            array_of(pa.ipc.open_stream(files[name]).read_all(), "id")
            for name in ("item_ids", "trustee_ids")
        )
        return cls(next(ids), next(ids), factors, weights)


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
