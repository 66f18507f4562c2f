"""Fitting as users meet it: the result from `fitting`, with its plots and report."""

import os
from typing import TYPE_CHECKING

from covertly.fitting.fit import Result
from covertly.fitting.problem import Problem
from covertly.fitting.reading.files import Source, read_trials
from covertly.fitting.results import predictive
from covertly.fitting.trials import GROUP
from covertly.models.base import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Result):
    """A model's posterior for some trials. Print it to see whether it can be trusted."""

    def plot_ppc(self, participant: str = GROUP, x: str | None = None) -> "Figure":
        """The data over the fitted model's predictions, by condition: for everyone pooled, or for one person.

        `x` chooses the column along the x axis, such as `signal` for psychometric functions.
        """
        from covertly import plots

        return plots.conditions(self._ppc, str(participant), plots.displayed(), x)

    def plot_roc(self, participant: str = GROUP) -> "Figure":
        """Observed hits and false alarms over the fitted ROC curves: for everyone pooled, or for one person."""
        from covertly import plots

        return plots.roc(*predictive.roc(self.problem, self.draws, str(participant)), plots.displayed())

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained web page with the estimates, diagnostics and predictive plots."""
        from covertly import report

        report.write(self, path)


def fit(
    model: Model,
    trials: Source,
    *,
    seed: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    progress: bool = True,
) -> Fit:
    """Sample the posterior of a model's free parameters. Several participants are fitted as a hierarchy.

    A fit that should not be trusted raises a `FitWarning` that says why.

    Args:
        model: The observer. Parameters that it leaves unset are fixed or freed as the model sees fit.
        trials: A trial table, or the file that holds one.
        seed: The same seed gives the same draws. Without one, a seed is chosen and kept in `record`.
        draws: Draws for each chain. The default is 1,000 or 2,000, and more if that does not converge.
        tune: Tuning steps for each chain.
        chains: How many chains to run.
        cores: How many to run at once. The default is as many as the machine can.
        progress: Whether to show messages and a progress bar on standard error.
    """
    return Fit.sample(
        Problem(model, read_trials(trials)), progress, seed=seed, draws=draws, tune=tune, chains=chains, cores=cores
    )


def load(path: str | os.PathLike[str], model: Model | type[Model] | None = None) -> Fit:
    """Open a saved fit, or the folder that holds its `fit.nc`. Give `model` if it is an observer of your own."""
    return Fit.load(path, model)
