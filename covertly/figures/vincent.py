"""Figures 3 and 5 to 8 of Vincent (2015). With sigma at 1, `signal` is d′."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.stats import norm

from covertly.models.search.designs import design
from covertly.observers import Localisation, YesNo
from covertly.plots import COLOURS

Drawing = tuple[Figure, pd.DataFrame]

_D_PRIMES = [0.5, 1.0, 2.0]
_NAMES = {"signal": "d_prime", "cue_validity": "expectation", "prior_1": "expectation"}
_RULES: dict[str, Any] = {"map": "-", "optimal": "--"}
_GREY = "0.55"


def _panels(*titles: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(7.2, 2.9))
    axes = figure.subplots(1, len(titles))
    for ax, letter, title in zip(axes, "abc", titles, strict=False):
        ax.set_title(f"({letter}) {title}", loc="left", fontsize=9)
    return figure, axes


def worked_example() -> Drawing:
    """One item, observed at x = 1.2 (section 1.3.2)."""
    x, observed = np.linspace(-3, 4, 141).round(2), 1.2
    belief = YesNo(sigma=1).posterior(pd.DataFrame({"set_size": [1] * len(x)}), x[:, None])
    numbers = pd.DataFrame(
        {"x": x, "likelihood_absent": norm.pdf(x), "likelihood_present": norm.pdf(x, 1), "p_present": belief["place_1"]}
    )
    seen, colours = numbers.set_index("x").loc[observed], [_GREY, COLOURS[0]]
    figure, (prior, likelihood, posterior) = _panels("Prior", "Likelihood", "Posterior")
    for ax, present, name in ((prior, 0.5, "P(W)"), (posterior, seen["p_present"], f"P(W | x = {observed})")):
        ax.bar_label(ax.bar(["absent", "present"], [1 - present, present], color=colours), fmt="%.4g")
        ax.set(ylim=(0, 1), xlabel="state of the world, W", ylabel=name)
    for state, colour in zip(("absent", "present"), colours, strict=True):
        likelihood.plot(x, numbers[f"likelihood_{state}"], color=colour, label=state)
        likelihood.plot(observed, seen[f"likelihood_{state}"], "o", color=colour)
    likelihood.vlines(observed, 0, seen["likelihood_present"], color="0.2", linestyle=":", linewidth=1)
    likelihood.set(xlabel="observation, x", ylabel="P(x | W)", ylim=(0, 0.55))
    likelihood.legend(loc="upper left", labelspacing=0.2)
    return figure, numbers


def decision_rules() -> Drawing:
    """From the posterior to an answer (section 2.2), for observations of our own choosing."""
    observations, display = [[0.1, 1.4, -0.4, 0.7]], pd.DataFrame({"set_size": [4]})
    where = Localisation(sigma=1).posterior(display, observations).iloc[0]
    whether = YesNo(sigma=1).posterior(display, observations).iloc[0]
    present = 1 - whether["absent"]
    figure, (left, right) = _panels("Localisation: the most probable place", "Yes/no: is P(present) above 0.5?")
    left.bar(list("1234"), where, color=[COLOURS[0] if p == where.max() else _GREY for p in where])
    left.annotate(f"answer: {where.argmax() + 1}", (where.argmax(), where.max() + 0.02), ha="center")
    right.bar([*"1234", "absent"], [*whether.iloc[1:], whether["absent"]], color=[COLOURS[0]] * 4 + [_GREY])
    right.bar(
        "1–4",
        whether.iloc[1:],
        bottom=whether.iloc[1:].cumsum() - whether.iloc[1:],
        color=COLOURS[0],
        edgecolor="white",
    )
    right.axhline(0.5, color="0.2", linestyle=":", linewidth=1)
    right.annotate(f"answer: {'yes' if present > 0.5 else 'no'}", (5, present + 0.02), ha="center")
    for ax in (left, right):
        ax.set(ylim=(0, 0.7), xlabel="display type, D", ylabel="P(D | x)")
    beliefs = (
        pd.concat({"localisation": where, "yesno": whether}, names=["task", "display"])
        .rename("posterior")
        .reset_index()
    )
    return figure, beliefs.assign(
        observation=beliefs["display"].map(dict(zip(where.index, observations[0], strict=True)))
    )


def uncued_detection() -> Drawing:
    """ROC curves, set-size effects and search asymmetry (section 2.3)."""
    observer = YesNo(sigma=1)
    curves = observer.roc(design(2, signal=_D_PRIMES))
    areas = observer.auc(design([2, 4, 8, 16], signal=_D_PRIMES))
    figure, (first, second, third) = _panels("ROC, 2 items", "Set size", "Asymmetry, 2 items")
    for d_prime, colour in zip(_D_PRIMES, COLOURS, strict=False):
        first.plot(
            "false_alarm_rate",
            "hit_rate",
            data=curves[curves["signal"] == d_prime],
            color=colour,
            label=f"d′ = {d_prime:g}",
        )
        second.plot("set_size", "auc", "o-", data=areas[areas["signal"] == d_prime], color=colour, markersize=4)
    second.set(xlabel="set size", ylabel="area under the ROC curve", ylim=(0.5, 1), xticks=[2, 4, 8, 16])
    tables = [curves.assign(figure="6a"), areas.assign(figure="6b")]
    for (target, distractor), colour in zip([(4, 1), (1, 4)], COLOURS[3:], strict=False):
        unequal = YesNo(sigma=distractor**0.5, sigma_ratio=(target / distractor) ** 0.5)
        curve, area = unequal.roc(design(2)), unequal.auc(design(2))["auc"].item()
        third.plot(
            "false_alarm_rate", "hit_rate", data=curve, color=colour, label=f"{target}, {distractor}: AUC {area:.3f}"
        )
        tables.append(
            curve.assign(figure="6c", signal=np.nan, target_variance=target, distractor_variance=distractor, auc=area)
        )
    for ax, title in ((first, None), (third, "target, distractor σ²")):
        ax.plot([0, 1], [0, 1], ":", color=_GREY, linewidth=1)
        ax.set(xlabel="false-alarm rate", ylabel="hit rate", xlim=(0, 1), ylim=(0, 1))
        ax.legend(loc="lower right", title=title, fontsize=7, title_fontsize=7, handlelength=1.2, borderaxespad=0)
    return figure, _numbers(
        tables,
        "set_size",
        "d_prime",
        "target_variance",
        "distractor_variance",
        "criterion",
        "false_alarm_rate",
        "hit_rate",
        "auc",
    )


def cued_detection() -> Drawing:
    """Cueing effects (section 2.4), by the rule that the paper plots and by the rule that it states."""
    designs = {
        "7a": (
            design(2, np.linspace(0.1, 0.9, 33), signal=[1.0, 2.0]),
            "cue_validity",
            "signal",
            "cue validity",
            "d′ = {:g}",
        ),
        "7b": (design([2, 4], 0.7, signal=np.linspace(0.1, 5, 121)), "signal", "set_size", "d′", "{:g} items"),
        "7c": (design(range(2, 10), [0.5, 0.7]), "set_size", "cue_validity", "set size", "validity {:g}"),
    }
    figure, axes = _panels("2 items", "Validity 0.7", "d′ = 1")
    tables = []
    for ax, (panel, (displays, x, series, xlabel, legend)) in zip(axes, designs.items(), strict=True):
        for rule, style in _RULES.items():
            effects = YesNo(sigma=1, rule=rule).performance(displays)
            tables.append(effects.assign(figure=panel, rule=rule))
            for (value, line), colour in zip(effects.groupby(series), COLOURS, strict=False):
                ax.plot(
                    line[x],
                    line["cueing_effect"],
                    style,
                    color=colour,
                    linewidth=1.3,
                    label=legend.format(value) if rule == "map" else None,
                )
        ax.axhline(0, color=_GREY, linewidth=0.6)
        ax.set(xlabel=xlabel, ylabel="hit rate, valid − invalid" * (ax is axes[0]))
        ax.legend(fontsize=7, handlelength=1.2)
    styles = [Line2D([], [], color="0.2", linestyle=style) for style in _RULES.values()]
    figure.legend(
        styles,
        ["most probable display (as published)", "P(present) > 0.5 (as the text states)"],
        loc="outside lower center",
        ncols=2,
    )
    return figure, _numbers(tables, "rule", "set_size", "d_prime", "expectation", "cueing_effect")


def localisation() -> Drawing:
    """A spatial prior and a cue of the same strength give the same accuracy (section 2.5)."""
    figure, axes = _panels("2 places", "4 places")
    observer, expectations, tables = Localisation(sigma=1), np.linspace(0, 1, 41), []
    for ax, size in zip(axes, (2, 4), strict=True):
        priors = [[p, *[(1 - p) / (size - 1)] * (size - 1)] for p in expectations]
        blocked = (
            observer.performance(design(prior=priors, signal=_D_PRIMES))
            .rename(columns=_NAMES)
            .assign(task="localisation")
        )
        cued = (
            observer.performance(design(size, expectations, signal=_D_PRIMES))
            .rename(columns=_NAMES)
            .assign(task="cued_localisation")
        )
        tables += [blocked.assign(figure="8"), cued.assign(figure="8")]
        for d_prime, colour in zip(_D_PRIMES, COLOURS, strict=False):
            line = {"color": colour, "label": f"d′ = {d_prime:g}"}
            ax.plot(
                "expectation",
                "proportion_correct",
                data=blocked[blocked["d_prime"] == d_prime],
                linewidth=4.5,
                alpha=0.3,
                color=colour,
                label="",
            )
            ax.plot("expectation", "proportion_correct", data=cued[cued["d_prime"] == d_prime], linewidth=1, **line)
        ax.axhline(1 / size, color=_GREY, linestyle="--", linewidth=1)
        ax.set(
            xlabel="spatial prior (thick) or cue validity (thin)",
            ylabel="proportion correct",
            xlim=(0, 1),
            ylim=(0.2, 1.01),
        )
    axes[0].legend(loc="lower center", ncols=3, columnspacing=1, handlelength=1.2)
    return figure, _numbers(tables, "task", "set_size", "d_prime", "expectation", "proportion_correct")


def _numbers(tables: list[pd.DataFrame], *columns: str) -> pd.DataFrame:
    return pd.concat([table.rename(columns=_NAMES) for table in tables], ignore_index=True)[["figure", *columns]]


FIGURES: dict[str, Callable[[], Drawing]] = {
    "vincent2015_figure3": worked_example,
    "vincent2015_figure5": decision_rules,
    "vincent2015_figure6": uncued_detection,
    "vincent2015_figure7": cued_detection,
    "vincent2015_figure8": localisation,
}
