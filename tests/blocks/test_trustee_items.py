import pytest

from trustrec_spark import TrustSVD
from trustrec_spark.blocks.trustee_items import MOST_TRUSTEE_ITEMS


@pytest.mark.parametrize("blocks", [None, 2])
def test_reasons_count_a_long_history_in_full_and_change_no_score(spark, blocks):
    items = 2 * MOST_TRUSTEE_ITEMS
    ratings = spark.range(items).selectExpr("'a' user", "id item")
    ratings = ratings.union(spark.range(0, items, 8).selectExpr("'b'", "id"))
    trust = spark.sql("SELECT * FROM VALUES ('c', 'a'), ('c', 'b') AS edges(truster, trustee)")
    estimator = TrustSVD(trust=trust, ratingCol="", rank=2, maxIter=1, numUserBlocks=blocks)
    model = estimator.fit(ratings)

    plain, explained = (
        sorted(model.lists(items, reasons=reasons).where("user = 'c'").collect())
        for reasons in (None, "names")
    )

    assert [row[:6] for row in explained] == [row[:6] for row in plain]
    assert len(explained) == items
    for row in explained:
        friends = {"a"} if row["item"] % 8 else {"a", "b"}
        assert {reason["user"] for reason in row["reason_users"]} == friends
        assert row["trusted_count"] == len(friends)
