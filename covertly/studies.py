"""Comparing models and planning experiments, as users meet them."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covertly.fitting.fit import Result
from covertly.fitting.problem import Problem
from covertly.fitting.reading.files import Source, read_trials
from covertly.fitting.results import predictive
from covertly.fitting.results.diagnostics import FitWarning
from covertly.fitting.studies import comparison, planning, recovery, selection
from covertly.fitting.studies import power as powers
from covertly.fitting.studies.jobs import Runner
from covertly.fitting.studies.planning import People
from covertly.fitting.trials import GROUP
from covertly.models.base import Model
from covertly.models.errors import InputError, unknown
from covertly.results import Fit, load

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Fits = Mapping[str, Fit | str | os.PathLike[str]] | Iterable[Fit | str | os.PathLike[str]]
type TrueValues = Mapping[str, float | Mapping[str, float]]


def _draw(name: str, *arguments: Any, **options: Any) -> "Figure":
    from covertly import plots, study_plots

    draw: Callable[..., Figure] = getattr(study_plots, name)
    return draw(*arguments, make=plots.displayed(), **options)


class ParameterRecovery(recovery.ParameterRecovery):
    def plot(self) -> "Figure":
        """Estimates against true values."""
        return _draw("recovered", self.table)

    def plot_calibration(self) -> "Figure":
        """How far the ranks stray from uniform, inside their simultaneous 99% band."""
        return _draw("calibration", self.calibration_curves())


class ModelRecovery(recovery.ModelRecovery):
    def plot(self) -> "Figure":
        """The confusion matrix."""
        return _draw("confusion", self.summary())


class Power(powers.Power):
    def plot(self) -> "Figure":
        """The chance of success, by size of study."""
        return _draw("power", self.table)


class PriorPredictive:
    """What a model's priors expect, before any fitting. `table` is laid out as `Fit.ppc` is."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def plot(self, participant: str = GROUP, x: str | None = None) -> "Figure":
        from covertly import plots

        return plots.conditions(self.table, str(participant), plots.displayed(), x, "priors")


def prior_predictive(
    model: Model, table: Source, *, trials: int | None = None, participants: int = 1, seed: int | None = None
) -> PriorPredictive:
    """The results that a model's priors expect: beside a table of trials, or for a design, given `trials`."""
    runner, table = Runner(seed), read_trials(table)
    if trials is not None:
        planned = planning.plan(model, table, trials, participants, (), runner.generator())
        model, table = planned.model, next(planning.data_sets(planned, People(), 1, runner))[0]
    problem = Problem(model, table)
    checks = predictive.check(problem, People().draw(problem, 1000, runner.generator(2)), runner.seed).assign(
        optimal=np.nan
    )
    return PriorPredictive(checks if trials is None else checks.assign(observed=np.nan, p=np.nan))


def compare(fits: Fits) -> comparison.Comparison:
    """Rank fits to the same trials by PSIS-LOO, leaving out one trial at a time.

    Args:
        fits: Fits or their folders, in a dictionary by name or in a list. A folder's name names its fit.
    """
    result = comparison.Comparison(_named(fits))
    for problem in result.problems:
        warnings.warn(problem, FitWarning, stacklevel=2)
    return result


def select(fits: Fits, **running: Any) -> selection.Selection:
    """Random-effects model selection, with protected exceedance probabilities.

    Each fit's model is fitted again to each person alone. `running` takes `seed`, `executor`, `out` and
    `progress`, as `recover` does.
    """
    named = _named(fits)
    comparison.align(named)
    result = selection.select(named, Runner(**running))
    if result.untrusted:
        warnings.warn(result.verdict, FitWarning, stacklevel=2)
    return result


def _named(fits: Fits) -> dict[str, Result]:
    if isinstance(fits, str | os.PathLike | Result):
        raise InputError("Give the fits to compare as a list, or as a dictionary by name.")
    if not isinstance(fits, Mapping):
        fits = list(fits)
        names = [repr(fit.model) if isinstance(fit, Result) else _folder_name(Path(fit)) for fit in fits]
        if len(set(names)) < len(names):
            names = [f"fit {n}" if isinstance(fit, Result) else str(fit) for n, fit in enumerate(fits, 1)]
        fits = dict(zip(names, fits, strict=True))
    if len(fits) < 2:
        raise InputError("A comparison needs at least two different fits.")
    return {str(name): fit if isinstance(fit, Result) else load(fit) for name, fit in fits.items()}


