import os
import shutil
import subprocess
import sys

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "STEP = 1",
    "unrelated.py": "",
    "parts/__init__.py": "",
    "parts/inlined.py": """
from trustrec_spark.numerics.jit import inner
from .. import constants
@inner
def step(x): return x + constants.STEP
""",
    "main.py": """
from trustrec_spark.numerics.jit import kernel
from sample.parts.inlined import step
@kernel
def run(x): return step(x)
""",
}
SCRIPT = "from sample.main import run; print(run(10), len(run.stats.cache_hits))"


@pytest.mark.parametrize("zipped", [False, True])
def test_compiled_code_is_reused_until_a_source_that_reaches_it_changes(tmp_path, zipped):
    root = tmp_path / "source"

    def result_and_hits(changes):
        for name, source in (SOURCES | changes).items():
            (root / "sample" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "sample" / name).write_text(source)
        path = shutil.make_archive(str(root), "zip", root) if zipped else str(root)
        environment = os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], env=environment)
        return tuple(map(int, output.split()))

    assert result_and_hits({}) == (11, 0)
    assert result_and_hits({"constants.py": "STEP = 2"}) == (12, 0)
    if not zipped:  # older Numba takes any new zip for a change
        assert result_and_hits({"unrelated.py": "STEP = 3"}) == (11, 1)
    inlined = SOURCES["parts/inlined.py"].replace("x +", "x -")
    assert result_and_hits({"parts/inlined.py": inlined}) == (9, 0)
