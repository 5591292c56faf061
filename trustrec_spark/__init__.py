"""trustrec: a trust-aware recommender for Spark."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `trustrec --help` and Python workers load only what they need.
_HOMES = {
    "TrustSVD": "models.trust_svd",
    "TrustSVDModel": "models.trust_svd_model",
    "WeightedRating": "models.baselines",
    "WeightedRatingModel": "models.baselines",
    "MostPopular": "models.baselines",
    "MostPopularModel": "models.baselines",
    "Trending": "models.baselines",
    "TrendingModel": "models.baselines",
    "Checkpoint": "models.checkpoint",
    "Candidates": "models.candidates",
    "UPCC": "models.neighbourhood",
    "IPCC": "models.neighbourhood",
    "WSRec": "models.neighbourhood",
    "UPCCModel": "models.neighbourhood",
    "IPCCModel": "models.neighbourhood",
    "WSRecModel": "models.neighbourhood",
    "weighted_ratings": "preferences.weighted",
    "pseudo_ratings": "preferences.pseudo",
    "evaluate": "evaluation.metrics",
    "load_config": "config.loading",
    "parse_config": "config.loading",
    "run": "job.run",
    "render_report": "tools.reporting:report",
    "Synthetic": "tools.synthetic",
    "Warehouse": "warehouse.warehouse",
    "GateError": "errors",
    "TrustrecError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home, _, attribute = _HOMES[name].partition(":")
    return getattr(import_module(f"{__name__}.{home}"), attribute or name)
