"""A run's parameters and metrics, logged to MLflow."""

import logging
import math
import re
import time
import tomllib
from collections.abc import Mapping

from trustrec_spark.config.schema import MlflowConfig
from trustrec_spark.config.secrets import leaves
from trustrec_spark.warehouse.records import RunRecord

logger = logging.getLogger(__name__)
_LONGEST_PARAMETER = 500


def log_run(config: MlflowConfig | None, record: RunRecord, metrics: Mapping[str, float]) -> None:
    """The run has ended by now, so a tracking server that is down costs only a warning."""
    if config is None:
        return
    try:
        _log(config, record, metrics)
    except ModuleNotFoundError as error:
        logger.warning("Nothing was logged to MLflow: %s. Install the extra `mlflow`.", error)
    except Exception as error:  # its text may quote a tracking URI with a password
        logger.warning("Nothing was logged to MLflow: %s.", type(error).__name__)


def _log(config: MlflowConfig, record: RunRecord, metrics: Mapping[str, float]) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(config.tracking_uri)  # a client, so the user's active run is untouched
    experiment = client.get_experiment_by_name(config.experiment)
    run = client.create_run(
        experiment.experiment_id if experiment else client.create_experiment(config.experiment),
        start_time=int(record.started_at.timestamp() * 1000),
        run_name=record.run_id,
        tags={"trustrec.status": record.status, "trustrec.version": record.version},
    ).info.run_id
    numbers = {
        **metrics,
        **{f"seconds.{stage}": seconds for stage, seconds in record.stage_seconds.items()},
        **{f"count.{name}": count for name, count in record.input_counts.items()},
    }
    moment = int(time.time() * 1000)
    client.log_batch(
        run,
        metrics=[
            Metric(_key(name), value, moment, 0)
            for name, value in numbers.items()
            if value is not None and math.isfinite(value)
        ],
        params=[  # from the recorded config, which holds no secret
            Param(_key(".".join(keys)), str(value)[:_LONGEST_PARAMETER])
            for keys, value in leaves(tomllib.loads(record.config))
        ],
    )
    client.set_terminated(run, "FINISHED" if record.status == "published" else "FAILED")


def _key(name: str) -> str:
    return re.sub(r"[^\w. /-]", "_", name.replace("@", "_at_"))
