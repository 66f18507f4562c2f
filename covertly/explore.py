"""Sliders for a model's parameters, in a notebook. Its predictions are redrawn as they move."""

import html
import io
import math
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from covertly.models import columns
from covertly.models.base import Model
from covertly.models.designs import label
from covertly.models.errors import InputError, unknown
from covertly.models.parameters import LOG, Parameter
from covertly.models.search.model import SearchModel
from covertly.plots import COLOURS, STYLE

try:
    import ipywidgets
except ImportError as error:
    raise ImportError("The sliders need ipywidgets. Install it with: pip install ipywidgets") from error

_STOPS = 41
_SIMULATED_TRIALS = 60_000  # few enough to keep up with a slider
_MOST_LINES = 12
_SHARE = -0.02, 1.02
# Each measure's title and axis. An axis stays still unless a line would leave it.
_MEASURES: dict[str, tuple[str, tuple[float, float] | None]] = {
    "proportion_correct": ("proportion correct", _SHARE),
    "hit_rate": ("hit rate", _SHARE),
    "false_alarm_rate": ("false-alarm rate", _SHARE),
    "valid": ("right after a valid cue", _SHARE),
    "invalid": ("right after an invalid cue", _SHARE),
    "cueing_effect": ("cueing effect", (-1.02, 1.02)),
    "mean_rt": ("mean correct RT, s (simulated)", None),
    "error_rate": ("error rate (simulated)", None),
}


class Explorer(ipywidgets.VBox):
    """What `Model.explore` shows. `model` is the observer that the sliders now describe, and `table` is as plotted."""

    def __init__(
        self, model: Model, design: pd.DataFrame, x: str | None, ranges: Mapping[str, tuple[float, float]]
    ) -> None:
        self._design = design
        self.sliders = _sliders(model, design, ranges)
        self._start = self.model = model.replace(**{name: slider.value for name, slider in self.sliders.items()})
        self.table = _predictions(self.model, design)
        self._plot = _Plot(self.table, x)
        self.picture = ipywidgets.Image(value=self._plot.draw(self.table), layout={"max_width": self._plot.width})
        self.caption = ipywidgets.HTML(_code(self.model))
        for slider in self.sliders.values():
            slider.observe(self._redraw, "value")
        controls = ipywidgets.Box(list(self.sliders.values()), layout={"flex_flow": "row wrap"})
        super().__init__([controls, self.caption, self.picture])

    def _redraw(self, _change: object) -> None:
        try:
            model = self._start.replace(**{name: slider.value for name, slider in self.sliders.items()})
            self.model, self.table = model, _predictions(model, self._design)
        except InputError as error:  # a notebook hides a callback's errors, and the old picture would pass for new
            self.caption.value, self.picture.layout.visibility = html.escape(str(error)), "hidden"
            return
        self.picture.value = self._plot.draw(self.table)
        self.caption.value, self.picture.layout.visibility = _code(model), "visible"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """With a still picture, for readers who have no running Python."""
        still = {"image/png": bytes(self.picture.value), "text/plain": f"Sliders for {self.model}"}
        return super()._repr_mimebundle_(**options) | still


def _code(model: Model) -> str:
    return f"<code>{html.escape(repr(model))}</code>"


def _sliders(model: Model, design: pd.DataFrame, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
    """One for each parameter that is set, that is given a range, or that a fit would free."""
    for name in ranges.keys() - model.parameters.keys():
        raise unknown(f"{model.name} parameter", name, model.parameters)
    model = model.replace(**{name: model.fixed.get(name, "free") for name in ranges})
    rows = model.read(model.usable_design(design), responses=False).assign(count=1)
    wanted = {*model.settings, *model.freed_by_default(rows)}
    sliders = {}
    for name, parameter in model.parameters.items():
        if name not in wanted:
            continue
        start = model.fixed.get(name, parameter.default)
        if start is None:
            start = _rounded(math.exp(dict(model.default_prior(name, rows).arguments)["mu"]))
        if name in ranges:
            stops = _within(parameter, ranges[name])
            start = min(max(start, stops[0]), stops[-1])
        else:
            stops = _usual(parameter, start)
        sliders[name] = ipywidgets.SelectionSlider(
            options=[(f"{stop:g}", stop) for stop in sorted({*stops, start})],
            value=start,
            description=name,
            tooltip=parameter.meaning,
            style={"description_width": "9em"},
            layout={"width": "28em"},
        )
    return sliders


def _rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}") + 0.0  # which turns -0 into 0


def _within(parameter: Parameter, ends: Any) -> list[float]:
    try:
        least, most = map(float, ends)
    except (TypeError, ValueError):
        least = most = math.nan
    if not -math.inf < least < most < math.inf:
        raise InputError(f"The range of {parameter.name} is {ends!r}, but must be two rising numbers, as in (0.2, 2).")
    for end in (least, most):
        parameter.parse(end)
    return [_rounded(stop, 6) for stop in np.linspace(least, most, _STOPS).round(14)]


