import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.evaluation.splits import TimeSplit, hash_split
from trustrec_spark.job.splitting import History, choose_split, describe_split, protocol_of

DAY = 86_400 * 10**6


def log(spark, daily, count, user="id % 3000", item="id"):
    """`daily` rows a day from 1970 on, by users who take turns."""
    seconds = f"timestamp_seconds(id * 86400 div {daily}) AS timestamp"
    return spark.range(count).selectExpr(f"{user} AS user", f"{item} AS item", seconds)


def cut(rows, fraction=None, drops_repeats=True):
    return choose_split(History(rows, 30_000, drops_repeats), "auto", fraction, 0).cut / DAY


def config(*settings):
    return parse_config({"ratings": {"path": "unread"}}, settings)


def test_the_default_period_is_the_fewest_days_that_test_a_thousand_known_users(spark):
    rows = log(spark, 300, 30_000)
    assert cut(rows.coalesce(1)) == cut(rows.repartition(3)) == 96
    assert cut(rows, 0.2) == pytest.approx(80, abs=0.5)
    assert choose_split(History(rows, 30_000, True), "random", None, 3) == hash_split(0.2, 3)


def test_newcomers_do_not_count_and_the_period_ends_at_a_fifth_of_the_rows(spark):
    assert cut(log(spark, 300, 30_000, user="if(id % 2 = 0, id % 3000, -id)")) == 93
    assert cut(log(spark, 300, 30_000, user="id % 500")) == 80


def test_repeats_count_only_where_they_are_tested(spark):
    rows = log(spark, 300, 30_000, item="if(id % 2 = 0, id, 0)")
    assert (cut(rows), cut(rows, drops_repeats=False)) == (93, 96)


def test_a_day_that_has_only_begun_is_not_enough(spark):
    assert [cut(log(spark, 3000, 30_000 + more)) for more in (1200, 1800)] == [9, 10]


@pytest.mark.platform
def test_a_bot_neither_empties_nor_lengthens_the_period(spark):
    bot = spark.range(20_000).selectExpr("-1", "id", "timestamp_seconds(100 * 86400 + id)")
    assert cut(log(spark, 300, 30_000).union(bot)) == 96


@pytest.mark.platform
def test_where_all_late_users_are_new_the_split_is_random(spark):
    history = History(log(spark, 300, 30_000, user="id div 10"), 30_000, False)
    assert choose_split(history, "auto", None, 0) == hash_split(0.2, 0)


def test_the_description_names_the_period():
    said = describe_split(TimeSplit(96 * DAY), 100 * 86_400 - 9, config("lists.keep_seen=true"))
    assert said == "rows from 1970-04-07 00:00 UTC on (the last 4 days), repeats included"


def test_scores_compare_from_night_to_night_but_not_across_a_change_of_the_test():
    settings = [[], ["lists.keep_seen=true"], ["evaluation.holdout=0.1"]]
    found = {protocol_of(TimeSplit(cut), config(*each)) for each in settings for cut in (1, 2)}
    assert len(found - {"TimeSplit", "HashSplit"}) == 3  # as 0.1.0 recorded its hold-outs
    assert protocol_of(TimeSplit(1), config("evaluation.holdout=0.2")) == "TimeSplit"
    assert protocol_of(hash_split(), config()) == "HashSplit"
