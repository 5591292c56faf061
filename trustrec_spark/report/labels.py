"""What models, segments and metrics are called where people read them."""

from collections.abc import Mapping
from typing import Any

SIGNAL_GAIN = "gain_from_"  # in `metrics`, the model of a signal's gain is this and its name
_LABELS = {
    "trustsvd": "TrustSVD",
    "trustsvd_no_trust": "TrustSVD without trust",
    "gain_from_trending": "Trends and popularity",
    "gain_from_audience": "Recent audience",
    "gain_from_trust": "Items of trusted users",
    "gain_from_repeats": "Own history",
    "upcc": "UPCC",
    "ipcc": "IPCC",
    "wsrec": "WSRec",
    "all": "All users",
    "light": "Light users",
    "heavy": "Heavy users",
    "rmse": "RMSE",
    "mae": "MAE",
    "ndcg": "NDCG",
    "map": "MAP",
}

_AFTER_ITEMS = {"similar": "goes with", "content": "resembles"}
_REASONS = {
    "trending": "trending",
    "popular": "popular",
    "well_rated": "well rated",
    "repeat": "had before",
    "friends": "suits trusted users",
    "similar": "suits this history",
    "content": "suits this history",
}


def label(name: str, k: int | None = None) -> str:
    plain = name.removeprefix(SIGNAL_GAIN).replace("_", " ").replace(".", ": ").capitalize()
    text = _LABELS.get(name, plain)
    return f"{text}@{k}" if k else text


def is_gain(model: str) -> bool:
    """Whether these rows of `metrics` are differences between models."""
    return model == "trust_gain" or model.startswith(SIGNAL_GAIN)


def reason(row: Mapping[str, Any]) -> str:
    """Why an item is in a list, from a list row whose `reason_items` have names."""
    decided, parts = row.get("reason", "similar"), []  # runs of 0.1.0 have no `reason`
    liked = [e["name"] for e in row.get("reason_items") or [] if e["contribution"] > 0]
    trusted = _trusted(row)
    if decided in _AFTER_ITEMS and liked:
        parts.append(f"{_AFTER_ITEMS[decided]} {' and '.join(liked[:2])}")
    elif decided in _REASONS and "reason" in row and not (decided == "friends" and trusted):
        parts.append(_REASONS[decided])
    return "; ".join(filter(None, [*parts, trusted]))


def _trusted(row: Mapping[str, Any]) -> str:
    if users := [str(e["user"]) for e in row.get("reason_users") or [] if e["contribution"] > 0]:
        return f"trusted users: {', '.join(users)}"
    count = row.get("trusted_count")
    return f"chosen by {count} trusted user{'s' * (count > 1)}" if count else ""
