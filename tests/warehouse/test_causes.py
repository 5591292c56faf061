"""The terminal may show a user's value. The log may not."""

import pytest
from pyspark.sql import functions as F

from trustrec_spark.config.loading import parse_config
from trustrec_spark.errors import InputError
from trustrec_spark.inputs.load import load_inputs
from trustrec_spark.inputs.reading import explained
from trustrec_spark.warehouse.causes import describe

RATINGS = "user,item,rating\n4711,1,5\n4712,2,3\n"


def logged(site, action):
    with pytest.raises(Exception, match=r"alice|4711"), site.open().begin("1"):
        action()
    cause = site.open().history()[0].cause
    assert "alice" not in cause and "4711" not in cause
    return cause


@pytest.mark.parametrize(
    ("files", "useful"),
    [
        ({"ratings": RATINGS + "1,1,alice\n"}, "1 of 3 rows are unusable (bad_rating 1)"),
        ({"ratings": RATINGS + "1,1,o'alice\n"}, "column `rating`: <value> is not a finite number"),
        ({"ratings": RATINGS, "trust": "truster,trustee\n8,9\n"}, "No id in [trust] is a user"),
        ({"ratings": f"alice{'x' * 80}4711\n" * 3}, "[ratings] has no"),
    ],
)
def test_examples_from_an_input_stay_out(site, tmp_path, files, useful):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    config = parse_config(
        {name: {"path": name, "format": "csv"} for name in files}, folder=tmp_path
    )

    def load():
        with load_inputs(site.spark, config):
            pass

    assert useful in logged(site, load)


@pytest.mark.parametrize("wrapped", [False, True])
def test_of_sparks_message_only_the_codes_stay(site, wrapped):
    rows = site.spark.range(1).select(F.raise_error(F.concat(F.lit("bad alice"), "id")))
    action = explained("ratings", site.config)(rows.collect) if wrapped else rows.collect
    assert "[USER_RAISED_EXCEPTION]" in logged(site, action)


def test_of_a_python_error_only_the_type_and_place_stay(site):
    cause = logged(site, lambda: site.open().begin(kind="alice!").__enter__())
    assert cause.startswith("ValueError: at warehouse/warehouse.py:")


def test_numbers_stay_only_as_counts():
    error = InputError("Item 4711 has the rating -1.5e+20. 12 of the 1,000 ratings are odd.")
    assert describe(error) == (
        "InputError: Item <value> has the rating <value>. 12 of the 1,000 ratings are odd."
    )
