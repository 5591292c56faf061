"""The nightly refresh."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.config.loading import dump_config
from trustrec_spark.config.schema import Config
from trustrec_spark.evaluation.metrics import Metric
from trustrec_spark.inputs.load import as_moment, load_inputs
from trustrec_spark.job import gate, outputs
from trustrec_spark.job.assessment import assess, trained, unassessed, with_fallback
from trustrec_spark.job.estimators import estimator
from trustrec_spark.job.evidence import Evidence
from trustrec_spark.job.feedback import Feedback, validation_for
from trustrec_spark.job.gathering import gather
from trustrec_spark.job.progress import Progress
from trustrec_spark.job.splitting import describe_split, protocol_of
from trustrec_spark.job.tracking import log_run
from trustrec_spark.job.verdict import headline, telling, verdict
from trustrec_spark.job.warm_start import choose_start
from trustrec_spark.trustsvd.training import Round
from trustrec_spark.warehouse.records import RunRecord
from trustrec_spark.warehouse.warehouse import Run, Warehouse


@dataclass
class RunResult:
    record: RunRecord
    warehouse: Warehouse
    metrics: list[Metric] = field(default_factory=list)
    already_published: bool = False

    def table(self, name: str) -> DataFrame:
        return self.warehouse.read(name, self.record)


def run(
    spark: SparkSession,
    config: Config,
    run_id: str | None = None,
    force: bool = False,
    as_of: datetime | str | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Train, evaluate and publish. Raises GateError if the run is recorded but not published."""
    warehouse, moment = Warehouse(spark, config), as_moment(as_of)
    if run_id and (done := warehouse.resume(run_id)):
        return RunResult(done, warehouse, already_published=True)
    with ExitStack() as afterwards, warehouse.begin(run_id, dump_config(config), moment) as attempt:
        result = RunResult(attempt.record, warehouse)
        afterwards.callback(_track, config, result)
        _stages(spark, config, attempt, result, moment, force, progress or Progress())
    return result


def _stages(
    spark: SparkSession,
    config: Config,
    attempt: Run,
    result: RunResult,
    as_of: datetime | None,
    force: bool,
    progress: Progress,
) -> None:
    stage, record, settings = progress.stage, attempt.record, config.evaluation
    record.stage_seconds = progress.seconds = {}

    def on_round(done: Round) -> None:
        progress.update(f"{done.objective} round {done.index}, loss {done.loss:.5g}")

    with ExitStack() as held:
        with stage("read"):
            inputs = held.enter_context(load_inputs(spark, config, as_of))
            record.input_counts, record.set_aside = inputs.counts, inputs.set_aside
        with ExitStack() as held_briefly:
            with stage("hold out"):
                feedback = Feedback.of(inputs, config)
                split = feedback.choose_split(settings.split, settings.holdout, settings.seed)
                hold_out = held_briefly.enter_context(feedback.hold_out(split))
                start = choose_start(attempt.warehouse, feedback, split)
            assessment, rounds = unassessed(feedback), []
            if hold_out.usable:
                with stage("train"):
                    fitting = trained(feedback, hold_out, start.hold_out, on_round)
                    models = held_briefly.enter_context(fitting)
                    rounds += _curve("hold-out", models.models[config.model.name])
                with stage("evaluate"):
                    assessment = assess(feedback, hold_out, models)
                    result.metrics = assessment.metrics
        with stage("continue"):
            derived = held.enter_context(feedback.derived())
            warm = {"warmStart": assessment.final_start(start.final), "onRound": on_round}
            final = estimator(
                config.model.name, config, inputs, validation=validation_for(split), **warm
            )
            data = held.enter_context(feedback.packed(final, derived.training))
            model = final.fitPacked(data)
            model = with_fallback(config.model.name, model, assessment.fallback)
            rounds += _curve("final", model)
        with stage("write"):
            stored = outputs.write(attempt, outputs.tables(feedback, derived, model, assessment))
        with stage("check"):
            last, lists = attempt.warehouse.published(), stored["recommendations"]
            evidence, users = gather(
                *(feedback, derived, data, lists, result.metrics, protocol_of(split, config)),
                published=Evidence.of(last) if last else None,
            )
            inputs.require_unchanged()
            shown = telling(result.metrics, inputs.counts)
            record.details |= {
                "model": config.model.name,
                "verdict": verdict(shown, config.model.name),
                "headline": headline(shown, config.model.name),
                "held_out": describe_split(split, start.lineage.latest, config),
                "light_history": settings.light_history,
                "start": start.description,
                "lineage": start.lineage.to_json(),
                "rounds": rounds,
                "fallback": assessment.fallback,
                "users": users,
                "values": inputs.values,
                "notes": inputs.notes,
            }
    with stage("publish"):
        gate.decide(attempt, evidence, config, force)


def _curve(fit: str, model: Any) -> list[dict[str, Any]]:
    """The training rounds, as the report draws them."""
    return [
        {"fit": fit, "objective": done.objective, "loss": float(done.loss)}
        for done in model.summary.rounds
    ]


def _track(config: Config, result: RunResult) -> None:
    values = {f"{row.model}.{row.segment}.{row.metric}": row.value for row in result.metrics}
    log_run(config.mlflow, result.record, values)
