import ipaddress
import os
import signal
import subprocess
import sys

import psutil
import pytest

from trustrec_spark.cli import task
from trustrec_spark.errors import ConfigError
from trustrec_spark.tools.demo import write_demo


def command(*arguments, before=""):
    return [
        sys.executable,
        "-c",
        f"{before}\nfrom trustrec_spark.cli import main; main()",
        *arguments,
    ]


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules}))"


def fresh_environment(**changes):
    return {k: v for k, v in os.environ.items() if "SPARK" not in k} | changes


def trustrec(*arguments, before="", **environment):
    return subprocess.run(
        command(*arguments, before=before),
        env=fresh_environment(**environment),
        capture_output=True,
        text=True,
    )


@pytest.fixture
def config(tmp_path):
    (tmp_path / "job.toml").write_text('[ratings]\npath = "ratings.csv"\n')
    return str(tmp_path / "job.toml")


def test_help_needs_no_heavy_import():
    result = trustrec("--help", before=without("pyspark", "numba", "pandas", "pydantic"))
    assert result.returncode == 0
    assert "Train, evaluate and publish" in result.stdout


def test_missing_pyspark_gets_one_line(config):
    result = trustrec("run", config, before=without("pyspark"))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "pip install pyspark" in line


def test_missing_java_gets_one_line(config, tmp_path):
    result = trustrec("run", config, JAVA_HOME=str(tmp_path))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "Install Java" in line


def test_a_wrong_config_exits_with_2_and_raises_in_a_task(config, monkeypatch):
    arguments = ["run", config, "--set", "model.rnak=3"]
    result = trustrec(*arguments)
    assert result.returncode == 2
    assert "Did you mean `rank`?" in result.stderr
    monkeypatch.setattr(sys, "argv", ["trustrec", *arguments])
    with pytest.raises(ConfigError):
        task()


@pytest.mark.parametrize(
    "failure",
    [
        "raise errors.WarehouseError(text)",
        "raise OSError(text)",
        "raise RuntimeError(text)",
        "raise click.UsageError(text)",
        "logging.getLogger('trustrec_spark').warning(text); exit()",
    ],
)
def test_no_error_or_warning_passes_on_an_escape_code(config, failure):
    before = f"""
import click, logging
from trustrec_spark import errors
from trustrec_spark.config import loading
def fail(*_, text="run \\x1b]0;title\\x07\\x9b2J"): {failure}
loading.load_config = fail"""
    said = trustrec("runs", config, before=before).stderr
    assert "]0;title" in said
    assert said.replace("\n", "").isprintable()


def test_ctrl_c_in_a_finalizer_still_ends_the_command(config):
    before = """
import signal, time
from trustrec_spark.config import loading
signal.signal(signal.SIGINT, signal.default_int_handler)
class Finalized:
    def __del__(self): signal.raise_signal(signal.SIGINT)
def load(*_):
    Finalized()
    time.sleep(60)
loading.load_config = load"""
    result = trustrec("runs", config, before=before)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


ENDLESS_RUN = """
import signal
from trustrec_spark.job import outputs
from trustrec_spark.job import run
signal.signal(signal.SIGINT, signal.default_int_handler)
def stages(spark, config, attempt, *_):
    rows = spark.range(10**15).selectExpr("max(hash(id)) AS n")
    def announce():
        while not spark.sparkContext.statusTracker().getActiveJobsIds(): pass
        print("busy", flush=True)
    __import__("threading").Thread(target=announce).start()
    {}
run._stages = stages"""


@pytest.mark.platform
@pytest.mark.parametrize("wait", ["rows.collect()", "outputs.write(attempt, {'metrics': rows})"])
def test_ctrl_c_during_a_spark_job_prints_one_line_and_is_recorded(config, wait):
    with subprocess.Popen(
        command("run", config, before=ENDLESS_RUN.format(wait)),
        env=fresh_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            assert job.stdout.readline() == "busy\n", job.stderr.read()
            os.killpg(job.pid, signal.SIGINT)  # as a terminal does
            assert job.communicate(timeout=120) == ("", "Interrupted.\n")
        finally:
            job.kill()
    assert job.returncode == 130
    assert "The run was interrupted." in trustrec("runs", config).stdout


def test_the_demo_overwrites_only_its_own_files(tmp_path):
    (tmp_path / "ratings.csv").write_text("mine")
    with pytest.raises(ConfigError, match="not the demo's"):
        write_demo(tmp_path)
    assert (tmp_path / "ratings.csv").read_text() == "mine"
    assert write_demo(tmp_path / "demo") == write_demo(tmp_path / "demo")


@pytest.mark.platform
def test_the_demo_is_quiet_and_listens_on_loopback_only(tmp_path):
    demo = psutil.Popen(
        command("demo", str(tmp_path / "with space")),
        cwd=tmp_path,
        env=fresh_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines, addresses = [], set()
    for line in demo.stdout:
        lines.append(line)
        if "evaluate: started" in line:
            sockets = [s for child in demo.children() for s in child.net_connections()]
            addresses = {
                s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == "LISTEN"
            }
    output = "".join(lines)
    assert demo.wait() == 0, output
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)
    assert "synthetic" in lines[0]
    assert "TrustSVD beats the best baseline, trending" in output
    assert not any(noise in output for noise in ("WARN", "Warning", "log4j", "\x1b"))
    assert [path.name for path in tmp_path.iterdir()] == ["with space"]
    assert "What trust added" in (tmp_path / "with space" / "report.html").read_text()
