import subprocess
import sys

import pandas as pd
import pytest

from tests.platforms.servers import clean_environment

pytestmark = pytest.mark.platform


def test_kernels_run_where_no_cache_folder_is_writable():
    # Root can write anywhere, so leave Numba one place to try, and make that impossible.
    nowhere = clean_environment(
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="/dev/null/numba"
    )
    script = """
import numpy as np
from trustrec_spark.numerics.sampling import draws
print(draws.stats.cache_path, len(draws(np.arange(3, dtype=np.uint64), 0)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=nowhere) == b"None 3\n"


def test_a_task_uses_one_core(spark):
    def threads(_):
        from threadpoolctl import threadpool_info

        import trustrec_spark.numerics.top_n  # noqa: F401 (loads the BLAS that it multiplies with)

        yield pd.DataFrame({"threads": [pool["num_threads"] for pool in threadpool_info()]})

    rows = spark.range(0, 1, 1, 1).mapInPandas(threads, "threads long").collect()
    assert {row.threads for row in rows} == {1}
