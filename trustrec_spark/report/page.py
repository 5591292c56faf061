"""One self-contained HTML page from plain data. The template escapes all text."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from trustrec_spark.report import charts
from trustrec_spark.report.labels import SIGNAL_GAIN, is_gain, label, reason

_COLUMNS = ["ndcg", "precision", "recall", "map", "hit_rate", "coverage", "rmse", "mae"]
_NIGHTS_PLOTTED, _NIGHTS_LISTED = 60, 7
_HEAD_SHARE = 0.1


@dataclass(frozen=True)
class RunFacts:
    record: dict[str, Any]
    history: list[dict[str, Any]]  # every run's record, oldest first
    metrics: pd.DataFrame
    popularity: pd.DataFrame  # for each number of votes: items, listed_items, slots
    samples: list[dict[str, Any]]


@dataclass(frozen=True)
class Report:
    """The page. As the last value of a notebook cell, it shows itself."""

    html: str = field(repr=False)
    samples: list[dict[str, Any]] = field(repr=False)  # the lists on the page

    def save(self, path: str | Path) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:900px;border:0"
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="{style}"></iframe>'


def render(run: RunFacts | None = None, study: pd.DataFrame | None = None) -> Report:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "label": label,
        "reason": reason,
        "image": charts.data_uri,
        "count": "{:,}".format,
        "share": "{:.0%}".format,
        "score": lambda value: "–" if pd.isna(value) else f"{value:.4f}",
    }
    html = environment.get_template("page.html").render(
        run=None if run is None else _run(run), study=None if study is None else _study(study)
    )
    return Report(html, run.samples if run else [])


def _run(facts: RunFacts) -> dict[str, Any]:
    details = facts.record["details"]
    metrics = facts.metrics.astype(dict.fromkeys(["k", "value", "low", "high"], float))
    metrics = metrics.assign(
        _model=metrics.model.map(_order(details["model"], *charts.MODEL_COLOURS)),
        _segment=metrics.segment.map(_order("all", "newcomers", "light", "heavy")),
    ).sort_values(["_model", "_segment"])
    gains = metrics[metrics.model == "trust_gain"]
    signals = metrics.loc[[model.startswith(SIGNAL_GAIN) for model in metrics.model]]
    metrics = metrics.loc[[not is_gain(model) for model in metrics.model]]
    rounds = pd.DataFrame(details["rounds"])
    nights = [
        run
        | {"when": run["as_of"] or run["started_at"], "headline": run["details"].get("headline")}
        | {"latest": _latest_row(run)}
        for run in facts.history[-_NIGHTS_PLOTTED:]
    ]
    measured = [night for night in nights if night["headline"]]
    return {
        **facts.record,
        "segments": {name: _table(rows) for name, rows in metrics.groupby("segment", sort=False)},
        "segment_chart": charts.by_segment(metrics) if len(metrics) else None,
        "gain_chart": charts.trust_gain(gains) if len(gains) else None,
        "signal_chart": charts.signal_gains(signals) if len(signals) else None,
        "training_chart": charts.training_curve(rounds) if len(rounds) else None,
        "history_chart": charts.history(measured) if len(measured) > 1 else None,
        "nights": nights[::-1][:_NIGHTS_LISTED],
        "reach": _reach(facts.popularity),
        "samples": facts.samples,
    }


def _latest_row(run: dict[str, Any]) -> datetime | None:
    seconds = run["details"].get("lineage", {}).get("latest")
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _order(*names: str) -> dict[str, int]:
    return {name: place for place, name in enumerate(dict.fromkeys(names))}


def _table(rows: pd.DataFrame) -> dict[str, Any]:
    values = rows.pivot(index="model", columns="metric", values="value").loc[rows.model.unique()]
    columns = [metric for metric in _COLUMNS if metric in values]
    k = rows.groupby("metric").k.max().fillna(0)
    return {
        "headings": [label(metric, int(k[metric])) for metric in columns],
        "best": [values[m].min() if m in ("rmse", "mae") else values[m].max() for m in columns],
        "rows": {model: list(row) for model, row in values[columns].iterrows()},
    }


def _reach(by_votes: pd.DataFrame) -> dict[str, Any] | None:
    """How much of the catalogue the lists use, and how much they lean on the popular part."""
    if not by_votes.slots.sum():
        return None
    ordered = by_votes.sort_values("votes", ascending=False)
    ordered = ordered.assign(votes=ordered.votes * ordered["items"])
    curve = pd.DataFrame(
        {name: np.r_[0, ordered[name].cumsum()] / ordered[name].sum() for name in ordered}
    )
    return {
        "catalogue": int(ordered["items"].sum()),
        "listed": int(ordered.listed_items.sum()),
        "head": _HEAD_SHARE,
        "head_slots": np.interp(_HEAD_SHARE, curve["items"], curve.slots),
        "head_votes": np.interp(_HEAD_SHARE, curve["items"], curve.votes),
        "chart": charts.popularity(curve),
    }


def _gain(rmse: pd.DataFrame, model: str, rival: str) -> dict[str, float] | None:
    if not {model, rival} <= set(rmse):
        return None
    gain = 1 - rmse[model] / rmse[rival]
    return {"mean": gain.mean(), "ratios": int((gain > 0).sum())}


def _study(study: pd.DataFrame) -> dict[str, Any]:
    sweep, grid = (study[study.experiment == name] for name in ("sweep", "grid"))
    rmse = sweep.pivot_table("rmse", "train_ratio", "model")
    models = list(rmse.mean().sort_values(ascending=False).index)
    fits = sweep.groupby(["train_ratio", "model"])
    return {
        "models": models,
        "repeats": sweep["repeat"].nunique(),
        "sparsity": sweep.groupby("train_ratio").sparsity.mean().to_dict(),
        "means": {m: fits[m].mean().unstack().to_dict("index") for m in ("rmse", "mae")},
        "spreads": {m: fits[m].std().fillna(0).unstack().to_dict("index") for m in ("rmse", "mae")},
        "wins": int((rmse.idxmin(axis=1) == models[-1]).sum()),
        "gain": _gain(rmse, "TrustSVD", "SVD++"),
        "gain_on_mean": _gain(rmse, "Default TrustSVD", "User mean"),
        "sweep_chart": charts.error_by_sparsity(study),
        "grid_chart": charts.penalty_grid(study) if len(grid) else None,
        "folds": grid["repeat"].nunique(),
    }
