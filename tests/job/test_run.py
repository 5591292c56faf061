"""The whole job, on small files that hold the awkward cases."""

import math
from html import escape

import pandas as pd
import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.errors import GateError, InputError
from trustrec_spark.evaluation.metrics import find
from trustrec_spark.job.run import run
from trustrec_spark.job.summary import list_lines, summary
from trustrec_spark.models.checkpoint import Checkpoint
from trustrec_spark.tools.reporting import add_names, as_dicts, report
from trustrec_spark.tools.show import show
from trustrec_spark.tools.synthetic import Synthetic
from trustrec_spark.warehouse.warehouse import Warehouse

WORLD = Synthetic(users=300, items=90, topics=5)
ODD_IDS = {"1": "007", "2": "日本語", "3": str(2**40)}
ITEMS = [ODD_IDS.get(str(item), str(item)) for item in range(WORLD.items)]
BLOCKED, SCRIPT = "11", "<script>alert(1)</script>"
TREE = {
    "ratings": {"path": "ratings.csv"},
    "trust": {"path": "trust.csv"},
    "items": {"path": "items.csv"},
    "lists": {"n": 5, "block": {"path": "block.csv"}, "max_per_category": 2, "similar_items": 2},
}


def with_odd_ids(table, *columns):
    rows = table.to_pandas()
    return rows.assign(**{name: rows[name].astype(str).replace(ODD_IDS) for name in columns})


@pytest.fixture(scope="module")
def ratings():
    rows = with_odd_ids(WORLD.table("ratings", 4000), "user", "item")
    first, last = rows.timestamp.min(), rows.timestamp.max()
    extra = [
        *(("saw all", item, 3.0, first) for item in ITEMS),
        ("twice", "rare", 1.0, first),
        ("twice", "rare", 5.0, last),
        ("saw all", "rare", 5.0, first),
        ("only held out", "only held out", 4.0, last),
        ("saw all", "only held out", 4.0, last),
    ]
    return pd.concat([rows, pd.DataFrame(extra, columns=rows.columns)], ignore_index=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ratings):
    folder = tmp_path_factory.mktemp("job")
    trust = with_odd_ids(WORLD.table("trust", 2000), "truster", "trustee")
    trust.loc[len(trust)] = ["no history", "007"]
    trust.loc[len(trust)] = ["007", "only trusted"]
    names = [f"{SCRIPT} {item}" for item in ITEMS]
    files = {
        "ratings": ratings,
        "empty": ratings[:0],
        "trust": trust,
        "items": pd.DataFrame({"item": ITEMS, "name": names, "category": WORLD.item_topics}),
        "block": pd.DataFrame({"item": [BLOCKED]}),
    }
    for name, rows in files.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return folder


def configured(folder, *overrides):
    return parse_config(TREE, overrides, folder)


@pytest.fixture(scope="module")
def first(spark, folder):
    return run(spark, configured(folder, "evaluation.trust_gain=true"), run_id="first")


def pandas(result, name):
    table = result.table(name)
    return pd.DataFrame(table.collect(), columns=table.columns)


def test_lists_are_full_unseen_and_controlled_and_keep_every_id(first, ratings):
    lists = pandas(first, "recommendations")
    assert list(lists) == ["user", "rank", "item", "score", "predicted_rating", "source", "run_id"]
    assert set(lists.user) == set(ratings.user) - {"saw all"} | {"no history", "only trusted"}
    assert {"007", "7", "日本語", str(2**40)} <= set(lists.user)
    assert set(lists.groupby("user").size()) == {5}
    assert lists.merge(ratings, on=["user", "item"]).empty
    assert BLOCKED not in set(lists.item)
    category = lists.item.map(dict(zip(ITEMS, WORLD.item_topics, strict=True)))
    assert lists.groupby(["user", category]).size().max() == 2
    sources = lists.groupby("user").source.first()
    assert list(sources[["007", "no history", "only trusted"]]) == ["model", "trust", "fallback"]
    assert lists.predicted_rating.between(1, 5).all()


def test_the_other_tables(first, ratings):
    items = pandas(first, "item_ratings").set_index("item")
    assert set(items.index) == set(ratings.item)
    assert list(items.loc["rare", ["votes", "mean_rating"]]) == [2, 5]  # the latest of two counts
    assert first.record.input_counts["ratings.repeated_pairs"] == 1
    assert "repeated pairs 1" in summary(first)
    assert pandas(first, "pseudo_ratings").empty
    similar = pandas(first, "similar_items")
    assert set(similar.groupby("item").size()) == {2}
    assert BLOCKED not in set(similar.similar_item)
    assert "ratings from 1 to 5 (inferred)" in summary(first)


