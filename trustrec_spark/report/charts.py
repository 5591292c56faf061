"""The report's plots. Figures are made without pyplot, so a notebook's own state is untouched."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trustrec_spark.report.labels import label

BLUE, ORANGE, GREEN, RED, GREY, INK = (
    "#2563c9",
    "#d9822b",
    "#23855b",
    "#c2402f",
    "#98a2b0",
    "#475262",
)
PURPLE = "#8a5fbf"
MODEL_COLOURS = {  # in the order that models are shown
    "trustsvd": BLUE,
    "trustsvd_no_trust": "#8fb4ee",
    "wsrec": GREEN,
    "upcc": ORANGE,
    "ipcc": PURPLE,
    "trending": "#5d6b7e",
    "most_popular": GREY,
    "weighted_rating": "#cdd3dc",
}
_STUDY_LINES = {
    "IPCC": (GREY, ".-"),
    "UPCC": (ORANGE, ".-"),
    "WSRec": (GREEN, ".-"),
    "SVD++": (PURPLE, ".-"),
    "TrustSVD": (BLUE, ".-"),
    "Default TrustSVD": (RED, ".-"),
    "User mean": (INK, "--"),
}
_WIDE, _HALF = 9.6, 4.6  # inches


def data_uri(figure: Figure) -> str:
    """An SVG image. As an image it shares no ids or styles with the page or a notebook."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", transparent=True, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def by_segment(metrics: pd.DataFrame) -> Figure:
    """NDCG of each model in each segment, with confidence intervals."""
    rows = metrics[metrics.metric == "ndcg"]
    segments, models = list(rows.segment.unique()), list(rows.model.unique())
    figure, (axes,) = _figure(_WIDE, 2.9)
    width = 0.8 / len(models)
    for i, model in enumerate(models):
        own = rows[rows.model == model].set_index("segment").reindex(segments)
        axes.bar(
            np.arange(len(segments)) + (i - (len(models) - 1) / 2) * width,
            own.value,
            width * 0.9,
            yerr=(own.high - own.value).fillna(0),
            error_kw={"ecolor": INK, "linewidth": 0.8},
            color=MODEL_COLOURS[model],
            label=label(model),
        )
    users = rows.groupby("segment")["count"].max()
    axes.set_xticks(range(len(segments)), [f"{label(s)} ({users[s]:,})" for s in segments])
    axes.set_ylim(bottom=0)
    _finish(axes, y=label("ndcg", int(rows.k.iloc[0])), legend=True)
    return figure


def trust_gain(gains: pd.DataFrame) -> Figure:
    """With trust minus without, by segment. Colour marks intervals that exclude zero."""
    shown = [metric for metric in ("ndcg", "rmse") if metric in set(gains.metric)]
    figure, panels = _figure(_WIDE, 2.1, len(shown))
    for axes, metric in zip(panels, shown, strict=True):
        rows, sign = gains[gains.metric == metric], -1 if metric == "rmse" else 1
        _intervals(axes, rows, [label(segment) for segment in rows.segment], sign)
        _finish(axes, x=f"Change in {label(metric)} ({'right' if sign > 0 else 'left'} is better)")
    return figure


def signal_gains(gains: pd.DataFrame) -> Figure:
    """NDCG with each signal, minus without it."""
    rows = gains.sort_values("value", ascending=False)
    figure, (axes,) = _figure(_WIDE, 0.8 + 0.3 * len(rows))
    _intervals(axes, rows, [label(model) for model in rows.model], 1)
    _finish(axes, x=f"Gain in {label('ndcg', int(rows.k.iloc[0]))}")
    return figure


def _intervals(axes: Axes, rows: pd.DataFrame, names: list[str], sign: int) -> None:
    for place, row in enumerate(rows.to_dict("records")):
        clear = row["low"] * row["high"] > 0
        colour = GREY if not clear else GREEN if row["value"] * sign > 0 else RED
        axes.plot([row["low"], row["high"]], [place, place], color=colour, linewidth=2)
        axes.plot(row["value"], place, "o", color=colour)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5))


def training_curve(rounds: pd.DataFrame) -> Figure:
    objectives = list(rounds.objective.unique())
    figure, panels = _figure(_WIDE, 2.5, len(objectives))
    for axes, objective in zip(panels, objectives, strict=True):
        own = rounds[rounds.objective == objective].reset_index(drop=True)
        for fit, colour in (("hold-out", BLUE), ("final", ORANGE)):
            part = own[own.fit == fit]
            if len(part):
                axes.plot(
                    part.index + 1, part.loss, ".-", color=colour, label=f"{label(fit)} model"
                )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _finish(axes, x="Round", y=f"{label(objective)} loss", legend=True)
    return figure


