"""The nightly refresh as a DAG for Airflow 3."""

import subprocess
from datetime import UTC, datetime, timedelta

from airflow.exceptions import AirflowFailException
from airflow.sdk import dag, task

SUBMIT = ["/opt/trustrec/spark-submit.sh", "/etc/trustrec/nightly.toml", "--master", "yarn"]
NOT_WORTH_A_RETRY = {2: "The config is wrong.", 3: "The gate stopped the run."}


@dag(schedule="30 2 * * *", start_date=datetime(2027, 1, 1, tzinfo=UTC), catchup=False)
def trustrec_nightly():
    @task(retries=2, retry_delay=timedelta(minutes=10), max_active_tis_per_dag=1)
    def refresh(run_id=None):
        # Airflow's own run id stays the same over retries, which makes them harmless.
        ended = subprocess.run([*SUBMIT, "--ship-env", "--", "--run-id", run_id])
        if ended.returncode in NOT_WORTH_A_RETRY:
            raise AirflowFailException(NOT_WORTH_A_RETRY[ended.returncode])
        ended.check_returncode()

    refresh()


trustrec_nightly()