def test_metrics_are_finite_and_show_what_the_model_and_trust_add(first):
    metrics = pandas(first, "metrics")
    assert all(map(math.isfinite, metrics.value))
    assert set(metrics.segment) == {"all", "newcomers", "light", "heavy"}
    value = metrics.set_index(["model", "segment", "metric"]).value
    assert value["trustsvd", "all", "ndcg"] > value["most_popular", "all", "ndcg"]
    assert value["trustsvd", "all", "rmse"] < value["weighted_rating", "all", "rmse"]
    assert value["trustsvd", "all", "fallback_share"] > 0
    gain = find(first.metrics, "trust_gain", "ndcg", "newcomers")
    with_trust, without = (value[m, "newcomers", "ndcg"] for m in ("trustsvd", "trustsvd_no_trust"))
    assert gain.low < gain.value == pytest.approx(with_trust - without)
    assert value["trustsvd", "all", "ndcg"] > value["trending", "all", "ndcg"]
    assert first.record.details["fallback"] == "trending"
    signals = {name.removeprefix("gain_from_") for name in metrics.model if "gain_from_" in name}
    assert signals == {"trending", "factors", "audience", "neighbours", "content", "trust"}
    assert "Factors" not in summary(first)  # a gain is no model of the table


def test_the_report_keeps_names_as_text(spark, folder, first):
    page = report(spark, configured(folder), "first")
    assert escape(SCRIPT) in page.html
    assert "<script" not in page.html
    assert "<script" not in page._repr_html_()
    assert first.record.details["verdict"][0] in page.html
    assert "What each signal added" in page.html
    assert "<th>RMSE</th><th>MAE</th>" in page.html


def test_show_gives_history_list_and_reasons(spark, folder, first, ratings):
    user = str(2**40)
    history, listed = show(spark, configured(folder), user).split("\n\n")
    assert f"user {user}: {sum(ratings.user == user)} items" in history
    published = Warehouse(spark, configured(folder)).read("recommendations")
    items = [row.item for row in published.where(f"user = '{user}'").orderBy("rank").collect()]
    assert [line.split()[2] for line in listed.splitlines()[1:]] == items
    assert all(line.endswith(")") for line in listed.splitlines()[1:])
    assert f"goes with {SCRIPT}" in listed


def test_a_retry_and_an_empty_input_leave_the_published_run(spark, folder, first):
    before = Warehouse(spark, configured(folder)).published().key
    assert run(spark, configured(folder), run_id="first").already_published
    with pytest.raises(InputError, match="no rows"):
        run(spark, configured(folder, "ratings.path=empty.csv"))
    warehouse = Warehouse(spark, configured(folder))
    assert warehouse.published().key == before
    assert warehouse.history()[-1].status == "failed"
    assert "no rows" in warehouse.history()[-1].cause


def test_a_warm_start_takes_fewer_rounds_and_gains_nothing_from_held_out_rows(spark, folder, first):
    second = run(spark, configured(folder))
    assert second.record.details["start"] == "warm, from first"
    assert len(second.record.details["rounds"]) < len(first.record.details["rounds"])
    for metric in ("ndcg", "rmse"):
        cold, warm = (find(result.metrics, "trustsvd", metric) for result in (first, second))
        assert warm.value == pytest.approx(cold.value, abs=cold.std_error)


def test_only_the_published_ranker_learns_from_the_held_out_rows(first):
    measured, published = (
        Checkpoint.from_frame(first.table(name)).weights["factors"][0]
        for name in ("hold_out_checkpoint", "checkpoint")
    )
    assert measured[0] > 0
    assert published[0] > 0
    assert (measured != published).all()


@pytest.mark.platform
def test_a_much_smaller_past_night_is_recorded_but_not_published(spark, folder, first, ratings):
    config = configured(folder, "model.name=weighted_rating", "lists.similar_items=0")
    with pytest.raises(GateError, match="shrank"):
        run(spark, config, as_of=ratings.timestamp.quantile(0.3).isoformat())
    rejected = Warehouse(spark, config).history()[-1]
    assert rejected.status == "rejected"
    assert rejected.input_counts["ratings"] == pytest.approx(0.3 * len(ratings), abs=2)


@pytest.mark.platform
def test_an_absurd_step_size_is_taken_back(spark, folder, first, tmp_path):
    config = configured(folder, "model.step_size=1e6", f"warehouse.path={tmp_path}")
    result = run(spark, config)
    ours, usual = (find(each.metrics, "trustsvd", "rmse").value for each in (result, first))
    assert ours < 1.1 * usual


@pytest.mark.platform
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([(u, i, 0) for u in range(9) for i in range(9) if u != i], id="all zero"),
        pytest.param([(1, i, i % 5) for i in range(20)], id="one user"),
        pytest.param([(u, 1, u % 5) for u in range(20)], id="one item"),
        pytest.param([(1, 1, 4)], id="one row"),
    ],
)
def test_degenerate_ratings_give_finite_tables(spark, tmp_path, rows):
    pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(tmp_path / "r.csv", index=False)
    tree = {"ratings": {"path": "r.csv"}, "lists": {"keep_seen": True}}
    config = parse_config(tree, folder=tmp_path)
    result = run(spark, config)
    lists = pandas(result, "recommendations")
    assert set(lists.user) == {user for user, _, _ in rows}
    numbers = [*lists.score, *lists.predicted_rating, *(row.value for row in result.metrics)]
    assert all(map(math.isfinite, numbers))
    assert result.record.details["verdict"][0] in report(spark, config).html


