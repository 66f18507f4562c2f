"""Pictures of recovery, calibration and power studies."""

import math
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from covertly.fitting.studies.recovery import QUANTITY
from covertly.plots import COLOURS, STYLE, MakeFigure

_MOST_PANELS = 24


def _panels(table: pd.DataFrame, make: MakeFigure) -> tuple[Figure, Iterator[tuple[Any, pd.DataFrame]]]:
    groups = list(table.groupby(QUANTITY, sort=False))[:_MOST_PANELS]
    across = min(len(groups), 4)
    down = math.ceil(len(groups) / across)
    figure = make(figsize=(2.7 * across + 0.3, 2.6 * down + 0.3))
    figure.suptitle("Simulated data", fontsize=9)
    axes = [figure.add_subplot(down, across, index) for index in range(1, len(groups) + 1)]
    for ax, ((parameter, level, condition), _) in zip(axes, groups, strict=True):
        ax.set_title(f"{parameter}{f', {level}' * (table['level'].nunique() > 1)}\n{condition}".strip(), fontsize=8)
    return figure, zip(axes, (rows for _, rows in groups), strict=True)


@matplotlib.rc_context(STYLE)
def recovered(table: pd.DataFrame, make: MakeFigure = Figure) -> Figure:
    figure, panels = _panels(table, make)
    for ax, rows in panels:
        rows = rows.head(500)
        if np.ptp(rows["true"]) < 1e-9:  # one true value: line the estimates up in order beside it
            rows = rows.sort_values("median")
            x = np.arange(len(rows))
            ax.axhline(rows["true"].iloc[0], color="0.2", linewidth=0.8)
            ax.set(xticks=[], xlabel="data sets, in order")
        else:
            x = rows["true"].to_numpy()
            if x.min() > 0 and x.max() > 20 * x.min():
                ax.set(xscale="log", yscale="log")
                for axis in (ax.xaxis, ax.yaxis):
                    axis.set_major_formatter("{x:g}")
                    axis.set_minor_formatter("")
            ax.plot(*[[x.min(), x.max()]] * 2, color="0.2", linewidth=0.8)
            ax.set_xlabel("true value")
        ax.vlines(x, rows["lower"], rows["upper"], color="0.85", linewidth=0.5, zorder=0)
        ax.scatter(x, rows["median"], 6, np.where(rows["converged"], COLOURS[0], COLOURS[1]).tolist())
    figure.supylabel("estimate and 95% interval", fontsize=9)
    return figure


@matplotlib.rc_context(STYLE)
def calibration(curves: pd.DataFrame, make: MakeFigure = Figure) -> Figure:
    figure, panels = _panels(curves, make)
    for ax, rows in panels:
        ax.fill_between(
            rows["rank"], rows["lower"] - rows["rank"], rows["upper"] - rows["rank"], color="0.88", linewidth=0
        )
        ax.plot(rows["rank"], rows["ecdf"] - rows["rank"], color=COLOURS[0], linewidth=1)
        ax.set_xlabel("rank of the true value")
    figure.supylabel("ECDF − uniform, 99% band", fontsize=9)
    return figure


@matplotlib.rc_context(STYLE)
def confusion(summary: pd.DataFrame, make: MakeFigure = Figure) -> Figure:
    shares = summary.iloc[:, 1:].to_numpy(float)
    names, places = list(summary.columns[1:]), range(len(shares))
    figure = make(figsize=(2.4 + 0.8 * len(names), 1.8 + 0.8 * len(names)))
    ax = figure.subplots()
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        ax.text(column, row, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.55 else "black")
    ax.set_xticks(places, names, rotation=30, ha="right")
    ax.set_yticks(places, names)
    ax.set(xlabel="predicted best", ylabel="simulated")
    return figure


@matplotlib.rc_context(STYLE)
def power(table: pd.DataFrame, make: MakeFigure = Figure) -> Figure:
    x, series = ("participants", "trials") if table["participants"].nunique() > 1 else ("trials", "participants")
    figure = make(figsize=(4.8, 3.4))
    ax = figure.subplots()
    for (value, rows), colour in zip(table.sort_values(x).groupby(series), COLOURS * 10, strict=False):
        errors = np.maximum([rows["power"] - rows["lower"], rows["upper"] - rows["power"]], 0)
        ax.errorbar(
            rows[x], rows["power"], errors, marker="o", color=colour, elinewidth=0.8, label=f"{series}: {value}"
        )
    ax.axhline(0.8, color="0.5", linestyle=":", linewidth=1)
    ax.set(xlabel=x, ylabel="share of simulated studies that succeed", ylim=(0, 1.02), xticks=table[x].unique())
    ax.legend()
    return figure
