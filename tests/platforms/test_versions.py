"""The tests on the oldest and the newest Spark, and the package as users install it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.platforms.job import ONE_RUN
from tests.platforms.servers import ROOT, clean_environment

pytestmark = pytest.mark.platform
sweep = pytest.mark.sweep
UV = Path(sys.executable).with_name("uv")


def call(*command, cwd=ROOT):
    assert subprocess.run(command, cwd=cwd, env=clean_environment()).returncode == 0


@pytest.mark.parametrize(
    ("version", "tests"),
    [
        pytest.param("oldest", ONE_RUN, id="oldest, one run"),
        pytest.param("oldest", [], id="oldest", marks=sweep),
        pytest.param("newest", [], id="newest", marks=sweep),
    ],
)
def test_on_another_spark(version, tests):
    call("scripts/test_spark_version.sh", version, "-q", "--tb=short", *tests)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=sweep)])
def test_the_demo_runs_when_installed_elsewhere(source, tmp_path):
    address = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path)
        (wheel,) = tmp_path.glob("*-py3-none-any.whl")
        address = wheel.as_uri()
    environment = tmp_path / "environment"
    call(UV, "venv", "--quiet", "--python", sys.executable, environment)
    install = [UV, "pip", "install", "--quiet", "--compile-bytecode", "--python", environment]
    call(*install, "-c", "constraints.txt", f"trustrec-spark[spark] @ {address}")

    demo = subprocess.run(
        [environment / "bin" / "trustrec", "demo"],
        cwd=tmp_path,
        env=clean_environment(PATH=os.environ["PATH"].replace(str(UV.parent), "")),
        capture_output=True,
        text=True,
    )
    print(demo.stderr, demo.stdout)
    assert demo.returncode == 0
    assert "Published run" in demo.stdout
    assert (tmp_path / "trustrec-demo" / "report.html").exists()
