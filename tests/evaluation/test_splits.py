import pytest
from pyspark.sql import functions as F

from trustrec_spark import evaluate
from trustrec_spark.evaluation.splits import divide, hash_folds, hash_split, sides, time_split

START = 1_600_000_000


def log(spark, seconds):
    """A thousand rows, whose times are the SQL `seconds` of their `id`."""
    return spark.range(1000).selectExpr(
        "id", "id % 37 AS user", "id % 23 AS item", f"timestamp_seconds({seconds}) AS timestamp"
    )


def ids(rows):
    return {row.id for row in rows.collect()}


def test_a_seeded_split_is_the_same_on_1_and_17_partitions(spark):
    rows = log(spark, f"{START} + id * 3600")
    train, test = map(ids, divide(rows.repartition(1), hash_split(0.2, seed=3)))
    assert [train, test] == [ids(s) for s in divide(rows.repartition(17), hash_split(0.2, seed=3))]
    assert not train & test
    assert len(train | test) == 1000
    assert 150 < len(test) < 250
    assert test != ids(divide(rows, hash_split(0.2, seed=4))[1])
    assert all((i in test) == (i + 37 * 23 in test) for i in range(100))  # repeats stay together
    assert time_split(rows.repartition(1)) == time_split(rows.repartition(17))


def test_folds_hold_out_every_row_once(spark):
    times = sum(fold.held_out().cast("int") for fold in hash_folds(7))
    assert log(spark, "0").select(F.collect_set(times)).first()[0] == [1]


@pytest.mark.parametrize("step", [86_400, 0.001])
def test_absurd_and_missing_dates_do_not_decide_the_time_cut(spark, step):
    seconds = (
        "CASE WHEN id < 3 THEN -441763200 WHEN id < 6 THEN NULL WHEN id > 996 THEN 4070908800 "
        f"ELSE {START} + id * {step} END"
    )
    rows = log(spark, seconds)
    train, test = map(ids, sides(rows, time_split(rows, 0.2)))
    assert abs(len(test) - 200) <= 4
    assert max(train) < min(test)
    assert len(train | test) == 1000


def test_a_pair_that_trains_is_neither_held_out_nor_counted_as_a_miss(spark):
    rows = log(spark, f"{START} + id")  # the pairs repeat from id 851 on
    train, late = sides(rows, time_split(rows, 0.2))
    _, test = divide(rows, time_split(rows, 0.2))
    assert test.columns == rows.columns
    assert ids(test) == {each for each in ids(late) if each < 851}

    lists = test.selectExpr("user", "id % 10 + 1 AS rank", "item")

    def recall(**options):
        found = evaluate(late, lists, train=train, **options)
        return found.where("metric = 'recall' AND segment = 'all'").first().value

    assert recall() == 1
    assert recall(keepSeen=True) < 0.3


@pytest.mark.parametrize("seconds", [f"{START}", "int(NULL)", f"{START} + int(id > 990)"])
def test_there_is_no_time_cut_where_times_do_not_tell_rows_apart(spark, seconds):
    assert time_split(log(spark, seconds)) is None
