"""Fit a model, and hold the result."""

import dataclasses
import os
import secrets
import sys
import warnings
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from covertly.fitting.problem import Problem
from covertly.fitting.results import diagnostics, estimates, forecasts, loo, predictive, sensitivity, storage
from covertly.fitting.results.diagnostics import Diagnostics, FitWarning
from covertly.fitting.results.estimates import Draws
from covertly.fitting.trials import GROUP
from covertly.models.base import MODELS, Model, RangeCheck
from covertly.models.errors import InputError, whole_number
from covertly.models.likelihood import Values

_ATTEMPTS = 5
_LIBRARIES = ("covertly", "pymc", "pytensor", "nutpie", "arviz", "numpy")


class Result:
    """A model's posterior for some trials."""

    def __init__(self, problem: Problem, draws: Draws, statistics: xr.Dataset, record: dict[str, Any]) -> None:
        self.problem, self.draws, self._statistics = problem, draws, statistics
        self.record = record
        """The seed, the sampler's settings, what was freed by default, the versions, and where the trials came from."""

    @classmethod
    def sample(cls, problem: Problem, progress: bool = True, **settings: Any) -> Self:
        """Fit, and say what the user should know. See `covertly.fit`."""
        say = partial(_say, progress)
        say(*problem.trials.describe())
        freed = f" Freed by default: {', '.join(problem.freed)}." * bool(problem.freed)
        say(f"Estimating {', '.join(problem.formulas)}.{freed}")
        result = cls.converge(problem, progress=progress, **settings)
        if result.diagnostics.trustworthy:
            say(result.diagnostics.verdict)
        else:
            warnings.warn(result.diagnostics.verdict, FitWarning, stacklevel=3)
        say(*result.diagnostics.notes)
        return result

    @classmethod
    def converge(
        cls,
        problem: Problem,
        seed: int | None = None,
        *,
        chains: int = 4,
        cores: int | None = None,
        progress: bool = False,
        **lengths: int | None,
    ) -> Self:
        """Sample until the chains converge, or just once if `draws` is among the `lengths`."""
        from covertly.fitting.sampling.sampler import Sampler

        seed = secrets.randbits(31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)
        chains = whole_number("chains", chains, 2, 64)
        cores = cores if cores is None else whole_number("cores", cores, 1, 1024)
        given = {name: whole_number(name, value, 10, 100_000) for name, value in lengths.items() if value is not None}
        sampler = Sampler(problem, partial(_say, progress))
        effort = sampler.first_effort(chains)._replace(**given)
        record = {"seed": seed, "chains": chains, "freed": problem.freed, "versions": _versions()}
        for attempt in range(1 if "draws" in given else _ATTEMPTS):
            _say(progress, "Not converged yet, so sampling again with more care." if attempt else "Sampling.")
            draws, statistics = sampler.sample(effort, chains, cores, seed + attempt, progress)
            result = cls(problem, draws, statistics, record | effort._asdict())
            if result.convergence.trustworthy:
                break
            effort = sampler.try_harder(effort, chains, result.convergence)
        return result

    @cached_property
    def idata(self) -> xr.DataTree:
        """What ArviZ takes. In `posterior`, `sigma` is by participant and `sigma_group` is the typical one."""
        return _gather(self.problem, self.draws, self._statistics)

    @property
    def model(self) -> Model:
        """The model, with every free parameter and its prior spelt out."""
        return self.problem.model

    @property
    def trials(self) -> pd.DataFrame:
        """The table that was fitted, unanswered trials included."""
        return self.problem.trials.given

    def summary(self) -> pd.DataFrame:
        """Each parameter's median and central 95% interval, on its natural scale.

        The typical participant is `group`. Rows such as `sigma_spread` give the SD between
        participants, on the link scale.
        """
        return self._summary[estimates.COLUMNS]

    def effects(self) -> pd.DataFrame:
        """The formulas' coefficients for the typical participant: differences on the link scale."""
        return estimates.effects(self.problem, self.draws)

    def contrasts(self) -> pd.DataFrame:
        """Differences between the typical participant's conditions, on the natural scale."""
        return estimates.contrasts(self.problem, self.draws)

    def derived(self, everyone: bool = True) -> pd.DataFrame:
        """Quantities such as d′, the threshold for 75% correct and believed validity, with 95% intervals."""
        return estimates.derived(self.problem, self.draws, everyone)

    def predict(self, design: pd.DataFrame, participant: str = GROUP, draws: int = 400) -> pd.DataFrame:
        """What the typical participant, or a named one, would do in any design, with 95% intervals."""
        return forecasts.predict(
            self.problem, self.draws, design, str(participant), whole_number("draws", draws, 10, 10**5)
        )

    def loo(self) -> pd.DataFrame:
        """For each fitted row: how well one of its trials is predicted when left out, and its Pareto k."""
        return self._loo.copy()

    def sensitivity(self) -> pd.DataFrame:
        """How much the typical participant's estimates move when the priors, or the data, count for a little more."""
        return sensitivity.table(self.problem, self.draws)

    def ppc(self) -> pd.DataFrame:
        """The posterior predictive check as a table: each observed measure beside its 95% predictive interval."""
        return self._ppc.copy()

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Whether to trust the fit. Print it."""
        problem = self.problem
        distrust, audited = self.model.audit(problem.likelihood, problem.trials.rows, self._typical_values)
        problems = [
            *self.convergence.problems,
            *distrust,
            *diagnostics.impossible_trials(problem, self._typical_values),
        ]
        notes = [
            *audited,
            *diagnostics.uninformed(problem, self.draws),
            *diagnostics.at_ceiling(problem, self._summary),
            *self.model.cautions(problem.trials.rows, problem.trials.participant),
            *diagnostics.out_of_range(self.range_checks),
        ]
        return dataclasses.replace(self.convergence, problems=tuple(problems), notes=tuple(notes))

    @cached_property
    def range_checks(self) -> list[RangeCheck]:
        """Each person's own estimate of what the model confines to a range, such as belief under `b`."""
        trials = self.problem.trials
        checks = self.model.range_checks(self.problem.likelihood, trials.rows, self._typical_values, trials.person)
        return [check._replace(table=check.table.set_axis(trials.participants)) for check in checks]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as netCDF. A file that is already there stays whole until the new one is."""
        described = {
            "model": self.model.name,
            "arguments": {name: str(value) for name, value in self.model.arguments.items()},
        }
        storage.write(Path(path), self.idata, self.trials, self.record | described)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: Model | type[Model] | None = None) -> Self:
        idata, table, record = storage.read(Path(path) / "fit.nc" if Path(path).is_dir() else Path(path))
        name, arguments = record.pop("model"), record.pop("arguments")
        kind = MODELS.get(name) if model is None else model if isinstance(model, type) else type(model)
        if kind is None or kind.name != name:
            raise InputError(
                f"{path} is a fit of the model {name!r}. Open it with covertly.load(path, model=…) and that model."
            )
        problem = Problem(kind(**arguments), table)
        # By label, so that no change in how people or terms are ordered can give one another's values.
        stored = idata["coefficients"].to_dataset()
        stored = stored.sel(participant=problem.trials.participants, coefficient=problem.coefficient_names)
        result = cls(problem, Draws.read(stored), idata["sample_stats"].to_dataset(), record)
        result.idata = idata  # with anything that the user added before saving
        return result

    def __repr__(self) -> str:
        return "\n".join([f"Fit of {self.model}", *self.problem.trials.describe(), str(self.diagnostics)])

    @cached_property
    def _typical_values(self) -> Values:
        return self.problem.condition_values(self.draws.own.mean(axis=(0, 1)))

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return estimates.summary(self.problem, self.draws)

    @cached_property
    def convergence(self) -> Diagnostics:
        """The part of `diagnostics` that is about the sampler."""
        return diagnostics.convergence(self._summary, int(self._statistics["diverging"].sum()))

    @cached_property
    def _loo(self) -> pd.DataFrame:
        trials = self.problem.trials
        rows = pd.DataFrame({"participant": trials.participant, "count": trials.rows["count"]})
        return rows.join(loo.pointwise(self.problem, self.draws)).set_axis(trials.table.index)

    @cached_property
    def _ppc(self) -> pd.DataFrame:
        return predictive.check(self.problem, self.draws, self.record["seed"])


def _say(progress: bool, *lines: str) -> None:
    for line in lines * progress:
        print(line, file=sys.stderr, flush=True)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def _gather(problem: Problem, draws: Draws, sample_stats: xr.Dataset) -> xr.DataTree:
    likelihood = problem.likelihood
    dims = likelihood.observed_dims
    coords: dict[str, Any] = {dim: np.arange(size) for dim, size in zip(dims, likelihood.observed.shape, strict=True)}
    coords["participant"] = dims[0], problem.trials.participant.iloc[likelihood.unit_rows].to_numpy(str)
    return xr.DataTree.from_dict(
        {
            "posterior": estimates.posterior(problem, draws),
            "sample_stats": sample_stats,
            "observed_data": xr.Dataset({"responses": (dims, likelihood.observed)}, coords),
            "coefficients": draws.dataset(problem),
        }
    )
