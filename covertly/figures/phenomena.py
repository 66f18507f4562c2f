"""The phenomena of section 3 of Vincent (2015), each as a by-product of inference from noisy observations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from covertly.figures.vincent import Drawing
from covertly.models.search.designs import design
from covertly.observers import Localisation, TwoInterval, YesNo
from covertly.plots import COLOURS

_SIZES = [1, 2, 4, 8]
_ACCURACY = "proportion_correct"
_MARKERS = ("o-", "s--", "^-", "v--", "D-", "x--")


def _lines(ax: Any, curves: Mapping[str, pd.DataFrame], x: str, y: str) -> pd.DataFrame:
    """Draw each curve, and return their numbers."""
    for (name, curve), colour, marker in zip(curves.items(), COLOURS, _MARKERS, strict=False):
        ax.plot(curve[x], curve[y], marker, color=colour, markersize=4, linewidth=1.2, label=name)
    numbers = pd.concat({name: curve[[x, y]] for name, curve in curves.items()}, names=["curve"]).reset_index("curve")
    ax.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
    if x.endswith("set_size"):
        ax.set_xscale("log")
        ax.set_xticks(sizes := numbers[x].unique(), map(str, sizes))
    if y == "threshold":
        ax.set_yscale("log")
        ticks = [tick for tick in (1, 1.25, 1.5, 2, 3, 4, 6) if 0.9 * numbers[y].min() < tick < 1.1 * numbers[y].max()]
        ax.set_yticks(ticks, map(str, ticks))
        ax.set_ylabel("signal ÷ sigma for 75% correct")
    ax.minorticks_off()
    ax.legend(fontsize=8)
    return numbers


def _one_panel(title: str, curves: Mapping[str, pd.DataFrame], x: str, y: str) -> Drawing:
    figure = Figure(figsize=(4.6, 3.4))
    return figure, _lines(figure.add_subplot(title=title), curves, x, y)


def slope(curve: pd.DataFrame) -> float:
    """Of log threshold against log set size."""
    return np.polyfit(np.log(curve["set_size"]), np.log(curve["threshold"]), 1)[0]


def _with_slopes(curves: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {f"{name} (slope {slope(curve):.2f})": curve for name, curve in curves.items()}


def set_size() -> Drawing:
    """Section 3.1.1. People's slopes were 0.25 for yes/no and 0.31 for two intervals (Palmer et al. 1993)."""
    observers = {"yes/no": YesNo(sigma=1), "two intervals": TwoInterval(sigma=1)}
    observers["yes/no, fixed capacity"] = YesNo(sigma=1, capacity=0.5)
    curves = {name: observer.threshold(design(_SIZES)) for name, observer in observers.items()}
    return _one_panel("More items need more signal", _with_slopes(curves), "set_size", "threshold")


def relevant_set_size() -> Drawing:
    """Section 3.1.1: eight items are shown, and the observer is told which could be the target."""
    among_eight = design(prior=[[1 / size] * size + [0] * (8 - size) for size in _SIZES])
    shown, marked = (YesNo(sigma=0.5).performance(each) for each in (design(_SIZES), among_eight))
    curves = {
        "only these are shown": shown.assign(relevant_set_size=shown["set_size"]),
        "these are marked among 8": marked.assign(relevant_set_size=(marked.filter(like="prior_") > 0).sum(axis=1)),
    }
    return _one_panel("Only the relevant items count", curves, "relevant_set_size", _ACCURACY)


def oddity() -> Drawing:
    """Section 3.1.1: more distractors are more chances to err, but also a better idea of what is not odd."""
    observers = {"known target": TwoInterval(sigma=1), "odd one out": TwoInterval(sigma=1, target="oddity")}
    curves = {name: observer.threshold(design([2, 4, 8])) for name, observer in observers.items()}
    return _one_panel("Oddity search, in two intervals", _with_slopes(curves), "set_size", "threshold")


