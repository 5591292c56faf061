import json

import pandas as pd
import tomli_w
from click.testing import CliRunner

from trustrec_spark.cli import trustrec


def test_runs_rollback_and_export(site, tmp_path):
    config, file = tmp_path / "job.toml", tmp_path / "lists.csv"
    tree = {"ratings": {"path": "-"}, "warehouse": {"path": site.config.warehouse.path}}
    config.write_text(tomli_w.dumps(tree))

    def said(command, *arguments):
        arguments = [command, str(config), *map(str, arguments)]
        return CliRunner().invoke(trustrec, arguments, catch_exceptions=False).stdout

    assert said("runs") == "There are no runs yet.\n"
    site.publish("monday")
    site.publish("tuesday")
    assert said("rollback") == "Readers now see run monday.\n"
    _, monday, tuesday, _ = (line.split() for line in said("runs").splitlines())
    assert (monday[:2], tuesday[-2:]) == (["*", "monday"], ["rolled_back", "kept"])
    assert json.loads(said("runs", "--json", "--last", 1))["serving"] is False
    for options, run_id in (([], "monday"), (["--run-id", "tuesday"], "tuesday")):
        assert "Wrote 3 rows" in said("export", "recommendations", file, *options)
        assert set(pd.read_csv(file).run_id) == {run_id}
