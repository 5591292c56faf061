import pytest

from trustrec_spark.report.labels import reason

ITEMS = [{"name": name, "contribution": part} for name, part in zip("ABC", (3, 2, 1), strict=True)]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"reason": "trending", "reason_items": []}, "trending"),
        ({"reason": "popular", "reason_items": ITEMS}, "popular"),
        ({"reason": "well_rated", "reason_items": []}, "well rated"),
        ({"reason": "repeat", "reason_items": ITEMS}, "had before"),
        ({"reason": "similar", "reason_items": ITEMS}, "goes with A and B"),
        ({"reason": "similar", "reason_items": []}, "suits this history"),
        ({"reason": "content", "reason_items": ITEMS[:1]}, "resembles A"),
        ({"reason": "friends", "trusted_count": 0}, "suits trusted users"),
        ({"reason": "friends", "trusted_count": 2}, "chosen by 2 trusted users"),
        (
            {"reason": "friends", "reason_users": [{"user": 7, "contribution": 1}]},
            "trusted users: 7",
        ),
        ({"reason": "trending", "trusted_count": 1}, "trending; chosen by 1 trusted user"),
        ({"reason_items": ITEMS}, "goes with A and B"),  # as 0.1.0 published them
        ({"reason_items": []}, ""),
        ({}, ""),
    ],
)
def test_reasons_in_words(row, words):
    assert reason(row) == words
