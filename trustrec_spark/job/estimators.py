"""The estimators and list controls that a config names."""

from typing import Any

import trustrec_spark
from trustrec_spark.config.schema import Config
from trustrec_spark.data.scale import COUNTS
from trustrec_spark.inputs.load import Inputs
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.models.params import param_name

TRUST_SVD = "trustsvd"
_CLASSES = {
    TRUST_SVD: "TrustSVD",
    "weighted_rating": "WeightedRating",
    "most_popular": "MostPopular",
    "trending": "Trending",
    "upcc": "UPCC",
    "ipcc": "IPCC",
    "wsrec": "WSRec",
}


def estimator(name: str, config: Config, inputs: Inputs, **extra: Any) -> Any:
    """The estimator `name`, with the config's values of the parameters that it declares.

    `extra` is for TrustSVD alone.
    """
    kind = getattr(trustrec_spark, _CLASSES[name])
    params = {
        param_name(key): getattr(given, key)
        for given in (config.model, config.weighted_ratings)
        for section in kind.sections
        if isinstance(given, section)
        for key in section.model_fields
    }
    if config.lists.fallback != "auto":
        params["fallback"] = config.lists.fallback
    if inputs.ratings is not None:  # so that every fit of the run reads the values alike
        params |= {"ratingKind": inputs.rating_rule.kind, "ratingScale": inputs.rating_rule.scale}
    else:  # a low pseudo-rating shows weak interest, and never dislike
        params["ratingKind"] = COUNTS
    return kind(**params | ({"trust": inputs.trust} | extra if name == TRUST_SVD else {}))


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
