"""What the ranker is fitted on must not show what it is asked to find."""

import numpy as np
import pandas as pd
import pytest

from tests.memory import club_log, pack
from trustrec_spark.blocks.trustee_items import Delivery
from trustrec_spark.blocks.validation_split import LatestPeriod, RandomSlice, validation_split


def pairs(data, matrix_of, owners="user_ids"):
    def of_block(block, _):
        matrix, ids = matrix_of(block), getattr(block, owners).to_numpy()
        return set(zip(ids[matrix.row_of_entry], matrix.columns, strict=True))

    return set().union(*data.blocks.collect(of_block, None, Delivery.SAMPLE))


@pytest.mark.parametrize("by_time", [True, False])
@pytest.mark.parametrize("blocks", [1, 90])
def test_no_hidden_row_shows_in_histories_friends_or_counts(by_time, blocks):
    rows, trust, items = club_log()
    rows = rows.drop_duplicates(["user", "item"])
    rows = rows.assign(rating=np.random.default_rng(0).integers(1, 6, len(rows)))
    data = pack(rows, trust, items, blocks)
    pairs(data, lambda block: block.trustee_items, "trustee_ids")  # fills the cache of deliveries
    split = validation_split(data.statistics, by_time, 0)
    assert type(split) is (LatestPeriod if by_time else RandomSlice)

    visible, hidden = split.visible_data(data), pairs(data, split.hidden)

    is_hidden = np.array([pair in hidden for pair in zip(rows.user, rows["item"], strict=True)])
    left = rows[~is_hidden]
    assert is_hidden.mean() == pytest.approx(split.hidden_share, rel=0.3)
    assert not by_time or left.time.max() < rows.time[is_hidden].min()
    shown = set(zip(left.user, left["item"], strict=True))
    assert pairs(visible, lambda block: block.history.matrix) == shown
    assert set() < pairs(visible, lambda block: block.trustee_items, "trustee_ids") <= shown
    counts = np.bincount(left["item"], minlength=len(items)).tolist()
    statistics = visible.statistics
    for found in (statistics.votes, statistics.positives, *visible.activity[:2]):
        assert found.tolist() == counts
    means = left.groupby("item").rating.mean()
    np.testing.assert_allclose(statistics.item_means[means.index], means, rtol=1e-5)
    assert not by_time or statistics.clock.marks.max() < split.cut


@pytest.mark.parametrize("times", [[5.0], [np.nan], [1.0, 2.0], [np.nan] * 299 + [1.0]])
def test_times_that_allow_no_fitting_period_give_a_random_slice(times):
    rows = pd.DataFrame({"user": np.arange(600), "item": 1, "time": np.resize(times, 600)})
    assert isinstance(validation_split(pack(rows).statistics, True, 0), RandomSlice)
