"""What is kept, merged or set aside, and that all of it is counted."""

import pandas as pd
import pytest
from click.testing import CliRunner

from trustrec_spark.cli import trustrec
from trustrec_spark.errors import InputError
from trustrec_spark.inputs import repeated

RATINGS = "user,item,rating\n1,10,5\n2,10,3\n3,11,4\n"


def rows(frame, *columns):
    return sorted(map(tuple, frame.select(*columns or frame.columns).collect()))


def test_ids_are_preserved_and_distinct(load):
    inputs = load(
        ratings=f"user,item,rating\n007,{2**40},1\n7,{2**40 + 1},2\n東京,{2**62},3\nNA,1,4\n",
        trust="7 8\n",
    )
    expected = [("007", 2**40), ("7", 2**40 + 1), ("NA", 1), ("東京", 2**62)]
    assert rows(inputs.ratings, "user", "item") == expected
    assert rows(inputs.trust) == [("7", "8", 1.0)]


def test_lookups_take_the_type_of_the_ratings(load, tmp_path):
    frame = pd.DataFrame({"user": ["1"], "item": [7], "rating": [1.0]}).astype({"item": "int32"})
    frame.to_parquet(tmp_path / "r.parquet")
    lists = {"allow": f"item\n7\n007\n{2**40}\n", "block": "", "exclude": "1,7\n"}
    inputs = load(ratings={"path": "r.parquet"}, lists=lists)
    assert (
        inputs.ratings.dtypes[:2] == inputs.exclude.dtypes == [("user", "string"), ("item", "int")]
    )
    assert (rows(inputs.allow), rows(inputs.block)) == ([(7,)], [])
    assert inputs.set_aside == {"lists.allow.unknown_id": 2}


def test_strays_and_unrated_values_are_set_aside_and_counted(load):
    stars = "user,item,rating\n" + "".join(f"{n},{n % 7},{n % 5 + 1}\n" for n in range(200))
    inputs = load(ratings=stars + "1,8,50\n1,9,-1\n1,10,0.5\n")
    assert (inputs.set_aside, inputs.counts["ratings"]) == ({"ratings.stray_rating": 2}, 201)
    assert inputs.values == "ratings from 0.5 to 5 (inferred)"

    marked = stars + "".join(f"{n},8,99\n" for n in range(100))
    with pytest.raises(InputError, match=r"'99' is off the scale .* `unrated`"):
        load(ratings=marked)
    inputs = load(
        ratings=(marked + "1,9,0\n", {"unrated": [99], "scale": [1, 10], "kind": "ratings"})
    )
    assert inputs.set_aside == {"ratings.unrated": 100, "ratings.stray_rating": 1}
    assert inputs.values == "ratings from 1 to 10 (declared)"


def test_a_stray_mean_in_the_catalogue_is_ignored_and_its_item_stays(load):
    means = "".join(f"{n},{3 + n % 20 / 10}\n" for n in range(100))
    inputs = load(ratings=RATINGS, items=f"item,mean_rating\n{means}100,45\n")
    assert inputs.set_aside == {"items.stray_mean_rating": 1}
    assert rows(inputs.items.where("item = 100")) == [(100, None)]


@pytest.mark.parametrize(("time", "expected"), [("timestamp", 1.0), ("other", 3.0)])
def test_a_pair_rated_twice(load, time, expected):
    inputs = load(ratings=f"user,item,rating,{time}\n1,1,1,2021-01-01\n1,1,5,2020-01-01\n2,1,4,\n")
    assert inputs.counts["ratings.repeated_pairs"] == 1
    latest = inputs.latest_ratings(inputs.ratings)
    assert rows(latest, "user", "rating") == [(1, expected), (2, 4.0)]


def test_unusable_rows_are_counted_by_reason_up_to_a_limit(load):
    bad = ",1,3,\nNaN,1,3,\n1,1,NaN,\n1,2,inf,\n1,3,good,\n1,4,3,soon\n"
    header, good = "user,item,rating,timestamp\n", [f"{u},9,3,2020-01-01\n" for u in range(200)]
    inputs = load(ratings=header + bad + "".join(good))
    assert inputs.counts["ratings"] == inputs.ratings.count() == 200
    assert inputs.set_aside == {
        "ratings.missing_id": 2,
        "ratings.bad_rating": 3,
        "ratings.bad_time": 1,
    }
    with pytest.raises(InputError, match=r"(?s)column `rating`: 'NaN' is not.*6 of 26 rows.*5%"):
        load(ratings=header + bad + "".join(good[:20]))


