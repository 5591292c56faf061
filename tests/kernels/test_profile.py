import numpy as np
import pytest

from trustrec_spark.kernels.profile import Scale


def scale_of(values):
    values = np.array(values, float)
    return Scale(values.min(), values.max(), values.mean(), values.std())


@pytest.mark.parametrize(
    ("values", "lowest_is_liked"),
    [
        ([1, 2, 3, 4, 4, 5, 5], False),
        ([-10, 0, 5, 10], False),
        ([0] * 19 + [1], False),
        ([-1, 1, 1], False),
        ([1] * 30 + [2, 3, 5, 400], True),
        ([3, 3, 3], True),
    ],
)
def test_a_low_rating_is_a_dislike_but_a_low_count_is_not(values, lowest_is_liked):
    liking = scale_of(values).liking(np.array([min(values), max(values)]))
    assert liking.tolist() == [float(lowest_is_liked), 1.0]
