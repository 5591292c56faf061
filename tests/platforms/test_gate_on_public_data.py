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
        "users": (ratings.assign(user=ratings.user.max() - ratings.user), "mixed up"),
        "renumbered": (ratings.assign(item=ratings["item"].map(renumbering)), "mixed up"),
    }
    for name, (rows, reason) in broken.items():
        with pytest.raises(GateError, match=reason) as stopped:
            night(name, rows)
        print(stopped.value)
    night("resampled", ratings.sample(frac=0.9, random_state=2))


@pytest.mark.parametrize(
    ("inputs", "nights"),
    [
        pytest.param(
            {"events": "retail/events"},
            [*pd.date_range("2011-09-01", periods=30), pd.Timestamp("2011-11-26")],
            id="retail",
        ),
        pytest.param(
            {"events": "lastfm/watchlist", "trust": "lastfm/trust"},
            pd.date_range(end="2011-05-11", periods=30),
            id="lastfm",
        ),
    ],
)
def test_thirty_real_nights_raise_no_false_alarm(spark, public_data, tmp_path, inputs, nights):
    """Retail ends with a jump to late November. Last.fm's dates rest for weeks, then move."""
    tree = {name: {"path": str(public_data / f"{file}.parquet")} for name, file in inputs.items()}
    config = parse_config(tree, folder=tmp_path)
    for night in nights:
        record = run(spark, config, as_of=night.isoformat()).record
        print(night.date(), record.details["gate"]["scores"], record.stage_seconds)
        assert (record.status, record.cause) == ("published", None)
