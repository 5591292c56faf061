import pytest

from trustrec_spark.engine import placement


@pytest.mark.parametrize(
    ("cores", "counts", "wanted", "expected"),
    [
        (1, (900_000, 10, 0, 0), None, (1, True)),
        (1, (900_000, 10, 0, 0), 4, (4, False)),
        (2, (10_000_000, 30_000, 0, 0), None, (8, True)),
        (1, (10_000_000, 30_000, 0, 0), None, (40, False)),
        (1, (30_000_000, 1_000_000, 0, 0), None, (8, True)),
        (8, (100_000_000, 1_000_000, 0, 0), None, (100, False)),
        (8, (10_000_000, 30_000, 10**8, 10**7), None, (100, False)),
    ],
)
def test_the_driver_keeps_only_rows_that_the_item_side_outweighs(
    monkeypatch, cores, counts, wanted, expected
):
    monkeypatch.setattr(placement, "driver_cores", lambda _: cores)
    monkeypatch.setattr(placement, "task_slots", lambda _: 100)
    assert placement.plan(None, placement.Counts(*counts), wanted) == expected