def _usual(parameter: Parameter, start: float) -> list[float]:
    """Values that the default prior allows, and the default itself, which may be 0 or infinite."""
    priors, reach = parameter.priors, np.linspace(-2, 2, _STOPS) * parameter.priors.width
    if parameter.link is LOG:
        middle = start if parameter.default is None else math.exp(priors.centre)  # sigma is in the user's own units
        stops = [_rounded(stop) for stop in middle * np.exp(reach)]
    else:
        least, most = parameter.link.bounds
        ends = max(least, priors.centre + reach[0]), priors.ceiling or min(most, priors.centre + reach[-1])
        stops = [_rounded(stop, 3) for stop in np.linspace(*ends, _STOPS).round(14)]
    least, most = parameter.limits
    return [stop for stop in [*stops, parameter.default] if stop is not None and least <= stop <= most]


def _predictions(model: Model, design: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition: exact for a search observer, and otherwise simulated, always with one seed."""
    if isinstance(model, SearchModel):
        return model.performance(design)
    shown = int(columns.counts(model.usable_design(design)).sum())
    trials = model.simulate(design, repeats=math.ceil(_SIMULATED_TRIALS / max(shown, 1)), seed=0)
    conditions = model.factors(model.read(trials, responses=False)).join(trials.filter(["deadline"]))
    correct = trials["correct"].astype(float)
    measures = conditions.assign(mean_rt=trials["rt"].where(correct == 1), error_rate=1 - correct)
    return measures.groupby(list(conditions), sort=False, dropna=False, as_index=False).mean()


class _Plot:
    """A panel for each measure, and a line for each condition that is not along x. The first values stay, dotted."""

    @matplotlib.rc_context(STYLE)
    def __init__(self, table: pd.DataFrame, x: str | None) -> None:
        measures = [name for name in _MEASURES if name in table]
        conditions = table.drop(columns=measures)
        if (x := x or conditions.nunique(dropna=False).idxmax()) not in conditions:
            raise unknown("condition", x, conditions)
        others: list[str] = []
        for name in conditions:  # prior_2 makes no new lines if prior_1 settles it
            if len(table.drop_duplicates([x, *others, name])) > len(table.drop_duplicates([x, *others])):
                others.append(name)
        names = pd.Series([label(row) for row in table[others].to_dict("records")] or "", table.index)
        if names.nunique() > _MOST_LINES:
            raise InputError(f"That design needs {names.nunique()} lines, but {_MOST_LINES} is the most. Vary less.")
        numeric = pd.api.types.is_numeric_dtype(table[x]) and np.isfinite(table[x]).all()
        codes, ticks = pd.factorize(table[x], use_na_sentinel=False)
        position = table[x] if numeric else pd.Series(codes, table.index)

        across = 2 if len(measures) == 4 else min(len(measures), 3)
        down = math.ceil(len(measures) / across)
        self._figure = Figure(figsize=(max(2.8 * across, 5), 2.2 * down + 0.8), dpi=90)
        self.width = f"{self._figure.bbox.width:.0f}px"
        self._lines = []
        for index, measure in enumerate(measures, 1):
            title, limits = _MEASURES[measure]
            ax = self._figure.add_subplot(down, across, index, title=title, xlabel=x.replace("_", " "))
            if limits:
                ax.set_ylim(limits)
            else:
                ax.margins(y=0.15)
            for number, (name, along) in enumerate(position.sort_values().groupby(names, sort=False)):
                look: dict[str, Any] = {"color": COLOURS[number % len(COLOURS)], "marker": "os"[number // len(COLOURS)]}
                ax.plot(along, table[measure][along.index], ":", linewidth=1, markersize=1.5, **look)
                (line,) = ax.plot(along, table[measure][along.index], markersize=3.5, label=name, **look)
                self._lines.append((ax, line, measure, along.index))
            if not numeric:
                ax.set_xticks(range(len(ticks)), ["none" if pd.isna(tick) else str(tick) for tick in ticks])
        (start,) = ax.plot([], [], ":", color="0.3", label="at the start")
        handles = [*ax.get_legend_handles_labels()[0][:-1], start]
        self._figure.legend(handles=handles, loc="outside lower center", ncols=across + 1 - (len(others) > 1))
        self._figure.draw_without_rendering()
        self._figure.set_layout_engine("none")  # laying out again would take longer than predicting

    @matplotlib.rc_context(STYLE)
    def draw(self, table: pd.DataFrame) -> bytes:
        for ax, line, measure, rows in self._lines:
            line.set_ydata(table[measure][rows])
            bottom, top = ax.get_ylim()
            ax.set_ylim(min(bottom, table[measure].min()), max(top, 1.02 * table[measure].max()))
        picture = io.BytesIO()
        self._figure.savefig(picture, format="png", dpi="figure")
        return picture.getvalue()
