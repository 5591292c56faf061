"""What a sample of the held-out users says about the hold-out model's ranker."""

from typing import NamedTuple

import numpy as np
from pyspark.sql import functions as F
from scipy.sparse import csr_matrix

from trustrec_spark.blocks.dataset import PackedRatings
from trustrec_spark.blocks.id_types import as_id
from trustrec_spark.distributed.transport import collect_table
from trustrec_spark.evaluation.metrics import Metric, mean_of
from trustrec_spark.job.feedback import HoldOut
from trustrec_spark.numerics.csr import from_scipy
from trustrec_spark.numerics.ids import array_of, hashes_of, places_of, sorted_distinct
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.signal_gains import signal_gains
from trustrec_spark.ranking.targets import Targets
from trustrec_spark.ranking.validation import examples_for, learned_weights
from trustrec_spark.ranking.weights import NEWCOMER, REPEATING, WITH_HISTORY, Weights
from trustrec_spark.report.labels import SIGNAL_GAIN

_USERS, _USERS_FOR_GAINS = 6000, 2000  # at most about so many are sampled


class Review(NamedTuple):
    gains: list[Metric]  # of each signal
    # Learned further on the held-out rows, which are the latest. They are for the final model
    # alone, since no metric may come from a ranker that has seen its rows.
    weights: Weights


def review(data: PackedRatings, ranker: Ranker, hold_out: HoldOut, users: int, k: int) -> Review:
    """`users` is the number of held-out users."""
    targets = _sample(data, hold_out, users)
    if targets is None:
        return Review([], ranker.weights)
    gains = signal_gains(data, ranker, targets.first(_USERS_FOR_GAINS), k, hold_out.keep_seen)
    segments = REPEATING if hold_out.keep_seen else WITH_HISTORY, NEWCOMER
    return Review(
        [mean_of(SIGNAL_GAIN + name, "ndcg", k, values) for name, values in gains.items()],
        learned_weights(ranker, examples_for(data, ranker, dict.fromkeys(segments, targets))),
    )


def _sample(data: PackedRatings, hold_out: HoldOut, users: int) -> Targets | None:
    test = hold_out.test.where("is_relevant")
    test = test.where(F.pmod(F.xxhash64("user", F.lit(1)), F.lit(-(-users // _USERS))) == 0)
    sides = ("user", data.user_type), ("item", data.item_type)
    pairs = collect_table(test.select(*(as_id(test, n, "test rows", t).alias(n) for n, t in sides)))
    if pairs is None:
        return None
    ids, items = sorted_distinct(array_of(pairs, "user")), data.catalog.places(pairs["item"])
    # An unknown item cannot be listed, but a perfect list would hold it.
    items = np.where(items < 0, len(data.catalog) + np.arange(len(items)), items)
    wanted = from_scipy(csr_matrix((np.ones(len(items)), (places_of(pairs["user"], ids), items))))
    return Targets(ids, hashes_of(ids), wanted)
