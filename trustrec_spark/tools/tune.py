"""A search for better model settings, on rows that the job's own hold-out does not contain."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from pydantic import ValidationError
from pyspark.sql import SparkSession

from trustrec_spark.config.schema import Config, ModelConfig
from trustrec_spark.errors import ConfigError, InputError, TrainingError
from trustrec_spark.evaluation.metrics import LOWER_IS_BETTER, compare, find
from trustrec_spark.evaluation.per_user import Outputs
from trustrec_spark.evaluation.splits import TimeSplit, hash_folds
from trustrec_spark.inputs.load import load_inputs
from trustrec_spark.job.estimators import TRUST_SVD, estimator
from trustrec_spark.job.feedback import Feedback, HoldOut
from trustrec_spark.job.progress import Progress
from trustrec_spark.models.candidates import Candidates
from trustrec_spark.report.labels import label

Settings = dict[str, int | float]
Space = dict[str, list[int | float]]

_NEIGHBOURS: Space = {"neighbours": [5, 10, 20, 40, 80]}
_SPACES: dict[str, Space] = {
    TRUST_SVD: {"rank": [16, 32, 64, 128], "reg_param": [0.01, 0.1, 1.0]},
    "upcc": _NEIGHBOURS,
    "ipcc": _NEIGHBOURS,
    "wsrec": _NEIGHBOURS | {"blend": [0.1, 0.5, 0.9]},
}
_TRUST_SPACE: Space = {"trust_reg_param": [0.0, 0.5]}
_TUNABLE = {TRUST_SVD: ["rank", "reg_param", "trust_reg_param", "max_iter", "step_size"]}


@dataclass(frozen=True)
class Trial:
    settings: Settings  # those that differ from the config's
    value: float | None  # None where training failed

    def __str__(self) -> str:
        changes = ", ".join(f"{key} = {value:g}" for key, value in self.settings.items())
        value = "failed" if self.value is None else f"{self.value:.4f}"
        return f"{value} with {changes or 'the config as it is'}"


@dataclass(frozen=True)
class Tuning:
    config: Config  # with the best settings
    best: Trial
    trials: list[Trial]  # the first is the config as it was


def tune(spark: SparkSession, config: Config, progress: Progress | None = None) -> Tuning:
    """The config as it is competes too, so the result never validates worse."""
    progress, space = progress or Progress(), _space(config)
    search = _optuna(config) if config.tune.search == "optuna" else _grid
    sign = 1 if config.tune.metric in LOWER_IS_BETTER else -1
    trials: list[Trial] = []
    with ExitStack() as held:
        with progress.stage("read"):
            feedback = Feedback.of(held.enter_context(load_inputs(spark, config)), config)
        with progress.stage("pack"):
            folds = held.enter_context(_packed_folds(feedback))

        def cost(settings: Settings) -> float:
            try:
                value = fmean(_validate(feedback, settings, *fold) for fold in folds)
            except TrainingError:
                value = None
            trials.append(Trial(settings, value))
            progress.say(f"trial {len(trials)}: {label(config.tune.metric)} {trials[-1]}")
            return float("inf") if value is None else sign * value

        with progress.stage("search"):
            cost({})
            search(space, cost)
    finished = [trial for trial in trials if trial.value is not None]
    if not finished:
        raise TrainingError("Training failed in every trial.")
    best = min(finished, key=lambda trial: sign * (trial.value or 0))
    return Tuning(_with(config, best.settings), best, trials)


@contextmanager
def _packed_folds(feedback: Feedback) -> Iterator[list[tuple[HoldOut, Any]]]:
    config = feedback.config
    job, method = config.evaluation, config.tune.validation
    outer = feedback.choose_split(job.split, job.holdout, job.seed)
    rows, _ = feedback.divide(outer)
    seed = job.seed + 1  # the job's own seed would make a fold of the rows just removed
    if method == "time" or (method == "auto" and isinstance(outer, TimeSplit)):
        splits = [rows.choose_split(method, job.holdout, seed)]
    else:
        splits = [*hash_folds(config.tune.folds, seed)]
    with ExitStack() as held:
        hold_outs = [held.enter_context(rows.hold_out(split)) for split in splits]
        if not all(hold_out.usable for hold_out in hold_outs):
            raise InputError("There are too few rows to validate on.")
        packer = estimator(config.model.name, config, feedback.inputs, trust=hold_outs[0].trust)
        yield [(fold, held.enter_context(rows.packed(packer, fold.train))) for fold in hold_outs]


def _validate(feedback: Feedback, settings: Settings, fold: HoldOut, data: Any) -> float:
    config = _with(feedback.config, settings)
    metric, k = config.tune.metric, config.evaluation.k
    rating = metric in LOWER_IS_BETTER
    needed = {"objective": "rating" if rating else "ranking"}
    extra = {"validation": fold.validation} | (needed if config.model.objective == "both" else {})
    model = estimator(config.model.name, config, feedback.inputs, **extra).fitPacked(data)
    test = fold.test
    if rating:
        test, outputs = model.predict(test), Outputs("prediction")
    else:
        users, candidates = test.select("user"), Candidates(keepSeen=fold.keep_seen)
        outputs = Outputs(lists=model.recommendForUserSubset(users, k, candidates=candidates))
    measured = find(compare(test, {"trial": outputs}, k=k), "trial", metric)
    if measured is None:
        raise InputError(f"The validation rows have no ratings to measure {label(metric)} on.")
    return measured.value


def _with(config: Config, settings: Settings) -> Config:
    model = ModelConfig.model_validate(config.model.model_dump() | settings)
    return config.model_copy(update={"model": model})


def _space(config: Config) -> Space:
    name = config.model.name
    if name not in _SPACES:
        raise ConfigError(f"The model {name} has nothing to tune.")
    default = _SPACES[name] | (_TRUST_SPACE if name == TRUST_SVD and config.trust else {})
    space, tunable = config.tune.space or default, _TUNABLE.get(name, list(default))
    for key, values in space.items():
        if key not in tunable:
            raise ConfigError(f"tune.space.{key}: for {name}, choose from {', '.join(tunable)}.")
        if not values:
            raise ConfigError(f"tune.space.{key} has no values.")
        try:
            space = space | {key: [getattr(_with(config, {key: v}).model, key) for v in values]}
        except ValidationError as error:
            raise ConfigError(f"tune.space.{key}: {error.errors()[0]['msg']}.") from None
    return space


def _grid(space: Space, cost: Callable[[Settings], float]) -> None:
    for values in itertools.product(*space.values()):
        cost(dict(zip(space, values, strict=True)))


def _optuna(config: Config) -> Callable[[Space, Callable[[Settings], float]], None]:
    try:
        import optuna
    except ModuleNotFoundError:
        raise ConfigError(
            "Optuna is not installed: pip install optuna, or --set tune.search=grid"
        ) from None

    def suggest(trial: optuna.Trial, key: str, values: list[int | float]) -> int | float:
        if isinstance(values[0], int):
            return trial.suggest_categorical(key, values)
        low, high = min(values), max(values)
        return float(f"{trial.suggest_float(key, low, high, log=low > 0):.3g}")

    def search(space: Space, cost: Callable[[Settings], float]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=config.model.seed, n_startup_trials=5)
        costs: dict[tuple, float] = {}  # whole numbers get suggested again

        def objective(trial: optuna.Trial) -> float:
            values = tuple(suggest(trial, key, values) for key, values in space.items())
            if values not in costs:
                costs[values] = cost(dict(zip(space, values, strict=True)))
            return costs[values]

        optuna.create_study(sampler=sampler).optimize(objective, config.tune.trials)

    return search
