"""The signals that a list's score is blended from, one to a module. See docs/architecture.md."""

from trustrec_spark.signals.factors import LatentFactors
from trustrec_spark.signals.friends import Friends
from trustrec_spark.signals.popularity import Popularity
from trustrec_spark.signals.signal import Signal

SIGNALS: list[type[Signal]] = [
    LatentFactors,
    Popularity,
    Friends,
]
