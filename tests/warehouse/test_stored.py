"""Warehouses as earlier releases wrote them. Never rewrite these: a new layout adds a folder."""

import shutil
from pathlib import Path

import pytest

from trustrec_spark import Checkpoint, Warehouse, parse_config, render_report
from trustrec_spark.tools.show import show

STORED = Path(__file__).parent / "stored"


def test_layout_1_opens_whole_and_can_be_rolled_back_to(spark, tmp_path):
    shutil.copytree(STORED / "layout-1", tmp_path / "warehouse")
    warehouse = Warehouse(spark, parse_config({"ratings": {"path": "unread"}}, folder=tmp_path))
    sizes = {"recommendations": 60, "metrics": 72, "item_ratings": 24, "pseudo_ratings": 0}
    assert {name: warehouse.read(name).count() for name in sizes} == sizes
    for name in ("checkpoint", "hold_out_checkpoint"):
        assert Checkpoint.from_frame(warehouse.read(name)).factors["ranking"].rank == 2

    with warehouse.begin("later") as later:
        later.write("recommendations", warehouse.read("recommendations").limit(1))
        later.publish()
    assert warehouse.read("recommendations").count() == 1
    assert warehouse.rollback().run_id == "stored"
    first = warehouse.read("recommendations").orderBy("user", "rank").first()
    assert first == (0, 1, 13, pytest.approx(0.2807475), pytest.approx(3.776083), "model", "stored")


@pytest.mark.platform
def test_layout_1_is_reported_and_shown(spark, tmp_path):
    shutil.copytree(STORED / "layout-1", tmp_path / "warehouse")
    rows = [f"{u},{i},{1 + i % 5}\n" for u in range(20) for i in range(24) if (u + i) % 3 == 0]
    (tmp_path / "ratings.csv").write_text("user,item,rating\n" + "".join(rows))
    config = parse_config({"ratings": {"path": "ratings.csv"}}, folder=tmp_path)
    page = render_report(spark, config).html
    assert "Against the baselines" in page and "What each signal added" not in page
    assert "   1. item 13  (" in show(spark, config, "0")
