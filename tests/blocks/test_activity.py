import numpy as np
import pandas as pd
import pytest

from tests.memory import club_log, pack
from trustrec_spark.blocks import activity


@pytest.mark.parametrize("blocks", [1, 5])
def test_activity_equals_plain_sums(blocks):
    rows, _, items = club_log()
    rows["rating"] = np.where((rows.user + rows["item"]) % 5, 1.0, -1.0)
    found = pack(rows, items=items, blocks=blocks).activity

    pairs = rows.groupby(["user", "item"], as_index=False).agg(
        first=("time", "min"), last=("time", "max"), value=("rating", "last")
    )
    age, first_age = (
        pd.Series((pairs["last"].to_numpy() > pairs[name].to_numpy()[:, None]).mean(axis=1))
        for name in ("last", "first")
    )
    liked, long = pairs.value > 0, 0.5 ** (age / activity.LONG)
    since_arrival = first_age.groupby(pairs.user).transform("max") - age
    expected = {
        "votes": np.ones(len(pairs)),
        "positives": liked,
        "short": liked * 0.5 ** (age / activity.SHORT),
        "long": liked * long,
        "light": liked
        * 0.5 ** (age / activity.MEDIUM)
        / pairs.groupby("user").user.transform("size") ** 0.5,
        "first_visits": liked * long * (since_arrival < activity._FIRST_VISIT),
        "returns": liked * (first_age > age),
        "surplus": pairs.value - pairs.value.mean(),
    }
    for name, values in expected.items():
        sums = np.bincount(pairs["item"], values, len(items))
        assert sums.any()
        np.testing.assert_allclose(getattr(found, name), sums, rtol=1e-4, atol=1e-5, err_msg=name)
    ages = first_age.groupby(pairs["item"]).max().reindex(items["item"], fill_value=0)
    np.testing.assert_allclose(found.ages, ages, atol=1e-6)
