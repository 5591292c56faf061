from contextlib import ExitStack

import pytest

from trustrec_spark.config.loading import parse_config
from trustrec_spark.inputs.load import load_inputs


@pytest.fixture
def load(spark, tmp_path):
    """load(ratings="file content") or load(ratings={"path": ...}), or a pair of both."""
    with ExitStack() as cleanup:

        def section(name, given):
            if isinstance(given, dict):
                return given
            content, keys = given if isinstance(given, tuple) else (given, {})
            path = tmp_path / f"{name}.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            return {"path": path.name, **keys}

        def _load(as_of=None, lists=(), **sections):
            cleanup.close()
            tree = {name: section(name, given) for name, given in sections.items()}
            tree["lists"] = {name: section(name, given) for name, given in dict(lists).items()}
            config = parse_config(tree, folder=tmp_path)
            return cleanup.enter_context(load_inputs(spark, config, as_of))

        yield _load
