from trustrec_spark.job import progress


def test_a_log_gets_the_first_update_of_each_stage_but_no_flood(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", float("inf"))
    shown = progress.Progress()
    for stage in ("train", "continue"):
        with shown.stage(stage):
            for index in range(1, 30):
                shown.update(f"round {index}")
    lines = [line.split(" ", 2)[2] for line in capsys.readouterr().err.splitlines()]
    assert [line for line in lines if "round" in line] == ["train: round 1", "continue: round 1"]
