from datetime import datetime

from trustrec_spark.report import charts


def test_runs_that_the_gate_stopped_are_marked_and_left_out_of_the_line():
    nights = [
        {
            "when": datetime(2025, 1, day),
            "status": status,
            "headline": {"ndcg": {"value": value, "baseline_value": None}},
        }
        for day, status, value in [
            (1, "published", 0.3),
            (2, "rejected", 0.1),
            (3, "published", 0.4),
        ]
    ]
    figure = charts.history(nights)
    lines = {line.get_label(): list(line.get_ydata()) for line in figure.axes[0].lines}
    assert lines["Model"] == [0.3, 0.4]
    assert lines["Stopped by the gate"] == [0.1]
    assert charts.data_uri(figure).startswith("data:image/svg+xml")
