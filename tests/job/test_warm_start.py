import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from trustrec_spark import Checkpoint, Synthetic, Warehouse, run
from trustrec_spark.config.loading import parse_config
from trustrec_spark.evaluation.splits import TimeSplit, hash_split
from trustrec_spark.job.stored_model import DamagedCheckpoint, read_checkpoint
from trustrec_spark.job.warm_start import Lineage, reason_to_start_cold
from trustrec_spark.tools.show import show

CONFIG = parse_config({"ratings": {"path": "unused.csv"}})
STORED = Path(__file__).parents[1] / "warehouse" / "stored" / "layout-1"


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


def with_array(name, change):
    def damage(rows):
        whole = Checkpoint.from_frame(rows)
        factors = whole.factors["ranking"]
        changed = replace(factors, **{name: change(getattr(factors, name))})
        return replace(whole, factors={"ranking": changed}).to_frame(rows.sparkSession)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows.limit(0),
        lambda rows: rows.where("name != 'ranking.q'"),
        lambda rows: rows.where("name != 'item_ids'"),
        with_array("q", lambda q: q * np.nan),
        with_array("q", lambda q: q[:-1]),
        with_array("q", lambda q: q[:, :-1]),
        with_array("eigenvalues", lambda values: values[1:]),
        with_array("shrinkage", lambda _: np.inf),
    ],
)
def test_damaged_rows_are_no_checkpoint(spark, tmp_path, damage):
    shutil.copytree(STORED, tmp_path / "warehouse")
    warehouse = Warehouse(spark, parse_config({"ratings": {"path": "-"}}, folder=tmp_path))
    assert read_checkpoint(warehouse, "checkpoint", warehouse.published()).factors
    with warehouse.begin("later") as later:
        later.write("checkpoint", damage(warehouse.read("checkpoint")))
        with pytest.raises(DamagedCheckpoint, match="checkpoint of run later is damaged"):
            read_checkpoint(warehouse, "checkpoint", later.record)


def test_a_damaged_checkpoint_costs_one_cold_start(spark, tmp_path):
    ratings = Synthetic(users=60, items=100).table("ratings", 600).to_pandas()
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    tree = {"ratings": {"path": "ratings.csv"}, "model": {"rank": 2, "max_iter": 2}}
    config = parse_config(tree, folder=tmp_path)
    run(spark, config, "1")
    for file in tmp_path.glob("warehouse/tables/checkpoint/*/*/*.parquet"):
        file.write_bytes(file.read_bytes()[:100])
    shown = show(spark, config, str(ratings.user[0]))
    assert "   1. " in shown and "no reasons, because the table checkpoint" in shown
    start = run(spark, config, "2").record.details["start"]
    assert start.startswith("cold: the table checkpoint of run 1 is damaged")
    assert run(spark, config, "3").record.details["start"] == "warm, from 2"