def history(nights: Sequence[dict[str, Any]]) -> Figure:
    """Each run's headline metrics beside the best baseline's. Crosses were not published."""
    shown = [m for m in ("ndcg", "rmse") if any(m in night["headline"] for night in nights)]
    figure, panels = _figure(_WIDE, 2.5, len(shown))
    for axes, metric in zip(panels, shown, strict=True):
        rows = pd.DataFrame([night["headline"].get(metric, {}) for night in nights])
        stopped = np.array([night["status"] == "rejected" for night in nights])
        axes.plot(rows.value[~stopped], "o-", color=BLUE, markersize=4, label="Model")
        axes.plot(rows.baseline_value[~stopped].astype(float), ".--", color=GREY, label="Baseline")
        if stopped.any():
            axes.plot(rows.value[stopped], "x", color=RED, label="Stopped by the gate")
        ticks = range(0, len(nights), -(-len(nights) // 5))
        axes.set_xticks(ticks, [f"{nights[i]['when']:%d %b %y}" for i in ticks])
        _finish(axes, y=label(metric), legend=True)
    return figure


def popularity(curve: pd.DataFrame) -> Figure:
    figure, (axes,) = _figure(_HALF, 3.0)
    axes.plot(curve["items"], curve.slots, color=BLUE, label="Places in lists")
    axes.plot(curve["items"], curve.votes, color=GREY, label="Ratings")
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    _finish(axes, x="Items, most rated first", y="Share that they take", legend=True)
    return figure


def error_by_sparsity(study: pd.DataFrame) -> Figure:
    """A study's mean RMSE and MAE against sparsity. Bands are one standard deviation."""
    sweep = study[study.experiment == "sweep"]
    figure, panels = _figure(_WIDE, 3.3, 2)
    for axes, metric in zip(panels, ("rmse", "mae"), strict=True):
        for model, rows in sweep.groupby("model", sort=False):
            ratios = rows.groupby("train_ratio")
            x, mean, spread = ratios.sparsity.mean(), ratios[metric].mean(), ratios[metric].std()
            colour, line = _STUDY_LINES[str(model)]
            axes.plot(x, mean, line, color=colour, label=model)
            axes.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        _finish(axes, x="Sparsity of the training matrix", y=label(metric))
    in_one_row: dict[str, Any] = _LEGEND | {"ncols": len(_STUDY_LINES)}
    figure.legend(*panels[0].get_legend_handles_labels(), **in_one_row, loc="outside upper left")
    return figure


def penalty_grid(study: pd.DataFrame) -> Figure:
    """Cross-validated RMSE over λ × λ_t. The best cell is bold."""
    grid = study[study.experiment == "grid"].pivot_table("rmse", "reg_param", "trust_reg_param")
    figure, (axes,) = _figure(1.5 + 1.1 * grid.shape[1], 0.9 + 0.5 * grid.shape[0])
    errors = grid.to_numpy()
    axes.pcolormesh(errors, cmap="Blues_r", edgecolors="white")
    middle = (np.nanmin(errors) + np.nanmax(errors)) / 2
    for (row, column), error in np.ndenumerate(errors):
        style = {
            "color": "white" if error < middle else "black",
            "weight": "bold" if error == np.nanmin(errors) else "normal",
        }
        axes.text(column + 0.5, row + 0.5, f"{error:.4f}", style, ha="center", va="center")
    axes.set_xticks(np.arange(grid.shape[1]) + 0.5, [f"{value:g}" for value in grid.columns])
    axes.set_yticks(np.arange(grid.shape[0]) + 0.5, [f"{value:g}" for value in grid.index])
    _finish(axes, x="λ_t, the weight of trust", y="λ, the penalty")
    axes.grid(False)
    return figure


_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 9, "labelcolor": INK, "ncols": 5}


def _figure(width: float, height: float, panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False, gridspec_kw={"wspace": 0.06})[0])


def _finish(axes: Axes, x: str = "", y: str = "", legend: bool = False) -> None:
    axes.set_xlabel(x, color=INK, fontsize=9)
    axes.set_ylabel(y, color=INK, fontsize=9)
    axes.tick_params(colors=INK, labelsize=9, length=0)
    axes.spines[:].set_visible(False)
    axes.grid(axis="y", color="#e4e8ee")
    axes.set_axisbelow(True)
    if legend:
        axes.legend(**_LEGEND, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
