import math

import numpy as np
import pandas as pd
import pytest

from trustrec_spark.config.schema import GateConfig
from trustrec_spark.errors import GateError
from trustrec_spark.pipeline import gate

ITEMS = 500


def draw(seed, rows=6000):
    random = np.random.default_rng(seed)
    popularity = 1 / np.arange(5, ITEMS + 5)
    items = random.choice(ITEMS, rows, p=popularity / popularity.sum())
    return pd.DataFrame({"user": random.integers(0, 400, rows), "item": items}).drop_duplicates()


@pytest.fixture(scope="module")
def gather(spark):
    def evidence(pairs, ndcg=0.3, score="1D", listed=2):
        lists = spark.sql(f"SELECT {score} AS score, 3D AS predicted_rating FROM range({listed})")
        scores = {"ndcg": (ndcg, 2000), "rmse": (0.9, 5000)}
        return gate.gather(spark.createDataFrame(pairs), lists, {"ratings": len(pairs)}, scores)

    return evidence


@pytest.fixture(scope="module")
def before(gather):
    return gather(draw(0))


def said(now, before):
    return " ".join(gate.objections(now, before, GateConfig()))


def test_ordinary_nights_pass(gather, before):
    assert said(gather(pd.concat([draw(0)[500:], draw(1, 3000)]), ndcg=0.24), before) == ""
    assert said(gather(draw(0).astype(str)), before) == ""  # the same ids as text
    assert said(gather(draw(2), ndcg=0.29), before) == ""  # all new pairs of the same kind


def test_a_half_empty_input_is_stopped(gather, before):
    assert "`ratings` shrank" in said(gather(draw(0)[::2]), before)


def test_renumbered_items_are_stopped_though_no_metric_moves(gather, before):
    renumbered = draw(0).assign(item=np.random.default_rng(0).permutation(ITEMS)[draw(0).item])
    assert "Other items are popular now" in said(gather(renumbered), before)


def test_a_shuffled_item_column_is_stopped_by_a_fall_that_would_else_pass(gather, before):
    shuffled = draw(0).assign(item=np.random.default_rng(0).permutation(draw(0).item))
    assert "are ids mixed up? NDCG went from 0.3000 to 0.2400" in said(
        gather(shuffled, 0.24), before
    )


@pytest.mark.parametrize("score", ["double('nan')", "double('-inf')", "double(NULL)"])
def test_scores_that_are_not_finite_are_stopped_even_on_the_first_night(gather, score):
    assert "2 of 2 listed items" in said(gather(draw(0, 20), score=score), None)


def test_empty_lists_are_stopped(gather):
    assert said(gather(draw(0, 20), listed=0), None) == "The lists are empty."


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"ndcg": (0.15, 2000)}, "NDCG went from 0.3000 to 0.1500."),
        ({"ndcg": (0.15, 20)}, ""),
        ({"rmse": (1.3, 5000)}, "RMSE went from 0.9000 to 1.3000."),
        ({"rmse": (1.3, 10)}, ""),
        ({"rmse": (math.nan, 5000)}, "RMSE is not finite."),
        ({"rmse": (None, 0)}, ""),
    ],
)
def test_a_fall_counts_only_beyond_noise(before, scores, expected):
    assert said(before.model_copy(update={"scores": scores}), before) == expected


@pytest.mark.parametrize("users", [10, 50, 300])
def test_sampling_noise_almost_never_trips_it(before, users):
    random = np.random.default_rng(users)

    def night():
        ndcg = (random.random(users) < 0.2) * random.uniform(0.3, 1, users)
        errors = random.normal(size=3 * users)
        scores = {"ndcg": (ndcg.mean(), users), "rmse": (np.sqrt(np.mean(errors**2)), 3 * users)}
        return before.model_copy(update={"scores": scores})

    assert sum(bool(said(night(), night())) for _ in range(500)) <= 1


def test_a_stopped_run_is_recorded_and_force_publishes(site, before):
    def night(run_id, evidence, force=False):
        with site.open().begin(run_id) as run:
            site.fill(run)
            gate.decide(run, evidence, GateConfig(), force)

    small = before.model_copy(update={"sizes": {"ratings": 100}})
    night("1", before)
    with pytest.raises(GateError, match="Readers still see run 1"):
        night("2", small)
    assert site.shown() == "1"
    night("2", small, force=True)
    assert site.statuses() == [("1", "published"), ("2", "rejected"), ("2", "published")]
    assert "shrank" in site.open().published().cause
