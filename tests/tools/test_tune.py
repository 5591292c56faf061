import pandas as pd
import pytest
from pyarrow import parquet

from trustrec_spark import TrustSVD
from trustrec_spark.config.loading import dump_config, load_config, parse_config
from trustrec_spark.errors import ConfigError
from trustrec_spark.tools.synthetic import Synthetic
from trustrec_spark.tools.tune import tune

WORLD = Synthetic(users=300, items=90, topics=5)


def configured(folder, model, **settings):
    parquet.write_table(WORLD.table("ratings", 4000), folder / "ratings.parquet")
    tree = {"ratings": {"path": "ratings.parquet"}, "model": model, "tune": settings}
    return parse_config(tree, folder=folder)


def test_a_grid_mends_a_bad_setting_and_packs_once_per_fold(spark, tmp_path, monkeypatch):
    packed, sizes = TrustSVD.packed, []

    def counting(self, rows, **options):
        sizes.append(rows.count())
        return packed(self, rows, **options)

    monkeypatch.setattr(TrustSVD, "packed", counting)
    config = configured(
        tmp_path,
        {"reg_param": 1e4},
        search="grid",
        metric="rmse",
        validation="kfold",
        folds=2,
        space={"reg_param": [1]},
    )
    tuning = tune(spark, config)

    assert tuning.best.value < tuning.trials[0].value
    assert len(sizes) == 2
    assert sum(sizes) == pytest.approx(0.8 * 4000, abs=20)  # the job's hold-out stays unseen
    (tmp_path / "tuned.toml").write_text(dump_config(tuning.config))
    assert load_config(tmp_path / "tuned.toml").model.reg_param == 1


def test_optuna_maximises_a_ranking_metric_within_the_space(spark, tmp_path):
    pytest.importorskip("optuna")
    space = {"rank": [4, 8], "reg_param": [0.1, 1]}
    tuning = tune(spark, configured(tmp_path, {"rank": 1}, trials=2, space=space))
    assert len(tuning.trials) == 3
    assert tuning.best.value == max(trial.value for trial in tuning.trials)
    assert tuning.config.model.rank in (4, 8)
    assert 0.1 <= tuning.config.model.reg_param <= 1


@pytest.mark.parametrize("space", [{"rnak": [1]}, {"rank": []}, {"rank": [0]}, {"rank": [1.5]}])
def test_a_wrong_space_is_refused_before_any_work(tmp_path, space):
    with pytest.raises(ConfigError, match=r"tune\.space\.r"):
        tune(None, configured(tmp_path, {}, space=space))


@pytest.mark.platform
def test_with_keep_seen_trials_list_repeats_and_are_tested_on_them(spark, tmp_path):
    days = pd.date_range("2024-01-01", periods=20)
    rows = [(user, user % 8, day) for user in range(40) for day in days]  # nothing but repeats
    pd.DataFrame(rows, columns=["user", "item", "timestamp"]).to_csv(
        tmp_path / "e.csv", index=False
    )
    tree = {"events": {"path": "e.csv"}, "lists": {"keep_seen": True}}
    tree["tune"] = {"search": "grid", "metric": "recall", "space": {"rank": [4]}}
    assert tune(spark, parse_config(tree, folder=tmp_path)).best.value == 1
