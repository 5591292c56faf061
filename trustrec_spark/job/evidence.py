"""What the gate knows of a run. It stays in the log, for later runs to be compared with."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from trustrec_spark.warehouse.records import RunRecord

FORCED = "Forced past the gate."
CONSTANT = "constant"  # the kind of a column with one value, which says nothing
# A sample holds the pairs that hash lowest, so two runs that have the same pairs sample the same.
SAMPLE_ROW = np.dtype([("hash", "<i4"), ("weight", "<f2"), ("value", "<f4"), ("day", "<f4")])


class _Stored(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Feed(_Stored):
    """An input of pairs: ratings, events, trust, or a block list or exclusions."""

    sample: str
    rows: int = 0
    lost: float = 0.0  # the share of its rows that was set aside, beyond what the config asks for
    kind: str | None = None  # of its values
    scale: tuple[float, float] | None = None
    first_day: float | None = None  # days since 1970
    last_day: float | None = None  # of the last day with more than a few stragglers
    gap: float = 1.0  # the longest usual pause between days with rows
    returned: int = 0  # entries of the lists that this input had barred in the published run

    @property
    def pairs(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.sample), SAMPLE_ROW)


class Evidence(_Stored):
    feeds: dict[str, Feed]  # by the config's section
    counts: dict[str, int]  # by a plural noun, as it reads in a message
    id_types: dict[str, str]  # as served: "integer" or "text"
    scores: dict[str, tuple[float | None, int]]  # each with the count that it averages
    split: str  # scores compare only between runs with the same kind of hold-out
    listed: int
    not_finite: int

    @classmethod
    def of(cls, record: RunRecord) -> "Evidence | None":
        stored = record.details.get("gate")
        if stored and "feeds" not in stored:
            return _from_first_release(record, stored)
        return cls(**stored) if stored else None


def encoded(sample: np.ndarray) -> str:
    return base64.b64encode(sample.astype(SAMPLE_ROW).tobytes()).decode()


def id_types(spark_schema: Mapping[str, Any]) -> dict[str, str]:
    """Of a table of lists. Integers of any width compare with the same literals."""
    types = {field["name"]: field["type"] for field in spark_schema["fields"]}
    return {name: "text" if types[name] == "string" else "integer" for name in ("user", "item")}


def _from_first_release(record: RunRecord, stored: Mapping[str, Any]) -> Evidence:
    """Version 0.1.0 counted rows, and sampled ratings and events together, without values."""
    sizes, feeds = stored["sizes"], {}
    if len(names := [name for name in ("ratings", "events") if name in sizes]) == 1:
        hashes = np.frombuffer(base64.b64decode(stored["sample"]), "<i4")[::2]
        sample = np.array([(each, 1, np.nan, np.nan) for each in hashes], SAMPLE_ROW)
        latest = record.details["lineage"]["latest"]
        feeds[names[0]] = Feed(
            sample=encoded(sample),
            rows=sizes[names[0]],
            lost=1.0,  # unknown, so nothing counts as a rise
            last_day=None if latest is None else latest / 86_400,
        )
    counts = {"users with a list": sum(record.details["users"].values())}
    if "ratings" in sizes:
        repeats = record.input_counts.get("ratings.repeated_pairs", 0)
        counts["pairs in [ratings]"] = sizes["ratings"] - repeats
    if "trust" in sizes:
        counts["pairs in [trust]"] = sizes["trust"]
    rmse = {"rmse": stored["scores"]["rmse"]} if "rmse" in stored["scores"] else {}
    return Evidence(
        feeds=feeds,
        counts=counts,
        id_types=id_types(record.tables["recommendations"].spark_schema),
        scores=rmse,
        split="TimeSplit" if "cut" in record.details["lineage"]["split"] else "HashSplit",
        listed=stored["listed"],
        not_finite=stored["not_finite"],
    )
