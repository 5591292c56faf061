"""What a run's metrics mean, in sentences for the summary and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from trustrec_spark.evaluation.metrics import LOWER_IS_BETTER, Metric, find
from trustrec_spark.evaluation.per_user import SEGMENTS
from trustrec_spark.report.labels import SIGNAL_GAIN, label

BASELINES = ("weighted_rating", "most_popular", "trending")
TRUST_GAIN = "trust_gain"


def telling(metrics: Sequence[Metric], input_counts: Mapping[str, int]) -> list[Metric]:
    """Without ratings, errors are those on pseudo-ratings: on a formula, and not on users."""
    is_rated = bool(input_counts.get("ratings"))
    return [row for row in metrics if is_rated or row.metric not in LOWER_IS_BETTER]


def headline(metrics: Sequence[Metric], model: str) -> dict[str, dict[str, Any]]:
    """NDCG and RMSE of the published model, each beside the best other baseline's."""
    found = {}
    for metric in ("ndcg", "rmse"):
        if ours := find(metrics, model, metric):
            rivals = [row for b in BASELINES if b != model and (row := find(metrics, b, metric))]
            best = min(rivals, key=_badness, default=None)
            found[metric] = {
                "k": ours.k,
                "value": ours.value,
                "std_error": ours.std_error,
                "baseline": best.model if best else None,
                "baseline_value": best.value if best else None,
                "loses": bool(best and _badness(best) < _badness(ours)),
            }
    return found


def verdict(metrics: Sequence[Metric], model: str) -> list[str]:
    if not metrics:
        return ["There were too few rows to hold some out, so the model was not evaluated."]
    sentences = []
    for metric, result in headline(metrics, model).items():
        name, ours, theirs = label(metric, result["k"]), result["value"], result["baseline_value"]
        if theirs is None:
            sentences.append(f"{label(model)} has {name} {ours:.4f}.")
        else:
            outcome = "loses to" if result["loses"] else "ties with" if ours == theirs else "beats"
            close = 0 < abs(ours - theirs) < (result["std_error"] or 0)
            sentences.append(
                f"{label(model)} {outcome} the best baseline, {label(result['baseline']).lower()}, "
                f"on {name}: {ours:.4f} against {theirs:.4f}"
                + (", which is within one standard error." if close else ".")
            )
    return sentences + _on_signals(metrics) + _on_trust(metrics)


def _on_signals(metrics: Sequence[Metric]) -> list[str]:
    clear = [row for row in metrics if row.model.startswith(SIGNAL_GAIN) and (row.low or 0) > 0]
    if not clear:
        return []
    ordered = sorted(clear, key=lambda row: -row.value)
    named = ", ".join(f"{label(row.model).lower()} ({row.value:+.4f})" for row in ordered)
    return [f"Signals that clearly raised {label('ndcg', clear[0].k)}: {named}."]


def _on_trust(metrics: Sequence[Metric]) -> list[str]:
    gains = [row for s in SEGMENTS if (row := find(metrics, TRUST_GAIN, "ndcg", s))]
    if not gains:
        return []
    name, sentences = label("ndcg", gains[0].k), []
    for verb, rows in [
        ("raised", [row for row in gains if (row.low or 0) > 0]),
        ("lowered", [row for row in gains if (row.high or 0) < 0]),
    ]:
        if rows:
            who = ", ".join(f"{label(row.segment).lower()} ({row.value:+.4f})" for row in rows)
            sentences.append(f"Trust {verb} {name} for {who}.")
    return sentences or [f"Trust made no difference to {name} that stands out from noise."]


def _badness(row: Metric) -> float:
    return row.value if row.metric in LOWER_IS_BETTER else -row.value