def _folder_name(path: Path) -> str:
    path = path.resolve()
    return path.parent.name if path.name == "fit.nc" else path.name.removesuffix(".nc")


def recover(
    model: Model | Mapping[str, Model],
    design: Source,
    *,
    trials: int,
    participants: int = 1,
    between: Sequence[str] = (),
    datasets: int = 200,
    values: TrueValues | None = None,
    spread: Mapping[str, float] | None = None,
    pilot: Fit | Mapping[str, Fit] | None = None,
    seed: int | None = None,
    executor: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> ParameterRecovery | ModelRecovery:
    """Simulate an experiment many times and fit it, to see whether the truth comes back.

    True values are drawn from the priors, unless you give `values` and `spread`, or a `pilot`.

    Args:
        model: One model, for parameter recovery and calibration. Or several by name, for model recovery.
        design: A table of display types.
        trials: How many each participant gets.
        participants: How many take part in each simulated experiment.
        between: Columns of the design in which each participant sees only one level.
        datasets: How many experiments to simulate, from each model.
        values: The typical participant's true values: `{"sigma": 0.5}`, or by condition, as in
            `{"sigma": {"mask=on": 0.6, "mask=off": 0.5}}`. Others are optimal, or the middle of their priors.
        spread: The SD between participants on the link scale: `{"sigma": 0.2, "sigma: mask": 0.05}`.
        pilot: A fit from whose posterior each experiment's population is drawn; with several models, one for each.
        seed: The same seed gives the same result, however many workers there are.
        executor: Any `concurrent.futures` executor, or a Dask client. The default uses every core.
        out: A folder in which each finished fit is kept. The same call then resumes where it stopped.
        progress: Whether to show a progress bar.
    """
    runner, table = Runner(seed, executor, out, progress), read_trials(design)

    def planned(each: Model) -> Problem:
        return planning.plan(each, table, trials, participants, between, runner.generator())

    if not isinstance(model, Mapping):
        if isinstance(pilot, Mapping):
            raise InputError("One model takes one pilot fit.")
        return ParameterRecovery(planned(model), People(values or {}, spread or {}, pilot), datasets, runner)

    problems = {name: planned(each) for name, each in model.items()}
    if pilot is not None and (not isinstance(pilot, Mapping) or pilot.keys() != model.keys()):
        raise InputError("Several models take a dictionary of pilot fits, with the same names.")
    free = list(dict.fromkeys(name for problem in problems.values() for name in problem.formulas))
    for name in {name.partition(":")[0] for name in {**(values or {}), **(spread or {})}} - set(free):
        raise unknown("free parameter", name, free)

    def own(given: Mapping[str, Any] | None, problem: Problem) -> dict[str, Any]:
        return {name: value for name, value in (given or {}).items() if name.partition(":")[0] in problem.formulas}

    people = {
        name: People(own(values, problem), own(spread, problem), pilot[name] if pilot else None)
        for name, problem in problems.items()
    }
    return ModelRecovery(problems, people, datasets, runner)


def power(
    model: Model,
    design: Source,
    *,
    participants: int | Iterable[int],
    trials: int | Iterable[int],
    parameter: str,
    contrast: tuple[str, str] | None = None,
    width: float | None = None,
    between: Sequence[str] = (),
    datasets: int = 100,
    values: TrueValues | None = None,
    spread: Mapping[str, float] | None = None,
    pilot: Fit | None = None,
    **running: Any,
) -> Power:
    """The chance that a study succeeds, for each number of participants and of trials.

    Args:
        parameter: The quantity that matters, for the typical participant.
        contrast: Two of its conditions, such as `("mask=on", "mask=off")`. Success is a 95% interval for
            their difference that excludes zero, on the right side.
        width: Success is a 95% interval no wider than this: of the contrast, or else in every condition.

    The other arguments are those of `recover`. Give `values` and `spread`, or a `pilot`.
    """
    runner, table, people = Runner(**running), read_trials(design), People(values or {}, spread or {}, pilot)
    if people.from_priors:
        raise InputError("Power depends on the truth. Give values and spread, or a pilot fit.")
    sizes = itertools.product(*(each if isinstance(each, Iterable) else [each] for each in (participants, trials)))
    problems = {(n, length): planning.plan(model, table, length, n, between, runner.generator()) for n, length in sizes}
    return Power(problems, people, parameter, contrast, width, datasets, runner)
