"""The fitted signals of a saved model: a .npy file for each field.

The weights in force are stored too, since those that were not learned are defaults, which change.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from trustrec_spark.models.arrays import as_npy, from_npy
from trustrec_spark.numerics.csr import CSR
from trustrec_spark.ranking.ranker import ItemPriors, Ranker
from trustrec_spark.ranking.weights import Weights, with_defaults
from trustrec_spark.signals import SIGNALS
from trustrec_spark.signals.signal import Signal

State = tuple[Weights, ItemPriors, list[Signal]]


def signal_files(ranker: Ranker) -> dict[str, bytes]:
    files = {f"weights.{term.name}": as_npy(ranker.weights[term.name]) for term in ranker.terms}
    for owner, part in [("priors", ranker.priors), *((each.name, each) for each in ranker.signals)]:
        files[owner] = b"fitted"  # some signals have no fields
        for name in (field.name for field in fields(part)):  # type: ignore[arg-type]
            value = getattr(part, name)
            if isinstance(value, CSR):
                files |= {f"{owner}.{name}.{k}": as_npy(v) for k, v in value._asdict().items()}
            else:
                files[f"{owner}.{name}"] = as_npy(np.asarray(value))
    return files


def signals_from(files: Mapping[str, bytes]) -> State:
    def value(name: str) -> Any:
        if name not in files:
            return CSR(*(value(f"{name}.{part}") for part in CSR._fields))
        array = from_npy(files[name])
        return array if array.ndim else array.item()

    def built(owner: str, kind: Any) -> Any:
        return kind(*(value(f"{owner}.{field.name}") for field in fields(kind)))

    signals = [built(kind.name, kind) for kind in SIGNALS if kind.name in files]
    weights = {term.name: value(f"weights.{term.name}") for s in signals for term in s.terms}
    return with_defaults(weights), built("priors", ItemPriors), signals
