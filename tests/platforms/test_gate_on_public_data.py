import numpy as np
import pandas as pd
import pytest

from trustrec_spark import GateError, parse_config, run

pytestmark = [pytest.mark.platform, pytest.mark.sweep]


@pytest.mark.parametrize("data", ["filmtrust", "movielens", "ciao"])
def test_broken_inputs_are_stopped_and_a_resample_is_not(spark, public_data, tmp_path, data):
    ratings = pd.read_parquet(public_data / data / "ratings.parquet").drop(columns="fold")
    random, ids = np.random.default_rng(0), ratings["item"].unique()

    def night(name, rows):
        rows.to_parquet(tmp_path / f"{name}.parquet", coerce_timestamps="us")
        run(spark, parse_config({"ratings": {"path": f"{name}.parquet"}}, folder=tmp_path))

    night("first", ratings.sample(frac=0.9, random_state=0))
    renumbering = dict(zip(ids, random.permutation(ids), strict=True))
    broken = {
        "half": (ratings.sample(frac=0.5, random_state=1), "shrank"),
        "shuffled": (ratings.assign(item=random.permutation(ratings["item"])), "mixed up"),
        "renumbered": (ratings.assign(item=ratings["item"].map(renumbering)), "mixed up"),
    }
    for name, (rows, reason) in broken.items():
        with pytest.raises(GateError, match=reason) as stopped:
            night(name, rows)
        print(stopped.value)
    night("resampled", ratings.sample(frac=0.9, random_state=2))
