"""Figures 2 and 3 of Dayan (2008). Constants that the paper's text does not give are ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from covertly.figures.vincent import Drawing
from covertly.inference.load import fields
from covertly.observers import Load
from covertly.plots import COLOURS

_ORDER = ("neutral", "incompatible", "compatible")  # the paper's
_INPUTS = ("n1", "t", "n2", "d")


def _hinton(ax: Any, title: str, matrix: np.ndarray, rows: list[str]) -> None:
    """Area shows size, and an open square is negative."""
    y, x = np.indices(matrix.shape).reshape(2, -1)
    faces = np.where(matrix.ravel() < 0, "white", "0.15").tolist()
    ax.scatter(
        x, y, 110 * abs(matrix.ravel()) / abs(matrix).max(), faces, marker="s", edgecolors="0.15", linewidths=0.5
    )
    ax.axvline(3.5, color="0.8", linewidth=0.7)
    ax.set_xticks(range(8), _INPUTS * 2)
    ax.set_yticks(range(len(rows)), rows)
    ax.set(xlim=(-0.6, 7.6), ylim=(len(rows) - 0.4, -0.6), xlabel="small fields         large fields")
    ax.set_title(f"{title} (largest {abs(matrix).max():.3g})", loc="left", fontsize=9)


def generative_model() -> Drawing:
    """The weights, and each unit's mean and SD in the six conditions of Table 1."""
    values = Load().values()
    conditions = [(load, distractor) for load in ("low", "high") for distractor in _ORDER]
    shown = [
        fields.display_number(fields.LOADS.index(load), fields.DISTRACTORS.index(kind)) for load, kind in conditions
    ]
    names, (means, sds) = [", ".join(each) for each in conditions], fields.moments(np, values)
    panels = {
        "(A) Weights": (fields.weights(np, values).T, [f"input {name}" for name in _INPUTS]),
        "(B) Means": (means[shown], names),
        "SDs": (sds[shown], names),
    }
    figure = Figure(figsize=(8.2, 2.6))
    axes = figure.subplots(1, 3)
    for ax, (title, (matrix, rows)) in zip(axes, panels.items(), strict=True):
        _hinton(ax, title, matrix, rows)
    axes[2].tick_params(labelleft=False)
    tables = [pd.DataFrame(matrix, rows, fields.UNITS) for matrix, rows in panels.values()]
    return figure, pd.concat(tables, keys=["weight", "mean", "sd"], names=["quantity", "row"]).reset_index()


def results() -> Drawing:
    """Steps to a correct choice, and errors, in the nine simulated conditions."""
    numbers = Load().predict().query("target_identity == 1")
    numbers = numbers[["load", "distractor", "mean_steps"]].assign(p_error=1 - numbers["p_correct"])
    figure = Figure(figsize=(7.2, 2.9))
    panels = ("mean_steps", "(A) Reaction time", "steps to a correct choice"), ("p_error", "(B) Errors", "error rate")
    for ax, (measure, title, label) in zip(figure.subplots(1, 2), panels, strict=True):
        for offset, (distractor, colour) in enumerate(zip(_ORDER, ("0.55", COLOURS[1], COLOURS[0]), strict=True), -1):
            heights = numbers.loc[numbers["distractor"] == distractor, measure]
            ax.bar(np.arange(3) + 0.27 * offset, heights, 0.25, color=colour, label=distractor)
        ax.set_xticks(range(3), ["low load", "high load", "degraded"])
        ax.set_ylabel(label)
        ax.set_title(f"{title}, simulated", loc="left", fontsize=9)
    ax.legend(loc="upper left")
    return figure, numbers


FIGURES: dict[str, Callable[[], Drawing]] = {"dayan2008_figure2": generative_model, "dayan2008_figure3": results}
