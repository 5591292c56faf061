"""What any plan must ensure, whatever the limits are."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trustrec_spark.blocks import placement
from trustrec_spark.errors import ConfigError

SPARK_ROW = 2 << 30  # bytes; a block is one row
sizes = st.integers(1, 32).map(lambda bits: 2**bits + 7)


def plan(ratings, items, cores=2, slots=16, wanted=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "driver_cores", lambda _: cores)
        patch.setattr(placement, "task_slots", lambda _: slots)
        return placement.plan(None, placement.Counts(ratings, min(items, ratings), 0, 0), wanted)


@settings(derandomize=True, deadline=None)
@given(sizes, sizes, st.integers(1, 64), st.integers(1, 500))
def test_blocks_fit_a_task_and_more_data_never_moves_to_the_driver(ratings, items, cores, slots):
    count, on_driver = plan(ratings, items, cores, slots)
    assert 8 * ratings / count < 128 << 20  # an eighth of what a task on serverless may use
    assert count == 1 or ratings / count > 100_000  # or starting the tasks would cost the most
    assert not on_driver or 8 * ratings < 1 << 30
    if not on_driver:
        assert not plan(2 * ratings, min(items, ratings), cores, slots)[1]
        assert count <= slots or count % slots == 0  # no last wave that leaves executors idle


@settings(derandomize=True, deadline=None)
@given(sizes, st.integers(2, 1000))
def test_a_given_number_of_blocks_is_used_on_the_executors_or_refused(ratings, wanted):
    if 8 * ratings / wanted > SPARK_ROW:
        with pytest.raises(ConfigError, match="Leave it unset"):
            plan(ratings, 1000, wanted=wanted)
    elif 8 * ratings / wanted < SPARK_ROW / 4:
        assert plan(ratings, 1000, wanted=wanted) == (wanted, False)


def test_the_driver_keeps_the_rows_where_a_round_would_move_more():
    assert plan(20_000_000, 1_000_000)[1]
    assert not plan(20_000_000, 1_000)[1]
