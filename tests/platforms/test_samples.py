"""Every notebook, the README's samples, and the scheduling examples."""

import ast
import runpy
import sys
import tomllib
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

import trustrec_spark
from tests.platforms.job import write_job
from tests.platforms.samples import code_blocks
from tests.platforms.servers import ROOT
from trustrec_spark import GateError, Synthetic, parse_config

pytestmark = pytest.mark.platform
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.py"))


@pytest.fixture(autouse=True)
def as_a_guest_in_the_session(spark, tmp_path, monkeypatch):
    """The library leaves the user's session running, with its settings and without a cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    settings = spark.sql("SET").where("key NOT LIKE '%delta.lastCommit%'").collect()
    yield
    assert spark.sql("SET").where("key NOT LIKE '%delta.lastCommit%'").collect() == settings
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg")
@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_as_plain_python_on_public_names(notebook, capsys):
    source = notebook.read_text()
    assert source.startswith("# Databricks notebook source\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("trustrec_spark"):
            assert node.module == "trustrec_spark"
            assert {name.name for name in node.names} <= set(trustrec_spark.__all__)
    runpy.run_path(str(notebook))
    assert "|user|" in capsys.readouterr().out.replace(" ", "")  # each one shows some lists


@pytest.mark.sweep
def test_the_nightly_notebook_reads_its_widgets(spark):
    values = {"run_id": "from a widget"}
    widgets = SimpleNamespace(text=lambda name, value, _: values.setdefault(name, value))
    widgets.get = values.get
    runpy.run_path(str(NOTEBOOKS[-1]), {"dbutils": SimpleNamespace(widgets=widgets)})
    assert spark.table("trustrec_sample.recommendations").first().run_id == "from a widget"


@pytest.mark.parametrize("page", ["README.md", "docs/from-als.md"])
def test_the_samples_of_a_page_run(spark, page):
    world = Synthetic(users=300, items=100)
    ratings, edges = world.frame(spark, "ratings", 4000), world.frame(spark, "trust", 1500)
    scope = {"spark": spark, "ratings": ratings, "edges": edges}
    samples = code_blocks(ROOT / page, "python")
    assert samples
    for sample in samples:
        exec(sample, scope)
    for sample in code_blocks(ROOT / page, "toml"):
        parse_config(tomllib.loads(sample))


@pytest.mark.sweep
def test_the_bundles_task_publishes_to_delta_and_mlflow_and_raises_when_stopped(
    spark, tmp_path, monkeypatch
):
    bundle = yaml.safe_load((ROOT / "databricks.yml").read_text())
    task = bundle["resources"]["jobs"]["nightly"]["tasks"][0]["python_wheel_task"]
    entry = metadata.distribution(task["package_name"]).entry_points[task["entry_point"]].load()
    ratings = spark.read.parquet(str(write_job(tmp_path).with_name("ratings.parquet")))
    ratings.write.saveAsTable("default.bundle_ratings", format="delta")
    store = f"sqlite:///{tmp_path}/mlflow.db"

    def night(run_id):
        values = {
            "${workspace.file_path}": str(ROOT),
            "${var.ratings}": "spark_catalog.default.bundle_ratings",
            "${var.catalog}": "spark_catalog",
            "${var.schema}": "bundle",
            "{{job.run_id}}": run_id,
        }
        arguments = [*task["parameters"], f"--set=mlflow.tracking_uri={store}"]
        for name, value in values.items():
            arguments = [argument.replace(name, value) for argument in arguments]
        monkeypatch.setattr(sys, "argv", ["python", *arguments])
        entry()

    night("1")
    spark.sql("DELETE FROM default.bundle_ratings WHERE user % 2 = 0")
    with pytest.raises(GateError, match="shrank"):
        night("2")
    assert spark.table("bundle.recommendations").first().run_id == "1"

    from mlflow import MlflowClient

    client = MlflowClient(store)
    stopped, good = client.search_runs([client.get_experiment_by_name("trustrec").experiment_id])
    assert (good.info.status, stopped.info.status) == ("FINISHED", "FAILED")
    ndcg = "model = 'trustsvd' AND segment = 'all' AND metric = 'ndcg'"
    assert (
        good.data.metrics["trustsvd.all.ndcg"]
        == spark.table("bundle.metrics").where(ndcg).first().value
    )
    assert good.data.params["warehouse.schema"] == "spark_catalog.bundle"
