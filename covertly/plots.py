"""Pictures of a fit: the data as points, over the model's predictions as lines and bands."""

import math
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from covertly.fitting.results.predictive import RESULTS, SURPRISING
from covertly.fitting.trials import GROUP
from covertly.models.base import RangeCheck
from covertly.models.designs import label
from covertly.models.errors import unknown

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # safe for colour blindness
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a label with dollar signs is only a label
}
_MOST_PANELS, _ACROSS = 16, 4
_OPTIMAL: dict[str, Any] = {"linestyle": ":", "linewidth": 1, "marker": "x", "markersize": 4}
_LETTERS_ACROSS = 32  # a panel
_MOST_NAMES = 80
_MOST_TRIALS = 18

MakeFigure = Callable[..., Figure]


def displayed() -> MakeFigure:
    """What makes a figure that pyplot will show."""
    from matplotlib import pyplot

    # Jupyter turns on its display of plots as the backend loads. Inside our `rc_context`, that would be undone.
    pyplot.switch_backend(pyplot.get_backend())
    return pyplot.figure


def factors(checks: pd.DataFrame) -> list[str]:
    return [name for name in checks if name not in ("measure", "participant", *RESULTS)]


@matplotlib.rc_context(STYLE)
def conditions(
    checks: pd.DataFrame, participant: str, make: MakeFigure = Figure, x: str | None = None, source: str = "model"
) -> Figure:
    """A row of panels for each measure. The first factor runs along x by default, and the last gives the colours."""
    people = list(checks["participant"].unique())
    participant = people[0] if participant == GROUP else participant
    if participant not in people:
        raise unknown("participant", participant, people)
    rows = checks[checks["participant"] == participant]
    *others, series = factors(checks)
    if (x := x or others[0]) not in others:
        raise unknown("varying column", x, others)
    facets = [name for name in others if name != x]
    panel = [label(row) for row in rows[facets].to_dict("records")] if facets else ""
    rows = rows.assign(panel=panel)
    panels, measures = list(rows["panel"].unique()), list(rows["measure"].unique())
    across = min(len(panels), _ACROSS)
    down = math.ceil(min(len(panels), _MOST_PANELS) / across)
    side_by_side = len(panels) == 1
    wrapped = math.ceil(len(measures) / _ACROSS), min(len(measures), _ACROSS)
    shape = wrapped if side_by_side else (down * len(measures), across)
    figure = make(figsize=(max(3.1 * shape[1], 4.5), 2.6 * shape[0] + 0.7))
    grid = figure.subplots(*shape, squeeze=False).reshape(-1, 1 if side_by_side else down * across)
    for spare in grid[len(measures) :].flat:
        spare.remove()

    numeric = pd.api.types.is_numeric_dtype(rows[x]) and rows[x].notna().all()
    ticks = pd.Index(rows[x].drop_duplicates().sort_values())
    rows = rows.assign(position=rows[x] if numeric else ticks.get_indexer(rows[x]))
    colours = dict(zip([name for name in rows[series].unique() if name], COLOURS * 10, strict=False)) | {"": "0.2"}
    handles = {}
    for axes in grid:
        for ax in axes[1:]:
            ax.sharey(axes[0])
    for measure, axes in zip(measures, grid, strict=False):
        for index, ax in enumerate(axes):
            shown = (
                rows[(rows["measure"] == measure) & (rows["panel"] == panels[index])]
                if index < len(panels)
                else rows[:0]
            )
            if shown.empty:
                ax.set_axis_off()
                continue
            for number, (name, line) in enumerate(shown.groupby(series, sort=False)):
                nudge = 0.16 * (number - (shown[series].nunique() - 1) / 2)
                handles[name] = _draw_series(
                    ax, line.sort_values("position"), colours[name], numeric and len(ticks) > 1, nudge
                )
            labels = [_tick(value) for value in ticks]
            if not numeric or _have_room(ticks.to_numpy(float), labels):
                ax.set_xticks(ticks if numeric else range(len(ticks)), labels)
            if not numeric or len(ticks) == 1:
                ax.set_xlim(rows["position"].min() - 0.6, rows["position"].max() + 0.6)
            ax.set(title=panels[index], xlabel=x.replace("_", " "), ylabel=measure if index % across == 0 else "")
    handles.pop("", None)
    if rows["optimal"].notna().any():
        handles["optimal observer"] = Line2D([], [], color="0.3", **_OPTIMAL)
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=len(handles))
    who = "Everyone pooled" if participant == GROUP and len(people) > 1 else "" if participant == GROUP else participant
    hidden = f"\nThe first {_MOST_PANELS} of {len(panels)} panels" * (len(panels) > _MOST_PANELS)
    shown = "data (points), " * bool(rows["observed"].notna().any()) + f"{source} with 95% interval"
    figure.suptitle(f"{who}{': ' * bool(who)}{shown}{hidden}", fontsize=10)
    return figure


