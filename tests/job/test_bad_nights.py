"""A good night, then one whose inputs are broken or merely different, through the whole job."""

import shutil

import numpy as np
import pandas as pd
import pytest

from trustrec_spark import GateError, Synthetic, Warehouse, parse_config, render_report, run
from trustrec_spark.evaluation.metrics import find
from trustrec_spark.job.summary import summary

WORLD = Synthetic(users=400, items=120, topics=5)
RATINGS = WORLD.table("ratings", 9000).to_pandas().sort_values("timestamp", ignore_index=True)
POPULAR = list(RATINGS.item.value_counts().index)
GOOD = {
    "ratings": RATINGS,
    "trust": WORLD.table("trust", 1500).to_pandas()[["truster", "trustee"]],
    "allow": pd.DataFrame({"item": POPULAR[:100]}),
    "block": pd.DataFrame({"item": POPULAR[:3]}),
    "exclude": pd.DataFrame({"user": range(60), "item": POPULAR[3]}),
}
TREE = {
    "ratings": {"path": "ratings.csv"},
    "trust": {"path": "trust.csv"},
    "lists": {name: {"path": f"{name}.csv"} for name in ("allow", "block", "exclude")},
    "model": {"name": "most_popular"},
}


def night(spark, folder, *settings, tree=TREE, **changed):
    for name, rows in (GOOD | changed).items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return run(spark, parse_config(tree, settings, folder))


def permuted(rows, *columns):
    order = np.random.default_rng(0).permutation(rows[list(columns)].max(axis=None) + 1)
    return rows.assign(**{name: order[rows[name]] for name in columns})


def with_bot(rows, count, items):
    times = rows.timestamp.max() + pd.to_timedelta(np.arange(1, count + 1), "s")
    bot = {"user": 9999, "item": np.arange(count) % items, "rating": 4.0, "timestamp": times}
    return pd.concat([rows, pd.DataFrame(bot)])


@pytest.fixture(scope="module")
def good(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    night(spark, folder)
    return folder


@pytest.fixture
def folder(good, tmp_path):
    return shutil.copytree(good, tmp_path / "job")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.platform)


BROKEN = {
    "allow cut to one": ({"allow": GOOD["allow"][5:6]}, "users with a list shrank"),
    "allow cut to a third": ({"allow": GOOD["allow"][:33]}, "items that may be listed shrank"),
    "block cut to nothing": ({"block": GOOD["block"][:0]}, r"\[lists.block\] lost 100%"),
    "block of other ids": ({"block": GOOD["block"] + 1000}, r"\[lists.block\] lost 100%"),
    "exclusions cut": ({"exclude": GOOD["exclude"][:5]}, r"\[lists.exclude\] lost"),
    "users permuted": ({"ratings": permuted(RATINGS, "user")}, "mixed up"),
    "items permuted": ({"ratings": permuted(RATINGS, "item")}, "mixed up"),
    "trust permuted": ({"trust": permuted(GOOD["trust"], "truster", "trustee")}, "mixed up"),
    "scale reversed": ({"ratings": RATINGS.assign(rating=6 - RATINGS.rating)}, "another value"),
    "scale doubled": ({"ratings": RATINGS.assign(rating=2 * RATINGS.rating)}, "outside the last"),
    "zeros": ({"ratings": RATINGS.assign(rating=0)}, "were ratings"),
    "stars to thumbs": (
        {"ratings": RATINGS.assign(rating=1 * (RATINGS.rating > 3))},
        "were ratings",
    ),
    "a quarter of the users": ({"ratings": RATINGS[RATINGS.user % 4 > 0]}, "history shrank"),
    "half, twice": ({"ratings": pd.concat([RATINGS[::2]] * 2)}, r"pairs in \[ratings\] shrank"),
    "a guest": (
        {"ratings": pd.concat([RATINGS, RATINGS[:1].assign(user="guest")])},
        "`user` column would turn from integer to text",
    ),
}
QUICK = ("block cut to nothing", "users permuted")


@pytest.mark.parametrize("case", [name if name in QUICK else slow(name) for name in BROKEN])
def test_a_broken_night_is_stopped(spark, folder, case):
    changed, reason = BROKEN[case]
    with pytest.raises(GateError, match=reason):
        night(spark, folder, **changed)
    history = Warehouse(spark, parse_config(TREE, folder=folder)).history()
    assert [record.status for record in history] == ["published", "rejected"]


ORDINARY = {
    "every row twice": {"ratings": pd.concat([RATINGS] * 2)},
    "a bot": {"ratings": with_bot(RATINGS, 4500, 4500)},
    "one item released": {"block": GOOD["block"][1:], "allow": GOOD["allow"][:80]},
}


@pytest.mark.platform
@pytest.mark.parametrize("case", ORDINARY)
def test_a_harmless_night_and_the_one_after_it_are_published(spark, folder, case):
    assert night(spark, folder, **ORDINARY[case]).record.status == "published"
    assert night(spark, folder).record.status == "published"


