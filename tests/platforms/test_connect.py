"""Other tests again, as a client of a real Spark Connect server."""

import subprocess
import sys

import pytest

from tests.platforms.job import ONE_RUN
from tests.platforms.servers import ROOT, clean_environment, connect_server

pytestmark = pytest.mark.platform
sweep = pytest.mark.sweep
JOB, MODELS = "tests/job/test_run.py", "tests/models"
NO_CACHE = ["-p", "tests.platforms.serverless"]
CHANGING_FILES = [
    "tests/blocks/test_checksum.py",
    "tests/distributed/test_scratch.py",
    "tests/models/test_storage.py",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as address:
        yield address


def python(server, *arguments):
    environment = clean_environment(TRUSTREC_TEST_REMOTE=server)
    # A client whose server has died keeps retrying, hence the limit.
    subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, check=True, timeout=900)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([*ONE_RUN, *NO_CACHE], id="one run without caching"),
        pytest.param(CHANGING_FILES, id="changed inputs, overwrites and scratch tables"),
        pytest.param(["tests/distributed/test_platform.py"], id="large values and partitions"),
        pytest.param([JOB, *NO_CACHE], id="job without caching", marks=sweep),
        pytest.param([MODELS], id="models", marks=sweep),
        pytest.param([MODELS, *NO_CACHE], id="models without caching", marks=sweep),
        pytest.param([JOB, "tests/warehouse"], id="job and warehouse", marks=sweep),
        pytest.param(
            ["tests/inputs", "tests/preferences", "tests/evaluation"], id="the rest", marks=sweep
        ),
    ],
)
def test_on_connect(server, arguments):
    python(server, "-m", "pytest", "-q", "--tb=short", *arguments)


@sweep
def test_factors_beyond_the_message_limit(server):
    python(server, "-m", "tests.platforms.large_factors", server)
