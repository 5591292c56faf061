import subprocess
from itertools import pairwise

import pytest

from tests.platforms.job import assert_same_results, write_job
from tests.platforms.servers import (
    QUICK_JVM,
    ROOT,
    SPARK_HOME,
    clean_environment,
    kill,
    standalone_cluster,
    started,
    wait_until,
)

pytestmark = pytest.mark.platform
SCRIPT = ROOT / "spark-submit.sh"
QUICK = [f"--conf=spark.{role}.extraJavaOptions={QUICK_JVM}" for role in ("driver", "executor")]
BLOCKS = {"num_user_blocks": 4, "max_iter": 3}  # with several blocks, the executors do the training


def submit(*arguments, **environment):
    return subprocess.run(
        [SCRIPT, *arguments], env=clean_environment(**environment), capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def local_run(tmp_path_factory):
    config = write_job(tmp_path_factory.mktemp("local") / "my job", model=BLOCKS)
    ended = submit(config, *QUICK, "--", "--run-id", "first night")
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "Published run first night" in ended.stdout
    return config


def test_the_exit_code_is_the_jobs(local_run):
    assert submit(local_run, *QUICK, "--set", "model.rnak=3").returncode == 2


@pytest.mark.parametrize("lose_a_worker", [True, pytest.param(False, marks=pytest.mark.sweep)])
def test_a_bare_cluster_gives_the_local_result(local_run, tmp_path, lose_a_worker):
    config, log = write_job(tmp_path / "my job", model=BLOCKS), tmp_path / "job.log"
    environment = clean_environment(XDG_CACHE_HOME=str(tmp_path / "my cache"))
    with standalone_cluster(tmp_path) as (master, workers):
        command = [SCRIPT, config, "--ship-env", "--master", master, *QUICK]
        with started(command, log, env=environment, cwd=tmp_path) as job:
            wait_until(lambda: "round 1" in log.read_text(), job, f"training; see {log}")
            assert len(list(tmp_path.glob("worker?/app-*/*/environment/packages/numba"))) == 2
            if lose_a_worker:
                assert "train: done" not in log.read_text()
                kill(workers[0])
            assert job.wait() == 0, log.read_text()
    assert ("Lost executor" in log.read_text()) == lose_a_worker
    assert_same_results(config.with_name("warehouse"), local_run.with_name("warehouse"))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("data", "inputs"),
    [
        ("ciao", {"ratings": "ratings", "trust": "trust"}),
        ("lastfm", {"events": "watchlist", "trust": "trust"}),
    ],
)
def test_public_data_is_published_and_read_back_with_sql(public_data, tmp_path, data, inputs):
    config = tmp_path / f"{data}.toml"
    paths = {kind: public_data / data / f"{name}.parquet" for kind, name in inputs.items()}
    config.write_text("".join(f'[{kind}]\npath = "{path}"\n' for kind, path in paths.items()))
    ended = submit(config)
    print(ended.stdout)
    assert ended.returncode == 0, ended.stdout + ended.stderr

    seen = paths.get("ratings") or paths["events"]
    facts = {
        "SELECT count(*) > 10000 AND count(*) = 10 * count(DISTINCT r.user) FROM recommendations r",
        f"SELECT count(*) = 0 FROM recommendations JOIN parquet.`{seen}` USING (user, item)",
        "SELECT count(*) = 3 AND every(value > 0 AND value < 1) FROM metrics "
        "WHERE metric = 'ndcg' AND segment = 'all'",
        "SELECT count(*) > 10000 FROM item_ratings",
        f"SELECT (count(*) > 0) = {'events' in inputs} FROM pseudo_ratings",
        "SELECT count(*) = 1 AND every(serving) FROM runs",
    }
    query = "SELECT " + ", ".join(f"({fact})" for fact in sorted(facts))
    answer = subprocess.check_output(
        [SPARK_HOME / "bin" / "spark-sql", "-S", "-e", query],
        cwd=tmp_path / "warehouse",
        env=clean_environment(),
        text=True,
    )
    assert "\t".join(["true"] * len(facts)) in answer


class TestClusterMode:
    """With a recorder in place of spark-submit, since YARN and Kubernetes are not at hand."""

    @pytest.fixture
    def record(self, tmp_path):
        recorder, config = tmp_path / "bin" / "spark-submit", tmp_path / "my job.toml"
        recorder.parent.mkdir()
        recorder.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\necho "$REPORT" >&2\nexit "$STATUS"\n')
        recorder.chmod(0o755)
        config.touch()

        def submitted(*options, report="", status="0"):
            options = ("--deploy-mode=cluster", *options)
            return submit(config, *options, SPARK_HOME=str(tmp_path), REPORT=report, STATUS=status)

        return submitted

    def test_our_files_join_the_users(self, record):
        options = ["--files", "a.txt", "--conf", "spark.archives=b.zip", "--queue", "my queue"]
        ended = record("--master", "yarn", "--ship-env=hdfs:///env.tar.gz", *options, "--force")
        lines = ended.stdout.strip().splitlines()
        after = dict(pairwise(lines))
        assert after["--archives"] == "b.zip,hdfs:///env.tar.gz#environment"
        assert after["--files"].startswith("a.txt,file:///")
        assert after["--files"].endswith("/trustrec.toml")
        assert after["--queue"] == "my queue"
        assert "spark.pyspark.python=./environment/bin/python" in lines
        assert lines[-2:] == ["trustrec.toml", "--force"]

    def test_containers_get_room_for_python_unless_the_user_sizes_them(self, record):
        ended = record("--master", "yarn", "--conf", "spark.executor.memoryOverheadFactor=0.5")
        overheads = [line for line in ended.stdout.splitlines() if "memoryOverhead=" in line]
        assert overheads == ["spark.driver.memoryOverhead=2g"]

    @pytest.mark.parametrize(
        ("master", "report", "status", "expected"),
        [
            ("yarn", "diagnostics: User application exited with status 3", "1", 3),
            ("yarn", "", "1", 1),
            ("k8s://127.0.0.1", "\t exit code: 3", "0", 3),
            ("k8s://127.0.0.1", "\t exit code: 0", "0", 0),
            ("spark://127.0.0.1:7077", "", "0", 2),
        ],
    )
    def test_the_exit_code_is_the_drivers(self, record, master, report, status, expected):
        assert record("--master", master, report=report, status=status).returncode == expected
