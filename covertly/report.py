"""A fit as one self-contained web page."""

import base64
import io
import os
import warnings
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from covertly import methods, plots
from covertly.fitting.fit import Result
from covertly.fitting.results.predictive import SURPRISING
from covertly.fitting.trials import GROUP
from covertly.fitting.writing import replacing
from covertly.models.designs import label

_MOST_ROWS = 40


def write(fit: Result, path: str | os.PathLike[str]) -> None:
    problem, model = fit.problem, fit.model
    summary, checks = fit.summary(), fit.ppc()
    derived = fit.derived(everyone=False)
    typical = (summary["participant"] == GROUP) | (not problem.hierarchical)
    misses = checks[checks["p"] < SURPRISING].sort_values("p", kind="stable")
    conditions = [
        label({name: value for name, value in row.items() if value != ""})
        for row in misses[plots.factors(checks)].to_dict("records")
    ]
    misses = misses.assign(condition=conditions).rename(columns={"median": "predicted"})
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = _cell
    page = environment.from_string(files("covertly").joinpath("report.html").read_text("utf-8")).render(
        fit=fit,
        model=model,
        about=fit.record.get("about", ""),
        read=problem.trials.describe(),
        parameters=_parameters(fit),
        typical=summary[typical].drop(columns="participant"),
        each=summary[~typical],
        effects=fit.effects(),
        contrasts=fit.contrasts().head(_MOST_ROWS),
        derived=derived[~derived["quantity"].isin(summary["parameter"])]
        .drop(columns="participant")
        .dropna()
        .head(_MOST_ROWS),
        methods=methods.paragraph(fit),
        references=methods.references(fit),
        conditions_plot=_image(plots.conditions(checks, GROUP)),
        people_plot=_image(plots.people(checks)) if problem.hierarchical else None,
        ranges=[(check, _image(plots.ranges(check))) for check in fit.range_checks],
        checks=len(checks),
        missed=len(misses),
        surprising=SURPRISING,
        misses=misses[
            ["participant", "measure", "condition", "trials", "observed", "predicted", "lower", "upper"]
        ].head(_MOST_ROWS),
    )
    with replacing(Path(path)) as draft:
        draft.write_text(page, "utf-8")


def _parameters(fit: Result) -> pd.DataFrame:
    model, rows = fit.model, []
    for name, parameter in model.parameters.items():
        if name in fit.problem.priors:
            formula = str(model.settings[name]).partition("~")[2]
            status = "estimated" + " by default" * (name in fit.record["freed"]) + f", ~{formula}" * bool(formula)
            rows.append([name, parameter.meaning, status, str(fit.problem.priors[name])])
        elif name in model.settings or name not in model.unused(fit.problem.trials.rows):
            rows.append([name, parameter.meaning, f"fixed at {model.fixed[name]:g}", ""])
    return pd.DataFrame(rows, columns=["parameter", "meaning", "status", "prior"])


def _cell(value: object, column: str) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    return (
        f"{value:,.0f}"
        if column == "ess" or abs(value) >= 100
        else f"{value:.3f}"
        if column == "r_hat"
        else f"{value:#.3g}"
    )


def _image(figure: Figure) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables show such labels in full
        figure.savefig(picture, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
