"""The comparison of seven models over training ratios, and the λ × λ_t grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from trustrec_spark.config.loading import dump_config
from trustrec_spark.config.schema import Config, ModelConfig
from trustrec_spark.distributed.platform import cached
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation.metrics import compare, find
from trustrec_spark.evaluation.per_user import Outputs
from trustrec_spark.evaluation.splits import divide, hash_folds
from trustrec_spark.inputs.load import Inputs, load_inputs
from trustrec_spark.job.estimators import TRUST_SVD, estimator
from trustrec_spark.job.feedback import Feedback
from trustrec_spark.job.progress import Progress
from trustrec_spark.models.comparison import predictions_of
from trustrec_spark.warehouse.warehouse import Warehouse

STUDY = "study"
_COLUMNS = {
    "experiment": "string",
    "model": "string",
    "train_ratio": "double",
    "sparsity": "double",
    "reg_param": "double",
    "trust_reg_param": "double",
    "repeat": "long",
    "rmse": "double",
    "mae": "double",
    "count": "long",
}
_NEIGHBOURHOODS = ("IPCC", "UPCC", "WSRec")
_USER_MEAN, _DEFAULTS = "User mean", "Default TrustSVD"


@dataclass(frozen=True)
class _Fit:
    model: str
    reg_param: float | None = None
    trust_reg_param: float | None = None


def study(spark: SparkSession, config: Config, progress: Progress | None = None) -> pd.DataFrame:
    """One row for each fit, also published as the table `study`. The lists are left alone."""
    progress = progress or Progress()
    with (
        Warehouse(spark, config).begin(kind=STUDY, config=dump_config(config)) as run,
        load_inputs(spark, config) as inputs,
        Feedback.of(inputs, config).derived() as derived,
        cached(of_active_users(derived.rows, config.study.min_items)) as rows,
    ):
        users, items = rows.agg(F.count_distinct("user"), F.count_distinct("item")).collect()[0]
        if not users:
            raise InputError(
                f"No user has {max(config.study.min_items, 2)} or more items; see study.min_items."
            )
        progress.say(f"{users:,} users and {items:,} items take part")
        bench = _Bench(config, inputs, rows, users * items, progress)
        with progress.stage("sweep"):
            results = list(bench.sweep())
        with progress.stage("grid"):
            results += bench.grid()
        schema = ", ".join(f"{name} {kind}" for name, kind in _COLUMNS.items())
        run.write(STUDY, spark.createDataFrame(results, schema).coalesce(1))
        run.publish()
    return pd.DataFrame(results, columns=list(_COLUMNS))


def split_each_user(rows: DataFrame, ratio: float, seed: int) -> tuple[DataFrame, DataFrame]:
    """That share of each user's rows, and the rest; each side has at least one.

    For one seed, a larger ratio only adds rows, so that the sweep's curves are smooth.
    """
    user = Window.partitionBy("user")
    shuffled = user.orderBy(F.xxhash64(F.lit(seed).cast("long"), "user", "item"), "item")
    size = F.count("*").over(user)
    wanted = F.greatest(F.lit(1), F.least(F.floor(size * ratio + 0.5), size - 1))
    marked = rows.withColumn("trains", F.row_number().over(shuffled) <= wanted)
    return marked.where("trains").drop("trains"), marked.where("NOT trains").drop("trains")


def of_active_users(rows: DataFrame, min_items: int) -> DataFrame:
    size = F.count("*").over(Window.partitionBy("user"))
    return rows.withColumn("size", size).where(F.col("size") >= max(min_items, 2)).drop("size")


@dataclass(frozen=True)
class _Bench:
    config: Config
    inputs: Inputs
    rows: DataFrame
    cells: int
    progress: Progress

    def sweep(self) -> Iterator[tuple]:
        settings, model = self.config.study, self.config.model
        fits = [*map(_Fit, _NEIGHBOURHOODS), _Fit("SVD++", model.reg_param)]
        if self.inputs.trust is not None:
            fits.append(_Fit("TrustSVD", model.reg_param, model.trust_reg_param))
        fits += [_Fit(_DEFAULTS), _Fit(_USER_MEAN)]
        for seed, ratio in product(settings.seeds, settings.ratios):
            self.progress.update(f"seed {seed}, training ratio {ratio:g}")
            yield from self._measure(
                "sweep", fits, ratio, seed, *split_each_user(self.rows, ratio, seed)
            )

    def grid(self) -> Iterator[tuple]:
        settings = self.config.study
        pairs = product(settings.reg_params, settings.trust_reg_params)
        fits = [_Fit("TrustSVD", *pair) for pair in pairs]
        if self.inputs.trust is None or not fits:
            return
        for fold, split in enumerate(hash_folds(settings.folds, settings.seeds[0])):
            self.progress.update(f"fold {fold + 1} of {settings.folds}")
            train, test = divide(self.rows, split)
            if not (train.isEmpty() or test.isEmpty()):
                yield from self._measure("grid", fits, 1 - 1 / settings.folds, fold, train, test)

    def _measure(
        self,
        experiment: str,
        fits: list[_Fit],
        ratio: float,
        repeat: int,
        train: DataFrame,
        test: DataFrame,
    ) -> Iterator[tuple]:
        seed = self.config.model.seed + repeat
        factors, defaults = (
            estimator(TRUST_SVD, config, self.inputs, objective="rating", seed=seed)
            for config in (self.config, self.config.model_copy(update={"model": ModelConfig()}))
        )
        learners = [fit for fit in fits if fit.model != _USER_MEAN]
        columns = {fit: f"prediction_{place}" for place, fit in enumerate(learners)}
        if _Fit(_USER_MEAN) in fits:  # the sweep leaves every user a training row
            means = train.groupBy("user").agg(F.avg("rating").alias("user_mean"))
            test, columns[_Fit(_USER_MEAN)] = test.join(means, "user"), "user_mean"
        with factors.packed(train, keepStrays=True) as data:

            def fitted(fit: _Fit) -> Any:
                if fit.model in _NEIGHBOURHOODS:
                    return estimator(fit.model.lower(), self.config, self.inputs).fitPacked(data)
                if fit.model == _DEFAULTS:
                    return defaults.fitPacked(data)
                params = {"regParam": fit.reg_param, "trustRegParam": fit.trust_reg_param}
                return factors.fitPacked(
                    data.without_trust() if fit.model == "SVD++" else data, params
                )

            sparsity = 1 - data.statistics.ratings / self.cells
            outputs = {str(place): Outputs(columns[fit]) for place, fit in enumerate(fits)}
            errors = compare(predictions_of(data, list(map(fitted, learners)), test), outputs)
            for place, fit in enumerate(fits):
                rmse, mae = (find(errors, str(place), name) for name in ("rmse", "mae"))
                assert rmse and mae
                penalties = fit.reg_param, fit.trust_reg_param
                yield (
                    experiment,
                    fit.model,
                    ratio,
                    sparsity,
                    *penalties,
                    repeat,
                    rmse.value,
                    mae.value,
                    rmse.count,
                )
