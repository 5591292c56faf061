"""The estimators and list controls that a config names."""

from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_camel

import trustrec_spark
from trustrec_spark.config.schema import Config
from trustrec_spark.inputs.load import Inputs
from trustrec_spark.models.candidates import Candidates

TRUST_SVD = "trustsvd"
_CLASSES = {
    TRUST_SVD: "TrustSVD",
    "weighted_rating": "WeightedRating",
    "most_popular": "MostPopular",
    "upcc": "UPCC",
    "ipcc": "IPCC",
    "wsrec": "WSRec",
}


def estimator(name: str, config: Config, inputs: Inputs, **extra: Any) -> Any:
    """The estimator `name`, given those of the config's settings and `extra` that it has."""
    kind = getattr(trustrec_spark, _CLASSES[name])
    settings = config.model.model_dump() | config.weighted_ratings.model_dump()
    if config.lists.fallback != "auto":
        settings["fallback"] = config.lists.fallback
    if inputs.ratings is not None:  # so that every fit of the run reads the values alike
        settings |= {
            "rating_kind": inputs.rating_rule.kind,
            "rating_scale": inputs.rating_rule.scale,
        }
    if name == TRUST_SVD:
        given = {"trust": inputs.trust} | as_params(kind, settings, without="warm_start")
        return kind(**given | extra)
    return kind(**as_params(kind, settings))


def as_params(kind: type, settings: Mapping[str, Any], without: str = "") -> dict[str, Any]:
    """Config keys are the estimators' Params in snake case."""
    named = {to_camel(key): value for key, value in settings.items() if key != without}
    return {key: value for key, value in named.items() if value is not None and hasattr(kind, key)}


def candidates(config: Config, inputs: Inputs) -> Candidates:
    cap = config.lists.max_per_category
    categories = inputs.items.select("item", "category") if cap and inputs.items else None
    return Candidates(
        allow=inputs.allow,
        block=inputs.block,
        exclude=inputs.exclude,
        keepSeen=config.lists.keep_seen,
        categories=categories,
        maxPerCategory=cap,
    )
