"""Results as plain text, the same on a terminal and in a log."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from trustrec_spark.evaluation.metrics import Metric
from trustrec_spark.job.run import RunResult
from trustrec_spark.job.verdict import telling
from trustrec_spark.report.labels import is_gain, label, reason
from trustrec_spark.terminal import printable

_SHOWN = ("ndcg", "recall", "coverage", "rmse", "mae")


def summary(result: RunResult) -> str:
    record, location = result.record, result.warehouse.location
    if result.already_published:
        return f"Run {record.run_id} was already published in {location}. Nothing has changed."
    details, seconds = record.details, sum(record.stage_seconds.values())
    counts = {name: n for name, n in record.input_counts.items() if "." not in name}
    remarks = {name: n for name, n in record.input_counts.items() if name.endswith("_pairs")}
    facts = {
        "Read": _listed(counts | remarks),
        "Values": details["values"],
        "Set aside": _listed(record.set_aside),
        "Held out": details["held_out"] if result.metrics else "",
        "Start": details["start"] if details["rounds"] else "",
        "Lists by": _listed(details["users"]),
        "Fallback": details["fallback"].replace("_", " "),
    }
    metrics = telling(result.metrics, record.input_counts)
    paragraphs = [
        [f"{name + ':':<11}{text}" for name, text in facts.items() if text] + details["notes"],
        [_metrics_table(metrics)] if metrics else [],
        details["verdict"],
        [record.cause] if record.cause else [],
        [f"Published run {record.run_id} in {location} after {seconds:.0f} s."],
    ]
    return "\n" + "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def sample_lines(samples: Iterable[Mapping[str, Any]]) -> str:
    lines = []
    for sample in samples:
        heading = printable(f"For user {sample['user']}, from {sample['source']}:")
        lines += ["", heading, *list_lines(sample["rows"][:3])]
    return "\n".join(lines)


def list_lines(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    lines = []
    for row in rows:
        why = f"  ({text})" if (text := reason(row)) else ""
        lines.append(printable(f"{row['rank']:>4}. {row['name']}{why}"))
    return lines


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{label(name).lower()} {n:,}" for name, n in counts.items() if n)


def _metrics_table(metrics: Sequence[Metric]) -> str:
    overall = [row for row in metrics if row.segment == "all" and not is_gain(row.model)]
    columns: dict[str, dict[str, float]] = {}
    for metric in _SHOWN:
        for row in (row for row in overall if row.metric == metric):
            columns.setdefault(label(metric, row.k), {})[label(row.model)] = row.value
    return pd.DataFrame(columns).to_string(float_format="{:.4f}".format, na_rep="-", col_space=8)
