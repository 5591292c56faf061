"""The demo's data: a made-up catalogue of web services, as the files that a user would have."""

from pathlib import Path

import numpy as np
import pandas as pd

from trustrec_spark.errors import ConfigError
from trustrec_spark.tools.synthetic import Synthetic

TAGS = {
    "Maps": ["geocoding", "routing", "tiles", "places"],
    "Payments": ["checkout", "invoicing", "payouts", "tax"],
    "Weather": ["forecast", "radar", "climate", "tides"],
    "Messaging": ["sms", "email", "push", "chat"],
    "Music": ["lyrics", "playlists", "concerts", "podcasts"],
    "Travel": ["flights", "hotels", "rail", "rentals"],
    "Finance": ["stocks", "currencies", "banking", "filings"],
    "Images": ["thumbnails", "labels", "scanning", "galleries"],
    "Security": ["login", "fraud", "certificates", "audit"],
    "Language": ["translation", "speech", "spelling", "sentiment"],
    "Shipping": ["tracking", "freight", "customs", "returns"],
}
_TAG_NAMES = np.concatenate(list(TAGS.values()))
_BRANDS = [
    first + last
    for first in ("Amber", "Birch", "Cobalt", "Dune", "Fern", "Harbor", "Lark", "Moss", "Quill")
    for last in ("field", "gate", "line", "point", "stack", "wave", "works", "yard")
]
_MARK = "# Written by `trustrec demo`."
_CONFIG = f"""{_MARK} All the data beside this file is synthetic.

[ratings]
path = "ratings.csv"

[events]
path = "watchlists.csv"

[items]
path = "services.csv"

[trust]
path = "follows.csv"

[evaluation]
trust_gain = true

[lists]
reasons = "counts"

[warehouse]
path = "warehouse"

[spark]
# For tiny data only, where compiling and replanning cost more time than they save.
"spark.driver.defaultJavaOptions" = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
"spark.sql.adaptive.enabled" = false
"spark.sql.codegen.wholeStage" = false
"spark.sql.shuffle.partitions" = 1
"""


def write_demo(folder: Path, seed: int = 0) -> Path:
    """Writes the inputs and a config into `folder`, and returns the config's path."""
    config = folder / "demo.toml"
    ours = config.is_file() and config.read_bytes().startswith(_MARK.encode())
    if folder.is_dir() and any(folder.iterdir()) and not ours:
        raise ConfigError(f"{folder} holds files that are not the demo's. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    config.write_text(_CONFIG)

    world = Synthetic(users=1000, items=400, topics=len(TAGS), seed=seed, trends=True)
    ratings = world.table("ratings", 20_000).to_pandas()
    events = world.table("events", 5000).to_pandas()
    follows = world.table("trust", 8000).to_pandas()
    events["tag"] = _TAG_NAMES[events.tag.str.removeprefix("tag").astype(int)]
    files = {  # every 25th user has just signed up, and every 100th follows nobody yet
        "ratings": ratings[ratings.user % 25 > 0],
        "watchlists": events[events.user % 25 > 0],
        "follows": follows[follows.truster % 100 > 0],
        "services": _services(world),
    }
    for name, rows in files.items():
        rows.to_csv(folder / f"{name}.csv", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    return config


def _services(world: Synthetic) -> pd.DataFrame:
    rng = np.random.default_rng(world.seed)
    services = pd.DataFrame({"item": range(world.items)})
    services["category"] = np.array(list(TAGS))[world.item_topics]
    services["tag"] = _TAG_NAMES[world.item_tags]
    for _, rows in services.groupby("category"):
        brands = rng.choice(_BRANDS, len(rows), replace=False)
        services.loc[rows.index, "name"] = brands + (" " + rows.tag.str.title() + " API")
    return services[["item", "name", "category", "tag"]]
