"""Draws of every quantity that a fit reports, and their summary."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from covertly.fitting.problem import Problem
from covertly.fitting.results import labelling
from covertly.fitting.trials import GROUP
from covertly.models.base import Derived
from covertly.models.columns import Floats

INTERVAL = 0.95
COLUMNS = ["parameter", "participant", "condition", "median", "lower", "upper", "ess", "r_hat"]
MINUS = " minus "

_DERIVED_DRAWS = 1000


class Draws(NamedTuple):
    """Each array starts with chains and draws."""

    group: Floats
    """The typical participant's coefficients."""
    own: Floats
    """Participants by coefficients."""
    spread: Floats
    spreads: list[tuple[str, str]]
    """The parameter and term of each spread."""

    @classmethod
    def read(cls, stored: xr.Dataset) -> "Draws":
        terms = [name.split(": ", 1) for name in stored["term"].to_numpy()]
        return cls(stored["group"].values, stored["own"].values, stored["spread"].values, [(a, b) for a, b in terms])

    def dataset(self, problem: Problem) -> xr.Dataset:
        sample = ("chain", "draw")
        return xr.Dataset(
            {
                "group": ((*sample, "coefficient"), self.group),
                "own": ((*sample, "participant", "coefficient"), self.own),
                "spread": ((*sample, "term"), self.spread),
            },
            {
                "participant": problem.trials.participants,
                "coefficient": problem.coefficient_names,
                "term": np.array([": ".join(spread) for spread in self.spreads], str),
            },
        )

    def take(self, draws: slice) -> "Draws":
        return Draws(self.group[:, draws], self.own[:, draws], self.spread[:, draws], self.spreads)

    def thinned(self, count: int) -> "Draws":
        """Up to so many evenly spaced draws from each chain."""
        return self.take(slice(None, None, -(-self.own.shape[1] // count)))

    def some(self, count: int) -> Floats:
        """Up to so many evenly spaced draws of `own`."""
        pooled = self.own.reshape(-1, *self.own.shape[2:])
        return pooled[np.linspace(0, len(pooled) - 1, min(count, len(pooled))).astype(int)]


class Quantities(NamedTuple):
    parameter: str
    participant: str
    conditions: list[str]
    draws: Floats
    """Chains by draws by conditions."""


def posterior(problem: Problem, draws: Draws) -> xr.Dataset:
    """The posterior as ArviZ takes it."""
    named = labelling.natural(np, problem, draws.spreads, draws.group, draws.own, draws.spread)
    coords: dict[str, Any] = {"chain": np.arange(draws.own.shape[0]), "draw": np.arange(draws.own.shape[1])}
    for _, labels in named.values():
        coords |= labels
    return xr.Dataset({name: (("chain", "draw", *labels), values) for name, (values, labels) in named.items()}, coords)


def summary(problem: Problem, draws: Draws) -> pd.DataFrame:
    """`COLUMNS`, and `ess_tail`."""
    return _summarise(list(quantities(problem, draws)))


def effects(problem: Problem, draws: Draws) -> pd.DataFrame:
    """The typical participant's coefficients for the formulas' own columns, on the link scales."""
    blocks = [
        Quantities(
            name, GROUP, formula.common.names, draws.group[..., problem.spans[name]][..., : len(formula.common.names)]
        )
        for name, formula in problem.formulas.items()
        if len(formula.common.names) > 1
    ]
    table = _summarise(blocks)[COLUMNS].drop(columns="participant").rename(columns={"condition": "term"})
    table.insert(2, "scale", [problem.links[name].name for name in table["parameter"]])
    return table


def derived(problem: Problem, draws: Draws, everyone: bool) -> pd.DataFrame:
    """The model's derived quantities, for the typical participant and perhaps for each."""
    model, rows = problem.model, problem.trials.rows
    blocks = [*quantities(problem, draws, model.derived(rows), everyone)]
    blocks += quantities(
        problem, draws.thinned(_DERIVED_DRAWS // len(draws.own)), model.further_derived(rows), everyone
    )
    table = [
        [block.parameter, block.participant, condition, *interval(values.ravel())]
        for block in blocks
        for condition, values in zip(block.conditions, np.moveaxis(block.draws, -1, 0), strict=True)
    ]
    return pd.DataFrame(table, columns=["quantity", *COLUMNS[1:6]])


def contrasts(problem: Problem, draws: Draws) -> pd.DataFrame:
    rows = [
        [block.parameter, condition, *interval(values.ravel()), np.mean(values > 0)]
        for block in differences(problem, list(quantities(problem, draws, everyone=False)))
        for condition, values in zip(block.conditions, np.moveaxis(block.draws, -1, 0), strict=True)
    ]
    return pd.DataFrame(rows, columns=["parameter", "contrast", "median", "lower", "upper", "p_positive"])


def differences(problem: Problem, blocks: list[Quantities]) -> list[Quantities]:
    """Between each pair of the typical participant's conditions that differ in one variable."""
    found = []
    for block in blocks:
        if block.parameter in problem.formulas and (block.participant == GROUP or not problem.hierarchical):
            levels = labelling.levels(problem.formulas[block.parameter].covariates).to_numpy()
            first, second = np.nonzero(np.triu((levels[:, None] != levels).sum(axis=-1) == 1))
            names = [block.conditions[a] + MINUS + block.conditions[b] for a, b in zip(first, second, strict=True)]
            found.append(block._replace(conditions=names, draws=block.draws[..., first] - block.draws[..., second]))
    return found


def interval(draws: Floats) -> list[Any]:
    """The median and the ends of the central interval, over the first axis."""
    return np.quantile(draws, [0.5, (1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=0).tolist()


def quantities(
    problem: Problem, draws: Draws, only: list[Derived] | None = None, everyone: bool = True
) -> Iterator[Quantities]:
    """All that a summary shows, or `only` some derived quantities."""
    trials = problem.trials
    people = [(GROUP, draws.group, trials.rows.index)] * problem.hierarchical
    for person, rows in pd.Series(trials.person).groupby(trials.person).indices.items():
        if everyone or not problem.hierarchical:
            people.append((trials.participants[person], draws.own[:, :, person], pd.Index(rows)))

    def at(names: tuple[str, ...], by: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Floats]]]:
        """For each person, their conditions among some trials, and those parameters' values there."""
        covariates = problem.covariates(names).loc[by.index]
        described = pd.concat([covariates, by.drop(columns=covariates.columns, errors="ignore")], axis=1)
        own = [
            (who, labelling.levels(described.loc[described.index.intersection(rows)]), values)
            for who, values, rows in people
            if rows.isin(by.index).any()
        ]
        stacked = pd.concat([conditions for _, conditions, _ in own])
        regressors = np.zeros((len(stacked), len(problem.coefficient_names)))
        for name in problem.formulas.keys() & names:
            regressors[:, problem.spans[name]] = problem.formulas[name].rows(stacked)
        ends = np.cumsum([len(conditions) for _, conditions, _ in own])
        for (who, conditions, coefficients), rows in zip(own, np.split(regressors, ends[:-1]), strict=True):
            yield who, conditions, problem.values(np, coefficients[:, :, None], rows, names)

    for name in problem.formulas if only is None else ():
        for who, conditions, values in at((name,), trials.rows[[]]):
            yield Quantities(name, who, labelling.labels(conditions), values[name])
    for derived in problem.model.derived(trials.rows) if only is None else only:
        for who, conditions, values in at(derived.parameters, derived.by):
            rows = trials.rows.loc[conditions.index].assign(**conditions[derived.by.columns])
            shape = (*draws.own.shape[:2], len(rows))
            yield Quantities(
                derived.name, who, labelling.labels(conditions), np.broadcast_to(derived.compute(values, rows), shape)
            )
    for column, (name, term) in enumerate(draws.spreads if only is None else ()):
        yield Quantities(f"{name}_spread", GROUP, ["" if term == "Intercept" else term], draws.spread[..., [column]])


def _summarise(blocks: list[Quantities]) -> pd.DataFrame:
    rows = []
    for block in blocks:
        for condition, values in zip(block.conditions, np.moveaxis(block.draws, -1, 0), strict=True):
            quantiles = interval(values.ravel())
            mixing = [np.nan] * 3
            if quantiles[2] - quantiles[1] > 1e-12 * abs(quantiles[0]):  # a constant has no chains to compare
                mixing = [
                    array_stats.ess(values),
                    array_stats.rhat(values),
                    array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
                ]
            rows.append([block.parameter, block.participant, condition, *quantiles, *map(float, mixing)])
    return pd.DataFrame(rows, columns=[*COLUMNS, "ess_tail"])
