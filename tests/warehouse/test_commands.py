import json
from pathlib import Path

import pandas as pd
import tomli_w
from click.testing import CliRunner

from trustrec_spark.cli import trustrec


def test_runs_shows_a_failed_copy_and_a_damaged_entry_but_no_escape_code(site, tmp_path):
    config, root = tmp_path / "job.toml", Path(site.config.warehouse.path)
    config.write_text(tomli_w.dumps({"ratings": {"path": "-"}, "warehouse": {"path": str(root)}}))
    with site.open().begin("a\x1b]0;title\x07\x9b2J\rb") as run:
        site.fill(run)
        run.record.copy_error = "The copy to PostgreSQL failed."
        run.publish("Forced\x1b[2J past the gate.")
    site.publish("next")
    (file := max(root.glob("log/*"))).write_bytes(b"")
    said = ""
    for command in (["runs"], ["runs", "--json"], ["rollback"]):
        result = CliRunner().invoke(trustrec, [*command, str(config)], color=True)
        assert result.exit_code == 0
        said += result.output
    assert all(text in said for text in ("published, not copied", "PostgreSQL failed", file.name))
    assert said.replace("\n", "").isprintable()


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
