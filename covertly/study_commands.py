"""The commands that work on saved fits, or by simulation."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from covertly import spreadsheets, studies
from covertly.commands import model_from, numbers_from, say
from covertly.fitting.reading.files import read_trials
from covertly.fitting.results.diagnostics import FitWarning
from covertly.fitting.results.predictive import SURPRISING
from covertly.fitting.writing import replacing
from covertly.models.errors import InputError
from covertly.results import Fit, load

matplotlib.use("agg")


def ppc(options: Namespace) -> None:
    fit = _load(options.fit)
    if options.roc and (options.prior or not options.plot):
        raise InputError("--roc needs --plot FILE, and is for the posterior only.")
    if options.prior:
        prior = studies.prior_predictive(fit.model, fit.trials, seed=fit.record["seed"])
        table, plot = prior.table, prior.plot
    else:
        table, plot = fit.ppc(), fit.plot_ppc
    if options.plot:
        _save(fit.plot_roc(options.participant) if options.roc else plot(options.participant, options.x), options.plot)
    spreadsheets.write(table.assign(missed=table["p"] < SURPRISING), sys.stdout)


def derive(options: Namespace) -> None:
    fit = _load(options.fit)
    if options.design:
        table = fit.predict(read_trials(options.design), options.participant)
    else:
        table = fit.contrasts() if options.contrasts else fit.derived()
    spreadsheets.write(table, sys.stdout)


def sensitivity(options: Namespace) -> None:
    spreadsheets.write(_load(options.fit).sensitivity(), sys.stdout)


def report(options: Namespace) -> None:
    path = (options.fit if options.fit.is_dir() else options.fit.parent) / "report.html"
    _load(options.fit).report(path)
    say(f"Wrote {path}.")


def compare(options: Namespace) -> None:
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # said below, without Python's trimmings
        if options.random_effects:
            with _running(options) as running:
                selection = studies.select(options.fits, **running)
            tables, lines = (
                {"selection": selection.table, "by_participant": selection.by_participant.reset_index()},
                [selection.verdict],
            )
        else:
            result = studies.compare(options.fits)
            tables, lines = (
                {"comparison": result.table, "by_participant": result.by_participant},
                [result.verdict, *result.problems],
            )
    _write(dict(reversed(tables.items())) if options.by_participant else tables, {}, options.out)
    say(*lines)


def recover(options: Namespace) -> None:
    pilots = {path.resolve().name: _load(path) for path in options.pilot}
    model: Any = _model(options, pilots)
    pilot: Any = next(iter(pilots.values()), None)
    if len(pilots) > 1:
        model, pilot = {name: fit.model for name, fit in pilots.items()}, pilots
    elif options.versus:
        model = {options.model: model} | {
            f"{name}={value}": model.replace(**{name: value}) for name, value in options.versus
        }
    with _running(options) as running:
        result = studies.recover(model, options.design, pilot=pilot, **_study(options), **running)
    tables, plots = {"recovery": result.summary(), "recovery_fits": result.table}, {"recovery": result.plot}
    if isinstance(result, studies.ParameterRecovery) and result.from_priors:
        tables["recovery"] = tables["recovery"].merge(result.calibration())
        plots["calibration"] = result.plot_calibration
    _write(tables, plots, options.out)
    say(result.verdict)


def power(options: Namespace) -> None:
    if len(options.pilot) > 1:
        raise InputError("Give one --pilot.")
    pilots = {path.name: _load(path) for path in options.pilot}
    goal = {
        "parameter": options.parameter,
        "contrast": options.contrast and tuple(options.contrast),
        "width": options.width,
    }
    with _running(options) as running:
        pilot = next(iter(pilots.values()), None)
        result = studies.power(
            _model(options, pilots), options.design, pilot=pilot, **goal, **_study(options), **running
        )
    _write({"power": result.table}, {"power": result.plot}, options.out)
    say(result.verdict)


def _load(path: Path) -> Fit:
    fit = load(path)
    if not fit.diagnostics.trustworthy:
        say(f"WARNING: {path}: {fit.diagnostics.verdict}")
    return fit


def _model(options: Namespace, pilots: dict[str, Fit]) -> Any:
    if bool(pilots) == bool(options.model) or (pilots and (options.set or getattr(options, "versus", None))):
        raise InputError("Give either --model with its settings, or --pilot, whose model is used.")
    return next(iter(pilots.values())).model if pilots else model_from(options)


def _study(options: Namespace) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, text in options.true:
        number, _, condition = text.partition(" where ")
        value = numbers_from([(name, number)], "--true")[name]
        if name in values and not (condition and isinstance(values[name], dict)):
            raise InputError(f"--true gives {name} twice. Give it once, or once for each condition.")
        values[name] = values.get(name, {}) | {condition.strip(): value} if condition else value
    sizes = {
        name: getattr(options, name)
        for name in ("trials", "participants", "between", "datasets")
        if getattr(options, name) is not None
    }
    return sizes | {"values": values, "spread": numbers_from(options.spread, "--spread")}


@contextmanager
def _running(options: Namespace) -> Iterator[dict[str, Any]]:
    running = {"seed": options.seed, "out": options.out}
    if not options.scheduler:
        yield running
        return
    try:
        from distributed import Client

        client = Client(options.scheduler, timeout=10)
    except ImportError:
        raise InputError("--scheduler needs Dask. Install covertly with its dask extra.") from None
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {options.scheduler}.") from None
    with client:
        yield running | {"executor": client}


def _save(figure: Any, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path} must end in .png, .pdf or .svg.")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200)


def _write(tables: dict[str, pd.DataFrame], plots: dict[str, Any], folder: Path | None) -> None:
    """The first table goes to standard output, and everything to the folder if there is one."""
    spreadsheets.write(next(iter(tables.values())), sys.stdout)
    if folder:
        for name, table in tables.items():
            spreadsheets.write(table, folder / f"{name}.csv")
        for name, plot in plots.items():
            _save(plot(), folder / f"{name}.png")