def test_the_future_is_set_aside_and_as_of_reruns_the_past(load):
    dates = ["1956-01-01", "2020-01-01", "2020-06-01", "2099-01-01"]
    events = "user,item,timestamp\n" + "".join(f"1,{i},{date}\n" for i, date in enumerate(dates))
    inputs = load(events=events)
    assert (rows(inputs.events, "item"), inputs.set_aside) == (
        [(0,), (1,), (2,)],
        {"events.future_time": 1},
    )
    trust = "truster,trustee,timestamp\n1,2,2019-01-01\n1,3,2020-03-01\n"
    past = load(events=events, trust=trust, as_of="2020-01-01")
    assert (rows(past.events, "item"), rows(past.trust, "trustee")) == ([(0,), (1,)], [(2,)])
    assert past.counts["events.after_as_of"] == 1
    with pytest.raises(InputError, match="--as-of needs a `timestamp`"):
        load(ratings=RATINGS, as_of="2020-01-01")


def test_event_counts_types_and_tags(load):
    events = "user,item,type,count,tags\n1,1,VIEW,3,a|b\n1,2,buy,,\n1,3,hide,1,\n1,4,share,1,\n"
    keys = {"weights": {"view": 1, "buy": 5, "hide": 0}, "max_set_aside": 0.3}
    items = "item,name,tag\n1,One,x\n1,One,y\n"
    inputs = load(events=(events, keys), items=items)
    assert rows(inputs.events, "item", "count", "tags") == [(1, 3.0, ["a", "b"]), (2, 5.0, None)]
    assert inputs.set_aside == {"events.zero_weight": 1, "events.unknown_type": 1}
    assert rows(inputs.items, "item", "name", "tags") == [(1, "One", ["x", "y"])]


def test_trust_loops_repeats_distrust_and_strangers(load):
    edges = "1 1 1\n1 2 1\n1 2 0.5\n1 2 -9\n2 3 -1\n3 1 0\n9 1 1\n3 2 1\n"
    inputs = load(ratings=RATINGS, trust=edges)
    assert rows(inputs.trust) == [(1, 2, 0.75), (3, 2, 1.0), (9, 1, 1.0)]
    assert inputs.set_aside == {"trust.self_loop": 1, "trust.not_positive": 3}
    assert (inputs.counts["trust.repeated_edges"], inputs.counts["trust.unknown_users"]) == (1, 1)
    mutual = load(ratings=RATINGS, trust=(edges, {"mutual": True}))
    assert rows(mutual.trust, "truster", "trustee") == [(1, 2), (1, 9), (2, 1), (3, 2), (9, 1)]


def test_distrust_alone_is_no_trust(load):
    assert load(ratings=RATINGS, trust="1,2,-1\n").trust is None


def test_trust_that_matches_no_user(load):
    with pytest.raises(InputError, match=r"(?s)ids in \[trust\]: 'u1'.*ids of users: +'1', '2'"):
        load(ratings=RATINGS, trust="truster,trustee\nu1,u2\n")


def test_check_prints_what_the_inputs_hold(spark, tmp_path):
    (tmp_path / "r.csv").write_text(RATINGS)
    (tmp_path / "t.csv").write_text("1,2\n2,2\n")
    (tmp_path / "c.toml").write_text('[ratings]\npath = "r.csv"\n[trust]\npath = "t.csv"\n')
    output = CliRunner().invoke(trustrec, ["check", str(tmp_path / "c.toml")]).output
    for fact in (
        "3 rows",
        "ratings from 3 to 5 (inferred)",
        "50.000%",
        "2 of 3 users",
        "1 trust.self_loop",
    ):
        assert fact in output
    assert not (tmp_path / "warehouse").exists()


def test_repeats_of_a_large_input_are_found_in_buckets(spark, monkeypatch):
    monkeypatch.setattr(repeated, "_BUCKET_ROWS", 100)
    monkeypatch.setattr(repeated, "_MOST_ON_DRIVER", 0)
    ratings = spark.range(500, numPartitions=3).selectExpr(
        "id % 410 AS user", "'a' AS item", "double(id) AS rating", "id AS timestamp"
    )
    assert repeated.count_repeats(ratings, 500) == 90
