"""The kind of feedback and its strays, on columns such as people have."""

import numpy as np
import pandas as pd
import pytest

from trustrec_spark.data.inference import Histogram, ValueRule


def columns(size, seed=0):
    rng = np.random.default_rng(seed)

    def choice(values, *weights):
        return rng.choice(values, size, p=np.array(weights) / sum(weights)).astype(float)

    return {
        "stars": ("ratings", choice([1, 2, 3, 4, 5], 6, 11, 27, 34, 22)),
        "kind stars": ("ratings", choice([1, 2, 3, 4, 5], 0.05, 0.2, 3, 17, 80)),
        "harsh stars": ("ratings", choice([1, 2, 3, 4, 5], 10, 30, 40, 19, 1)),
        "half stars": ("ratings", choice(np.arange(1, 11) / 2, 1, 3, 2, 7, 4, 20, 10, 29, 8, 15)),
        "percent": ("ratings", np.clip(rng.normal(70, 15, size), 0, 100).round()),
        "slider": ("ratings", np.clip(rng.normal(1, 5, size), -10, 10).round(2)),
        "signed steps": ("ratings", choice([-2, -1, 1, 2], 5, 10, 50, 35)),
        "scores": ("ratings", rng.normal(3, 1, size)),
        "shares": ("ratings", rng.beta(3, 3, size)),
        "plays": ("counts", rng.geometric(0.4, size).astype(float)),
        "views": ("counts", rng.geometric(0.93, size).astype(float)),
        "listens": ("counts", np.ceil(rng.lognormal(5.5, 1.4, size))),
        "hours": ("counts", rng.lognormal(1.5, 2, size).round(1)),
        "clicks": ("likes", choice([0, 1], 9, 1)),
        "thumbs": ("likes", choice([-1, 1], 3, 7)),
        "thumbs and skips": ("likes", choice([-1, 0, 1], 2, 5, 3)),
    }


def inferred(values, **declared):
    values = np.array(values, float)
    rule = ValueRule(**declared).completed(Histogram.of(values))
    return rule.kind, sorted(values[rule.is_stray(values)])


@pytest.mark.parametrize("name", columns(1))
@pytest.mark.parametrize("size", [300, 3_000, 100_000])
def test_clean_columns_have_their_kind_and_no_strays(name, size):
    for seed in range(10):
        kind, values = columns(size, seed)[name]
        assert inferred(values) == (kind, []), seed


@pytest.mark.parametrize(
    ("name", "odd"),
    [
        *(("stars", [odd]) for odd in (6, 7, 10, 50, 99, 1e9, -1, -999)),
        ("stars", [99] * 1000),
        ("stars", [-1] * 1000),
        ("stars", [-1, -5, 11, 50, 99]),
        ("stars", [10, 20, 30, 40, 50] * 20),
        ("kind stars", [50]),
        ("harsh stars", [50, -1]),
        ("half stars", [-1, 45]),
        ("percent", [-1, 999]),
        ("slider", [99] * 1500),
        ("slider", [-999] * 500),
        ("signed steps", [99]),
        ("scores", [-999, 9999]),
        ("shares", [-1, 50]),
        *((name, [-1]) for name in ("plays", "views", "listens", "hours")),
        ("plays", [-1, -2, -3] * 50),
        ("clicks", [2]),
        ("clicks", [-99, 50]),
        ("thumbs and skips", [5]),
    ],
)
def test_odd_values_are_strays_and_leave_the_kind_as_it_is(name, odd):
    kind, values = columns(5000)[name]
    assert inferred([*values, *odd]) == (kind, sorted(odd))


@pytest.mark.parametrize(
    ("name", "rare"),
    [
        ("stars", [0.5, 4.5]),
        ("kind stars", [0.5]),
        ("percent", [0]),
        *((name, [1e7]) for name in ("plays", "views", "listens", "hours")),
        ("plays", [0]),
        ("clicks", [0.5]),
        ("clicks", [-1]),
    ],
)
def test_rare_but_real_values_stay_and_do_not_move_the_usual_range(name, rare):
    kind, values = columns(5000)[name]
    assert inferred([*values, *rare]) == (kind, [])
    rule, both = ValueRule(kind), np.append(values, rare)
    floor, cap = rule.usual_range(Histogram.of(both), both.min(), both.max())
    if kind == "counts":
        assert cap <= 100 * values.max()
    else:
        assert floor >= values.min()


def test_what_is_declared_holds():
    stars = columns(5000)["stars"][1]
    assert inferred([*stars, 50], kind="counts") == ("counts", [])
    assert inferred([*stars, 9, 50], scale=(1, 10)) == ("ratings", [50])
    harsh = [1] * 900 + [2, 3, 4, 5] * 25
    assert inferred([*harsh, 50], kind="ratings") == ("ratings", [50])


@pytest.mark.parametrize("values", [[3], [0, 0], [-1, -1], [1, 5], [-5, -4, -3], [1, 2, 3, 900]])
def test_a_few_values_are_all_real(values):
    assert inferred(values)[1] == []


@pytest.mark.parametrize(
    ("file", "column", "kind"),
    [
        ("filmtrust/ratings", "rating", "ratings"),
        ("ciao/ratings", "rating", "ratings"),
        ("ml1m/events", "rating", "ratings"),
        ("lastfm/ratings", "plays", "counts"),
        ("retail/events", "quantity", "counts"),
    ],
)
def test_public_data(public_data, file, column, kind):
    values = pd.read_parquet(public_data / f"{file}.parquet")[column]
    for size in (500, 5000, len(values)):
        assert inferred(values.sample(size, random_state=0)) == (kind, [])