def _tick(value: object) -> str:
    return "none" if pd.isna(value) else f"{value:.3g}" if isinstance(value, float) else str(value)


def _have_room(ticks: np.ndarray, labels: list[str]) -> bool:
    return np.diff(ticks).min(initial=np.inf) > np.ptp(ticks) * (1 + max(map(len, labels))) / _LETTERS_ACROSS


def _draw_series(ax: Any, line: pd.DataFrame, colour: str, joined: bool, nudge: float) -> Any:
    x = line["position"] + (0 if joined else nudge)
    if joined and len(line) > 1:
        ax.fill_between(x, line["lower"], line["upper"], color=colour, alpha=0.22, linewidth=0)
        ax.plot(x, line["median"], color=colour, linewidth=1.2)
    else:
        ax.vlines(x, line["lower"], line["upper"], color=colour, alpha=0.3, linewidth=11)
        ax.plot(x, line["median"], "_", color=colour, markersize=11)
    ax.plot(x, line["optimal"], color=colour, **_OPTIMAL | ({} if joined else {"linestyle": "none"}))
    return ax.plot(x, line["observed"], "o", color=colour, markersize=5, markeredgecolor="white", markeredgewidth=0.6)[
        0
    ]


@matplotlib.rc_context(STYLE)
def roc(curves: pd.DataFrame, points: pd.DataFrame, make: MakeFigure = Figure) -> Figure:
    """Up to four conditions to a panel."""
    observed = list(points.groupby("condition", sort=False))[: 4 * _MOST_PANELS]
    panels = math.ceil(len(observed) / 4)
    across, down = min(panels, _ACROSS), math.ceil(panels / _ACROSS)
    figure = make(figsize=(max(3.5 * across, 4.5), 3.4 * down + 0.4))
    for panel in range(panels):
        ax = figure.add_subplot(down, across, panel + 1)
        for (condition, own), colour in zip(observed[4 * panel : 4 * panel + 4], COLOURS, strict=False):
            curve = curves[curves["condition"] == condition]
            ax.fill_between(
                curve["false_alarm_rate"], curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0
            )
            ax.plot(curve["false_alarm_rate"], curve["median"], color=colour, linewidth=1, label=condition)
            ax.plot(own["false_alarm_rate"], own["hit_rate"], "o", color=colour, markeredgecolor="white")
        ax.plot([0, 1], [0, 1], ":", color="0.6", linewidth=1)
        ax.set(xlabel="false-alarm rate", ylabel="hit rate", xlim=(0, 1), ylim=(0, 1.01))
        ax.legend(loc="lower right", fontsize=7)
    figure.suptitle("Data (points), fitted curves with 95% interval", fontsize=10)
    return figure