@pytest.mark.platform
def test_events_alone_with_a_neighbourhood_model(spark, tmp_path):
    events = WORLD.table("events", 4000).to_pandas()
    events.to_parquet(tmp_path / "events.parquet")
    tree = {
        "events": {"path": "events.parquet"},
        "model": {"name": "wsrec"},
        "evaluation": {"compare": ["trustsvd"]},
    }
    config = parse_config(tree, folder=tmp_path)
    result = run(spark, config)
    models = {row.model for row in result.metrics}
    assert models == {"wsrec", "trustsvd", "weighted_rating", "most_popular", "trending"}
    assert find(result.metrics, "wsrec", "rmse")
    assert list(result.record.details["headline"]) == ["ndcg"]
    assert "MAE" not in summary(result) + report(spark, config).html
    assert len(pandas(result, "pseudo_ratings")) == len(events.drop_duplicates(["user", "item"]))
    assert pandas(result, "recommendations").merge(events, on=["user", "item"]).empty


@pytest.mark.platform
def test_the_fallback_is_the_baseline_that_did_better_on_the_hold_out(spark, tmp_path):
    # Item 0 is the most rated, also lately, and item 1 the best rated. Newcomers all take item 1.
    early = [(user, 0, 2, "2020-01-02") for user in range(40)]
    early += [(user, 1, 5, "2020-01-01") for user in range(39)]
    early += [(0, item, 3, "2020-01-03") for item in range(2, 14)]
    late = [(user, 1, 5, "2020-02-01") for user in range(100, 122)]
    columns = ["user", "item", "rating", "timestamp"]
    pd.DataFrame(early + late, columns=columns).to_csv(tmp_path / "r.csv", index=False)
    (tmp_path / "trust.csv").write_text("truster,trustee\n0,200\n")
    config = parse_config(
        {"ratings": {"path": "r.csv"}, "trust": {"path": "trust.csv"}}, [], tmp_path
    )
    result = run(spark, config)
    assert result.record.details["fallback"] == "weighted_rating"
    assert find(result.metrics, "trustsvd", "ndcg", "newcomers").value == 1
    assert "(well rated)" in show(spark, config, "200")


@pytest.mark.platform
@pytest.mark.parametrize("keep_seen", [False, True])
def test_show_works_out_the_reasons_that_a_run_would_publish(spark, tmp_path, keep_seen):
    for name, count in (("events", 5000), ("trust", 1500)):
        WORLD.table(name, count).to_pandas().to_parquet(tmp_path / f"{name}.parquet")
    tree = {name: {"path": f"{name}.parquet"} for name in ("events", "trust")}
    config = parse_config(
        tree | {"lists": {"keep_seen": keep_seen, "reasons": "counts"}}, [], tmp_path
    )
    result = run(spark, config)
    assert bool(find(result.metrics, "gain_from_repeats", "ndcg")) == keep_seen
    lists = result.table("recommendations")
    rows = as_dicts(lists.where("user = 5").orderBy("rank"))
    add_names(result.warehouse, result.record, rows)
    with result.warehouse.begin("without reasons") as later:
        later.record.details = result.record.details
        later.write("recommendations", lists.select(lists.columns[:6]))
        later.write("checkpoint", result.table("checkpoint"), False)
        later.publish()
    assert show(spark, config, "5").splitlines()[-10:] == list_lines(rows)


@pytest.mark.platform
@pytest.mark.parametrize(
    ("name", "timed"),
    [("trustsvd", "ratings"), ("trustsvd", "events"), ("trending", "events"), ("trending", None)],
)
def test_ratings_and_events_with_times_missing(spark, tmp_path, name, timed):
    for feed in ("ratings", "events"):
        rows = WORLD.table(feed, 3000).to_pandas()
        rows["timestamp"] = rows.timestamp.where(rows.index % 10 > 0)
        rows = rows if feed == timed else rows.drop(columns="timestamp")
        rows.to_parquet(tmp_path / f"{feed}.parquet")
    pd.DataFrame({"item": [1000], "name": ["New"]}).to_parquet(tmp_path / "items.parquet")
    pd.DataFrame({"item": [1, 1000]}).to_parquet(tmp_path / "allow.parquet")
    tree = {feed: {"path": f"{feed}.parquet"} for feed in ("ratings", "events", "items")}
    tree["lists"] = {"allow": {"path": "allow.parquet"}}
    config = parse_config(tree, [f"model.name={name}"], tmp_path)
    result = run(spark, config)
    assert result.record.details["fallback"] == ("trending" if timed else "popular")
    assert all(math.isfinite(row.value) for row in result.metrics)
    lists = pandas(result, "recommendations")
    assert set(lists.item) == ({1, 1000} if name == "trustsvd" else {1})
    assert result.record.details["verdict"][0] in report(spark, config).html
