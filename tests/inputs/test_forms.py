"""The same data, as people and programs save it."""

import gzip
import json

import pandas as pd
import pytest
from pyspark.sql import functions as F

from trustrec_spark.errors import InputError

JAN_31, FEB_1 = 1_706_659_200, 1_706_745_600
CLEAN = "user,item,rating,timestamp\nZoë,10,4.5,2024-01-31\nbob,11,3,2024-02-01\n"
EXPECTED = [("Zoë", 10, 4.5, JAN_31), ("bob", 11, 3.0, FEB_1)]


def rows(frame):
    if "timestamp" in frame.columns:
        frame = frame.withColumn("timestamp", F.col("timestamp").cast("long"))
    return sorted(map(tuple, frame.collect()))


FORMS = {
    "european spreadsheet": (
        "\ufeffRatings export;;;\r\n;;;\r\nUSER;Item ;Rating;TimeStamp\r\n"
        "Zoë;10;4,5;31.01.2024\r\n\r\nbob;11;3;01.02.2024\r\nTotal;21;7,5;\r\n;;;\r\n"
    ),
    "american spreadsheet": (
        'timestamp,"rating",note,item,user\n1/31/2024 12:00 AM,4.5,"a\nb, ""c""",10, Zoë\n'
        "2/1/2024 12:00:00 AM,3,,11,bob"
    ),
    "movielens 1m": f"Zoë::10::4.5::{JAN_31}\nbob::11::3::{FEB_1}000\n",
    "aligned": "Zoë  10  4.5 2024-01-31T01:00:00+01:00\n bob 11  3   2024/02/01\n",
    "padded": CLEAN.replace("bob,", "bob\0,\u00a0"),
    "latin-1": CLEAN.encode("latin-1"),
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_file_equals_the_clean_one(load, form):
    inputs = load(ratings=FORMS[form])
    assert rows(inputs.ratings) == EXPECTED
    assert inputs.set_aside == {}


def test_a_folder_of_unlike_files_and_a_glob(load, tmp_path):
    folder = tmp_path / "exports [2]"
    (folder / "later").mkdir(parents=True)
    (folder / "a.csv.gz").write_bytes(gzip.compress(CLEAN.rpartition("bob")[0].encode()))
    (folder / "later" / "b.csv").write_text("item;user;timestamp;rating\n11;bob;2024-02-01;3\n")
    (folder / "empty.csv").touch()
    assert rows(load(ratings={"path": folder.name}).ratings) == EXPECTED
    assert rows(load(ratings={"path": "exports*/*.gz"}).ratings) == EXPECTED[:1]
    (folder / "c.json").write_text("{}")
    with pytest.raises(InputError, match="files of different kinds"):
        load(ratings={"path": folder.name})


def test_many_files_must_share_their_header(load, tmp_path):
    for index in range(20):
        (tmp_path / f"part{index:02}.csv").write_text(f"user,item,rating\n{index},1,5\n")
    assert load(ratings={"path": "part*"}).counts["ratings"] == 20
    (tmp_path / "part99.csv").write_text("item,user,rating\n1,99,5\n")
    with pytest.raises(InputError, match="same columns in the same order"):
        load(ratings={"path": "part*", "max_set_aside": 1})


def test_json_lines_and_parquet(load, tmp_path):
    records = [dict(zip(("User", "item", "rating", "at"), row, strict=True)) for row in EXPECTED]
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, records)))
    pd.DataFrame(records).astype({"item": float}).to_parquet(tmp_path / "r.parquet")
    for path in ("r.jsonl", "r.parquet"):
        assert (
            rows(load(ratings={"path": path, "columns": {"timestamp": "at"}}).ratings) == EXPECTED
        )


def test_names_are_never_sql(load, spark):
    names = ["user`s id", 'it"em.x', "r; DROP TABLE t --"]
    spark.createDataFrame([(1, 2, 3.0)]).toDF(*names).createOrReplaceTempView("`my ``ratings'`")
    columns = dict(zip(("user", "item", "rating"), names, strict=True))
    inputs = load(ratings={"table": "my `ratings'", "columns": columns})
    assert rows(inputs.ratings) == [(1, 2, 3.0)]


def test_positions_and_date_parts(load):
    columns = {"item": 1, "user": 2, "day": 3, "month": 4, "year": 5}
    assert rows(load(events=("7 1 31 1 2024\n", {"columns": columns})).events) == [(1, 7, JAN_31)]


@pytest.mark.parametrize(
    ("value", "keys", "expected"),
    [
        ("01/02/2024", {"date_order": "dmy"}, FEB_1),
        ("20240201", {"timestamp_format": "yyyyMMdd"}, FEB_1),
        ("45323", {"timestamp_format": "spreadsheet"}, FEB_1),
    ],
)
def test_ambiguous_times_need_their_setting(load, value, keys, expected):
    content = f"user,item,timestamp\n1,2,{value}\n"
    with pytest.raises(
        InputError, match=rf"(?s)\[events\] column `timestamp`.*{value}.*{min(keys)}"
    ):
        load(events=content)
    assert rows(load(events=(content, keys)).events) == [(1, 2, expected)]


def test_an_ambiguous_number_needs_its_setting(load):
    content = "user;item;count\n1;2;1.234\n"
    with pytest.raises(InputError, match=r"(?s)`count` holds '1.234'.*decimal ="):
        load(events=content)
    assert rows(load(events=(content, {"decimal": ","})).events) == [(1, 2, 1234.0)]


def test_text_that_stops_being_utf8_after_the_sample(load):
    content = ("user,item\n" + "ann,1\n" * 6000 + "Zoë’s,2\n").encode("cp1252")
    with pytest.raises(InputError, match='encoding = "windows-1252"'):
        load(events=content)
    assert rows(load(events=(content, {"encoding": "windows-1252"})).events)[0] == ("Zoë’s", 2)


@pytest.mark.parametrize(
    ("ratings", "message"),
    [
        ({"path": "absent.csv"}, "path does not exist: .*absent.csv"),
        ({"table": "absent"}, "cannot be read: .*`absent` cannot be found"),
        (("PAR1 torn", {"format": "parquet"}), "cannot be read: .*[Pp]arquet"),
        (b"PK\x03\x04rest", "Save it as CSV"),
        ("userId,movieId,rating\n1,2,3\n", "no column `user`. Its columns: 'userId', 'movieId'"),
        ("user,item,rating\n1,2,3,5\n", "more cells than the header"),
        ("user,item,rating\n1.09951E+12,2,3\n", "a spreadsheet has reformatted"),
        ("user,item,rating\n1,2,3\n\uff11,4,3\n", "typed in wide digits"),
        ("user,item,rating\n", "has no rows"),
        ("", "has no rows"),
    ],
)
def test_errors_are_short_and_name_the_cause(load, ratings, message):
    with pytest.raises(InputError, match=rf"^\[ratings\] .*{message}") as error:
        load(ratings=ratings)
    assert len(str(error.value).splitlines()) <= 2


def test_a_torn_json_line_is_counted(load):
    content = '{"user": 1, "item": 2}\n{"user": 1, "it\n'
    inputs = load(events=(content, {"format": "json", "max_set_aside": 0.5}))
    assert (rows(inputs.events), inputs.set_aside) == ([(1, 2)], {"events.bad_json": 1})
    with pytest.raises(InputError, match="not one whole JSON object"):
        load(events=(content, {"format": "json"}))
