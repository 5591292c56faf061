"""What each signal adds on the hold-out, as rows of `metrics`."""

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
from trustrec_spark.report.labels import SIGNAL_GAIN

_USERS = 2000  # about so many of the held-out users are sampled


def contributions(
    data: PackedRatings, ranker: Ranker, hold_out: HoldOut, users: int, k: int
) -> list[Metric]:
    """`users` is the number of held-out users."""
    test = hold_out.test.where("is_relevant")
    test = test.where(F.pmod(F.xxhash64("user", F.lit(1)), F.lit(-(-users // _USERS))) == 0)
    sides = ("user", data.user_type), ("item", data.item_type)
    pairs = collect_table(test.select(*(as_id(test, n, "test rows", t).alias(n) for n, t in sides)))
    if pairs is None:
        return []
    ids, items = sorted_distinct(array_of(pairs, "user")), data.catalog.places(pairs["item"])
    # An unknown item cannot be listed, but a perfect list would hold it.
    items = np.where(items < 0, len(data.catalog) + np.arange(len(items)), items)
    wanted = from_scipy(csr_matrix((np.ones(len(items)), (places_of(pairs["user"], ids), items))))
    gains = signal_gains(data, ranker, Targets(ids, hashes_of(ids), wanted), k, hold_out.keep_seen)
    return [mean_of(SIGNAL_GAIN + name, "ndcg", k, values) for name, values in gains.items()]
