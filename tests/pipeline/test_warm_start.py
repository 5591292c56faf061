import json

import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.evaluation.splits import TimeSplit, hash_split
from trustrec_spark.pipeline.warm_start import Lineage, reason_to_start_cold

CONFIG = parse_config({"ratings": {"path": "unused.csv"}})


@pytest.mark.parametrize(
    ("last", "tonight", "warm"),
    [
        (Lineage(TimeSplit(10), "s", 20), Lineage(TimeSplit(11), "s", 21), True),
        (Lineage(TimeSplit(10), "s", 20), Lineage(TimeSplit(9), "s", 21), False),
        (Lineage(TimeSplit(10), "s", 20), Lineage(TimeSplit(11), "t", 21), False),
        (Lineage(TimeSplit(10), "s", 20, runs=14), Lineage(TimeSplit(11), "s", 21), False),
        (Lineage(TimeSplit(10), "s", 20), Lineage(hash_split(), "s", 21), False),
        (Lineage(hash_split(0.2), "s", None), Lineage(hash_split(0.2), "s", None), True),
        (Lineage(hash_split(0.2), "s", None), Lineage(hash_split(0.1), "s", None), True),
        (Lineage(hash_split(0.2), "s", None), Lineage(hash_split(0.3), "s", None), False),
        (Lineage(hash_split(seed=0), "s", None), Lineage(hash_split(seed=1), "s", None), False),
        (Lineage(hash_split(), "s", 20), Lineage(hash_split(), "s", 15), False),
    ],
)
def test_a_run_starts_warm_only_from_a_model_that_saw_none_of_its_hold_out(last, tonight, warm):
    stored = Lineage.from_json(json.loads(json.dumps(last.to_json())))
    assert stored == last
    assert (reason_to_start_cold(stored, tonight, CONFIG) is None) == warm
