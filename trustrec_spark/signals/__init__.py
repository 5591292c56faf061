"""The signals that nominate and score a list's candidates. See docs/architecture.md."""

from trustrec_spark.signals.audience import Audience
from trustrec_spark.signals.content import Content
from trustrec_spark.signals.factors import LatentFactors
from trustrec_spark.signals.neighbours import Neighbours
from trustrec_spark.signals.repeats import Repeats
from trustrec_spark.signals.signal import Signal
from trustrec_spark.signals.trending import Trending
from trustrec_spark.signals.trust import Trust

SIGNALS: list[type[Signal]] = [
    Trending,
    LatentFactors,
    Audience,
    Neighbours,
    Content,
    Trust,
    Repeats,
]