@matplotlib.rc_context(STYLE)
def people(checks: pd.DataFrame) -> Figure:
    """Every participant's conditions, observed against predicted, with the clear misses named."""
    rows = checks[checks["participant"] != GROUP]
    measures = rows["measure"].unique()
    across = min(len(measures), 3)
    down = math.ceil(len(measures) / across)
    figure = Figure(figsize=(max(3.6 * across, 4.5), 3.6 * down))
    for index, measure in enumerate(measures, 1):
        ax, shown = figure.add_subplot(down, across, index), rows[rows["measure"] == measure]
        missed = shown["p"] < SURPRISING
        ax.hlines(shown["observed"], shown["lower"], shown["upper"], color="0.85", linewidth=0.6, zorder=1)
        ax.scatter(
            shown["median"], shown["observed"], 14, np.where(missed, COLOURS[1], COLOURS[0]), zorder=2, linewidths=0
        )
        ax.axline((shown["median"].mean(),) * 2, slope=1, color="0.3", linewidth=0.7)
        worst = shown.assign(gap=abs(shown["observed"] - shown["median"]))[missed].nlargest(8, "gap")
        for name, x, y in worst[["participant", "median", "observed"]].itertuples(index=False):
            ax.annotate(name[:20], (x, y), (3, 3), textcoords="offset points", fontsize=7)
        ax.set(xlabel=f"predicted {measure}", ylabel=f"observed {measure}")
    return figure


@matplotlib.rc_context(STYLE)
def ranges(check: RangeCheck) -> Figure:
    """Each participant's own estimate, over the range that the model can reach."""
    table = check.table.assign(outside=check.outside, beyond=check.beyond).sort_values("estimate")
    figure = Figure(figsize=(min(max(0.17 * len(table) + 1.5, 4.5), 11), 3.6))
    ax, x = figure.subplots(), np.arange(len(table))
    colours = np.where(table["beyond"], COLOURS[1], COLOURS[0]).tolist()
    ax.axhspan(*check.limits, color="0.9", label="what the model can reach")
    ax.vlines(x, table["lower"], table["upper"], colors=colours, linewidth=np.where(table["outside"], 3, 1))
    ax.scatter(x, table["estimate"], 16, colours)
    named = len(table) <= _MOST_NAMES
    ax.set_xticks(x[: len(x) * named], [name[:20] for name in table.index[: len(x) * named]], rotation=90, fontsize=7)
    ax.set(xlabel="participant", ylabel=check.quantity.replace(" when", "\nwhen"), xlim=(-1, len(x)))
    ax.legend(loc="lower right")
    return figure


@matplotlib.rc_context(STYLE)
def beliefs(posterior: pd.DataFrame, threshold: float, make: MakeFigure = Figure) -> Figure:
    """A sequential observer's beliefs, step by step, with a panel for each trial. A dot marks the first crossing."""
    trials = [rows for _, rows in posterior.groupby("trial")][:_MOST_TRIALS]
    across = min(len(trials), 3)
    down = math.ceil(len(trials) / across)
    figure = make(figsize=(max(3.1 * across, 5), 2 * down + 0.7))
    others = [name for name in ("p_incompatible", "p_high_load", "p_degraded") if posterior[name].std() > 1e-9]
    for index, rows in enumerate(trials, 1):
        ax, target = figure.add_subplot(down, across, index), rows["p_target_1"]
        ax.hlines([1 - threshold, threshold], 0, rows["step"].max(), color="0.6", linestyle=":", linewidth=1)
        lines = ax.plot(rows["step"], target, color="0.1", linewidth=1.8, label="target 1", zorder=3)
        for name, colour in zip(others, COLOURS, strict=False):
            lines += ax.plot(rows["step"], rows[name], color=colour, linewidth=1, label=name[2:].replace("_", " "))
        crossed = rows[np.maximum(target, 1 - target) >= threshold].head(1)
        ax.plot(crossed["step"], crossed["p_target_1"], "o", color="0.1")
        title = "{load}, {distractor}, target {target_identity}".format(**rows.iloc[0])
        ax.set(title=title, xlabel="step", ylabel="posterior", ylim=(-0.03, 1.03))
    figure.legend(handles=lines, loc="outside lower center", ncols=len(lines))
    return figure
