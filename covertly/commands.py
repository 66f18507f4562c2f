"""What each command does. Tables go to standard output, and messages to standard error."""

import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from covertly import spreadsheets
from covertly.fitting.problem import Problem
from covertly.fitting.reading import analyses
from covertly.fitting.reading.files import read_analysis, read_trials
from covertly.fitting.trials import counted
from covertly.fitting.writing import replacing
from covertly.models.base import MODELS, Model
from covertly.models.columns import listed, standard_name
from covertly.models.errors import InputError
from covertly.models.search.arrangements import MOST_ARRANGEMENTS
from covertly.models.search.designs import design
from covertly.observers import YesNo, model_named

if TYPE_CHECKING:
    from covertly.results import Fit


def predict(options: Namespace) -> None:
    spreadsheets.write(model_from(options).predict(read_trials(options.design)), sys.stdout)


def simulate(options: Namespace) -> None:
    spread = numbers_from(options.spread, "--spread")
    trials = model_from(options).simulate(
        read_trials(options.design),
        options.trials,
        repeats=options.repeats,
        participants=options.participants,
        spread=spread,
        seed=options.seed,
    )
    spreadsheets.write(trials, sys.stdout)


def check(options: Namespace) -> None:
    model, table = _model_and_trials(_analysis(options))
    try:
        problem = Problem(model, counted(model, table))
    except InputError:
        problem = Problem(model, table)  # for a message that names the first bad row, and counts them all
    conditions, trials = problem.conditions(), problem.trials
    if len(conditions) > MOST_ARRANGEMENTS:
        _ = problem.likelihood  # refuses what is past the limits, as a fit would
    spreadsheets.write(conditions, sys.stdout)
    read = {"participant", "count", *problem.model.columns, *conditions}
    unused = [name for name in trials.given.columns.unique() if name not in read]
    say(
        *trials.describe(),
        *[f"The model does not use these columns: {listed(unused, 40)}."] * bool(unused),
        *problem.model.cautions(trials.rows, trials.participant),
    )


def fit(options: Namespace) -> None:
    analysis = _analysis(options)
    if "out" not in analysis:
        raise InputError('Say where the results go: --out DIR, or out = "DIR" in an analysis file.')
    about = f"The trials are from {listed((path.name or str(path) for path in analysis['trials']), 10)}."
    sampling = {name: analysis[name] for name in analyses.SAMPLING if name in analysis}
    _fit_into(analysis["out"], Problem(*_model_and_trials(analysis)), about, options.overwrite, **sampling)


def figures(options: Namespace) -> None:
    from covertly import figures

    for path in figures.write_all(options.out):
        say(f"Wrote {path}.")


def demo(options: Namespace) -> None:
    truth = YesNo(sigma=0.6, b=0.4, lapse=0.02)
    about = (
        "The trials are simulated: a cued yes/no study whose typical participant has sigma = 0.6, b = 0.4 and lapse "
        "= 0.02."
    )
    say(about)
    spread = {"sigma": 0.15, "b": 0.3, "criterion": 0.15, "lapse": 0.7}
    trials = truth.simulate(
        design(set_size=[2, 4], cue_validity=[0.2, 0.5, 0.7, 0.9]), 960, participants=12, spread=spread, seed=1
    )
    summary = _fit_into(options.out, Problem(YesNo(b="free"), trials), about, overwrite=False, seed=1).summary()
    spreadsheets.write(trials, options.out / "simulated_trials.csv")
    recovered = summary[(summary["participant"] == "group") & summary["parameter"].isin(["sigma", "b"])]
    recovered = recovered.assign(simulated=recovered["parameter"].map(truth.fixed))
    spreadsheets.write(recovered[["parameter", "simulated", "median", "lower", "upper"]].round(3), sys.stdout)


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def _once_each(pairs: list[tuple[str, str]], flag: str, spelling: Callable[[str], str] = str.lower) -> dict[str, str]:
    given = {spelling(name): value for name, value in pairs}
    if len(given) < len(pairs):
        raise InputError(f"{flag} gives one name twice. Keep one.")
    return given


def numbers_from(pairs: list[tuple[str, str]], flag: str) -> dict[str, float]:
    given = _once_each(pairs, flag, str)
    try:
        return {name: float(text) for name, text in given.items()}
    except ValueError:
        raise InputError(f"{flag} takes a number, as in {flag} sigma=0.2.") from None


def model_from(options: Namespace) -> Model:
    return _model(options.model, _once_each(options.set, "--set"))


def _model(name: str | None, settings: Mapping[str, object]) -> Model:
    if name is None:
        raise InputError(f"Say which model to use, with --model or in an analysis file: {', '.join(MODELS)}.")
    return model_named(name, settings)


def _analysis(options: Namespace) -> dict[str, Any]:
    """The options on the command line, laid over those of the analysis file if there is one."""
    codes: dict[str, list[tuple[str, str]]] = {}
    for name, pairs in options.values:
        codes.setdefault(standard_name(name), []).extend(pairs)
    given = {name: getattr(options, name, None) for name in ("model", "out", *analyses.READING, *analyses.SAMPLING)}
    given |= {
        "set": _once_each(options.set, "--set"),
        "columns": _once_each(options.column, "--column"),
        "constants": _once_each(options.constant, "--constant"),
        "values": {name: _once_each(pairs, "--values", str) for name, pairs in codes.items()},
    }
    return analyses.gather(options.trials, given)


def _model_and_trials(analysis: Mapping[str, Any]) -> tuple[Model, pd.DataFrame]:
    return _model(analysis.get("model"), analysis["set"]), read_analysis(analysis)


def _fit_into(folder: Path, problem: Problem, about: str, overwrite: bool, **sampling: Any) -> "Fit":
    from covertly import report
    from covertly.fitting.results.diagnostics import FitWarning
    from covertly.results import Fit

    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}.")
    paths = [folder / name for name in ("fit.nc", "summary.csv", "report.html")]
    if any(path.exists() for path in paths) and not overwrite:
        sampling["seed"] = _seed_of_same_fit(folder, problem, sampling)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # said below, without Python's trimmings
        result = Fit.sample(problem, **sampling)
    result.record["about"] = about
    # All three are written before any takes its place, so a failure never leaves a mixture of two fits.
    with ExitStack() as stack:
        saved, summary, page = (stack.enter_context(replacing(path)) for path in paths)
        result.save(saved)
        spreadsheets.write(result.summary(), summary)
        report.write(result, page)
    say(f"Wrote fit.nc, summary.csv and report.html to {folder}.")
    if not result.diagnostics.trustworthy:
        say(f"WARNING: {result.diagnostics.verdict}")
    return result


def _seed_of_same_fit(folder: Path, problem: Problem, sampling: Mapping[str, Any]) -> int:
    """The seed that repeats the fit in a folder. Any other fit must not replace it."""
    from covertly.results import load

    def refusal(what: str) -> InputError:
        return InputError(f"{folder} holds {what}. Choose another --out, or add --overwrite.")

    try:
        earlier = load(folder)
    except InputError:
        raise refusal("results that are not a fit that this covertly can open") from None
    parts = [
        pd.concat([each.trials.rows, each.trials.participant, each.covariates()], axis=1)
        for each in (earlier.problem, problem)
    ]
    if earlier.model != problem.model or not parts[0].equals(parts[1]):
        raise refusal("a fit of another model or of other trials")
    for name, value in sampling.items():
        if earlier.record.get(name, value) != value:
            raise refusal(f"a fit with {name} {earlier.record[name]}, not {value}")
    return earlier.record["seed"]