def heterogeneity() -> Drawing:
    """Figure 10: what matters is how much targets and distractors overlap."""
    figure, numbers = Figure(figsize=(7.2, 3)), {}
    panels = {"Target to one side: jitter harms, at first": 3, "Target in the middle: jitter helps": 0}
    for ax, (title, signal) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        jitter = [0, 0.5, 1, 2, 3, 4, 6, 8]
        curves = {
            f"{n} items": YesNo(sigma=1).performance(design(n, signal=signal, distractor_sd=jitter)) for n in (2, 8)
        }
        numbers[signal] = _lines(ax, curves, "distractor_sd", _ACCURACY)
        ax.set(title=title, xlabel="SD of the distractors ÷ sigma")
    return figure, pd.concat(numbers, names=["signal"]).reset_index("signal")


def asymmetry() -> Drawing:
    """Section 3.1.3: the same two stimuli, of which one is seen with twice the noise."""
    observers = {
        "noisy among clear": YesNo(sigma=1, sigma_ratio=2),
        "clear among noisy": YesNo(sigma=2, sigma_ratio=0.5),
    }
    curves = {name: observer.performance(design(_SIZES, signal=3)) for name, observer in observers.items()}
    return _one_panel("Search asymmetry", curves, "set_size", _ACCURACY)


def conjunction() -> Drawing:
    """Section 3.1.4: every curve comes from the two feature searches' noise, with no further parameter."""
    first, second, displays = 0.4, 0.5, design([2, 4, 8])
    figure, numbers = Figure(figsize=(7.2, 3.2)), {}
    for ax, rule in zip(figure.subplots(1, 2, sharey=True), ("optimal", "max"), strict=True):
        observers = {"feature 1": TwoInterval(sigma=first), "feature 2": TwoInterval(sigma=second)}
        for target in ("conjunction", "disjunction", "triple_conjunction"):
            observers[target.replace("_", " ")] = TwoInterval(sigma=first, noise_2=second / first, target=target)
        curves = {name: observer.replace(rule=rule).performance(displays) for name, observer in observers.items()}
        numbers[rule] = _lines(ax, curves, "set_size", _ACCURACY)
        ax.set(title=f"Two intervals, by the {rule} rule", ylim=(0.5, 1))
    return figure, pd.concat(numbers, names=["rule"]).reset_index("rule")


def invalid_cue() -> Drawing:
    """Section 3.2.2: a cue that is always wrong rules out a place."""
    validities = np.array([0, 0.1, 0.25, 0.4, 0.6, 0.8, 1])
    cued, observer = design(4, validities), Localisation(sigma=1)
    curves = {
        "optimal": observer.performance(cued),
        "drawn to the cue (b = 0)": observer.replace(b=0).performance(cued),
    }
    curves["3 items, no cue"] = observer.performance(design(3)).assign(cue_validity=0.0)
    return _one_panel("Localisation among 4 items", curves, "cue_validity", _ACCURACY)


def prevalence() -> Drawing:
    """Section 3.2.3: rare targets move the observer along one ROC curve."""
    observer, displays = YesNo(sigma=0.5), design(4, prevalence=[0.02, 0.1, 0.5, 0.9])
    numbers = observer.performance(displays).merge(observer.auc(displays))
    figure = Figure(figsize=(4, 3.7))
    ax = figure.add_subplot(title="Prevalence moves the criterion", xlabel="false-alarm rate", ylabel="hit rate")
    for (share, curve), colour, width in zip(
        observer.roc(displays).groupby("prevalence"), COLOURS, [5, 3.5, 2, 0.8], strict=False
    ):
        ax.plot(curve["false_alarm_rate"], curve["hit_rate"], color=colour, linewidth=width, alpha=0.5)
        point = numbers[numbers["prevalence"] == share]
        ax.plot(
            point["false_alarm_rate"],
            point["hit_rate"],
            "o",
            color=colour,
            markeredgecolor="black",
            zorder=3,
            label=f"{share:.0%}",
        )
    ax.legend(title="prevalence", loc="lower right")
    return figure, numbers


FIGURES: dict[str, Callable[[], Drawing]] = {
    f"vincent2015_section3_{draw.__name__}": draw
    for draw in (set_size, relevant_set_size, oddity, heterogeneity, asymmetry, conjunction, invalid_cue, prevalence)
}