@pytest.mark.platform
@pytest.mark.parametrize("declared", [[], ["ratings.scale=[0,5]"]])
def test_the_repair_of_a_first_night_of_zeros_is_published(spark, tmp_path, declared):
    night(spark, tmp_path, *declared, ratings=RATINGS.assign(rating=0))
    assert night(spark, tmp_path, *declared).record.status == "published"


@pytest.mark.platform
def test_a_window_of_days_may_leave_all_its_pairs_behind(spark, tmp_path):
    tree = {"ratings": TREE["ratings"], "model": TREE["model"]}
    night(spark, tmp_path, tree=tree, ratings=RATINGS[:4500])
    assert night(spark, tmp_path, tree=tree, ratings=RATINGS[4500:]).record.status == "published"


@pytest.mark.platform
def test_rows_lost_for_any_reason_count_on_the_first_night(spark, tmp_path):
    future = RATINGS.timestamp.where(
        RATINGS.index % 3 > 0, RATINGS.timestamp + pd.Timedelta(days=40_000)
    )
    with pytest.raises(GateError, match=r"33% of the rows of \[ratings\] were set aside"):
        night(spark, tmp_path, ratings=RATINGS.assign(timestamp=future))


@pytest.mark.platform
def test_a_stopped_feed_is_rejected_and_the_report_dates_the_data(spark, folder):
    config, last = parse_config(TREE, ["warehouse.path=other"], folder), RATINGS.timestamp.max()
    for days in (-2, -1, 0, 1):
        run(spark, config, as_of=(last + pd.Timedelta(days=days)).isoformat())
    with pytest.raises(GateError, match="nothing new for 9 days"):
        run(spark, config, as_of=(last + pd.Timedelta(days=9)).isoformat())
    assert render_report(spark, config).html.count(f'"text">{last:%d %b %Y}<') == 3


@pytest.mark.parametrize("items", [3, slow(4500)])
def test_a_bot_that_owns_the_latest_rows_does_not_empty_the_hold_out(spark, tmp_path, items):
    tree = {"events": {"path": "ratings.csv"}, "model": TREE["model"]}
    result = night(spark, tmp_path, tree=tree, ratings=with_bot(RATINGS, 4500, items))
    assert result.record.details["held_out"].startswith("rows from")
    assert find(result.metrics, "most_popular", "ndcg").count > 200
    assert find(result.metrics, "weighted_rating", "rmse")  # on pseudo-ratings
    assert "RMSE" not in summary(result) and "rmse" not in result.record.details["gate"]["scores"]


@pytest.mark.platform
def test_where_all_late_users_are_new_the_model_is_still_measured(spark, tmp_path):
    once = RATINGS.assign(timestamp=pd.Timestamp("2020-01-01") + pd.to_timedelta(RATINGS.user, "D"))
    tree = {"ratings": TREE["ratings"]}
    result = night(spark, tmp_path, tree=tree, ratings=once)
    assert result.record.details["held_out"].startswith("a random")
    with pytest.raises(GateError, match="NDCG went from"):
        night(spark, tmp_path, "model.rank=1", "model.max_iter=1", tree=tree, ratings=once)


@pytest.mark.platform
def test_trust_that_is_dated_after_the_cut_does_not_reach_the_hold_out(spark, tmp_path):
    # Each late newcomer follows, later still, the user whose items they copy.
    copied = RATINGS[RATINGS.user < 40]
    last = RATINGS.timestamp.max()
    ratings = pd.concat([RATINGS, copied.assign(user=copied.user + 1000, timestamp=last)])
    early = GOOD["trust"].assign(timestamp=RATINGS.timestamp.min())
    late = pd.DataFrame({"truster": range(1000, 1040), "trustee": range(40), "timestamp": last})
    tree = {name: TREE[name] for name in ("ratings", "trust")}
    without, with_late = (
        night(spark, tmp_path, f"warehouse.path={name}", tree=tree, ratings=ratings, trust=trust)
        for name, trust in (("a", early), ("b", pd.concat([early, late])))
    )
    scores = [find(r.metrics, "trustsvd", "ndcg", "newcomers").value for r in (without, with_late)]
    assert scores[1] == pytest.approx(scores[0])


def test_an_input_that_is_replaced_during_the_run_is_published_as_it_was(spark, tmp_path):
    from trustrec_spark.job.progress import Progress

    class Replacing(Progress):
        def stage(self, name):
            if name == "continue":
                RATINGS[RATINGS.user < 20].to_parquet(tmp_path / "r.parquet")
            return super().stage(name)

    RATINGS.to_parquet(tmp_path / "r.parquet")
    config = parse_config({"ratings": {"path": "r.parquet"}, "model": TREE["model"]}, (), tmp_path)
    lists = run(spark, config, progress=Replacing()).table("recommendations")
    assert lists.select("user").distinct().count() == RATINGS.user.nunique()
