"""What models, segments and metrics are called where people read them."""

from collections.abc import Mapping
from typing import Any

_LABELS = {
    "trustsvd": "TrustSVD",
    "trustsvd_no_trust": "TrustSVD without trust",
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


def label(name: str, k: int | None = None) -> str:
    text = _LABELS.get(name) or name.replace("_", " ").replace(".", ": ").capitalize()
    return f"{text}@{k}" if k else text


def reason(row: Mapping[str, Any]) -> str:
    """Why an item is in a list, from a list row whose `reason_items` have names."""
    parts = []
    if liked := [e["name"] for e in row.get("reason_items") or [] if e["contribution"] > 0]:
        parts.append(f"because of {' and '.join(liked[:2])}")
    if share := round(row.get("trust_share") or 0, 2):
        parts.append(f"{share:.0%} from trust")
    if users := [str(e["user"]) for e in row.get("reason_users") or [] if e["contribution"] > 0]:
        parts.append(f"trusted users: {', '.join(users)}")
    elif count := row.get("trusted_count"):
        parts.append(f"{count} trusted user{'s' * (count > 1)}")
    return "; ".join(parts)
