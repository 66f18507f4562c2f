"""An experiment that has not been run: who would take part, and what they would do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from covertly.fitting.fit import Result
from covertly.fitting.problem import Problem
from covertly.fitting.results import labelling
from covertly.fitting.results.estimates import Draws
from covertly.fitting.sampling.population import Population
from covertly.fitting.studies.jobs import Runner
from covertly.fitting.trials import Trials
from covertly.models import columns, designs
from covertly.models.base import Model
from covertly.models.errors import InputError, unknown, whole_number

_TRIALS_AT_ONCE = 100_000


@dataclass(frozen=True)
class People:
    """Where simulated participants come from. With nothing given, it is the model's priors."""

    values: Mapping[str, float | Mapping[str, float]] = field(default_factory=dict)
    spread: Mapping[str, float] = field(default_factory=dict)
    pilot: Result | None = None

    @property
    def from_priors(self) -> bool:
        return not (self.values or self.spread or self.pilot)

    def draw(self, problem: Problem, count: int, rng: np.random.Generator) -> Draws:
        """So many groups of participants, as one chain."""
        population = Population(problem)
        if self.from_priors:
            group, spread = _from_priors(population, count, rng)
        else:
            group, spread = self._from_pilot(population, count, rng) if self.pilot else self._stated(population, count)
            for name, sd in self.spread.items():
                terms = [name if term == "Intercept" else f"{name}: {term}" for name, term in population.spreads]
                if name not in terms:
                    raise unknown("spread", name, terms)
                if not isinstance(sd, int | float) or not 0 <= sd < np.inf:
                    raise InputError(f"The spread of {name} is {sd!r}, but must be a number, 0 or more.")
                spread[:, terms.index(name)] = sd
            if problem.hierarchical and not spread.any():
                raise InputError(
                    "Identical participants would make any study look better than it is. Say how people differ, as in "
                    "spread={'sigma': 0.2}, or give a pilot fit of several people."
                )
        offsets = rng.standard_normal((count, len(problem.trials.participants), len(population.varying)))
        own = group[:, None] + (offsets * spread[:, None, population.spread_of_column]) @ population.varying_basis.T
        if not problem.hierarchical:
            return Draws(own[None, :, 0], own[None], spread[None, :, :0], [])
        return Draws(group[None], own[None], spread[None], population.spreads)

    def _from_pilot(
        self, population: Population, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.pilot is not None
        if self.values:
            raise InputError("Give either a pilot fit or the true values, not both.")
        problem, pilot = population.problem, self.pilot.problem
        if pilot.coefficient_names != problem.coefficient_names or pilot.model != problem.model:
            raise InputError(
                f"The pilot is a fit of {pilot.model} with {', '.join(pilot.coefficient_names)}, which this model and "
                "design do not match. Use the pilot's own model (pilot.model), and a design with its conditions."
            )
        draws = self.pilot.draws
        at = tuple(rng.integers(draws.group.shape[:2], size=(count, 2)).T)
        spread = np.zeros((count, len(population.spreads)))
        for column, term in enumerate(draws.spreads):
            if term in population.spreads:
                spread[:, population.spreads.index(term)] = draws.spread[(*at, column)]
        # Through the pilot's own conditions, since centring and scaling depend on the trials.
        group = draws.group[at].copy()
        for name, formula in problem.formulas.items():
            theirs = pilot.formulas[name].rows(formula.covariates.iloc[formula.examples])
            group[:, problem.spans[name]] = np.linalg.lstsq(formula.matrix, theirs @ group[:, problem.spans[name]].T)[
                0
            ].T
        return group, spread

    def _stated(self, population: Population, count: int) -> tuple[np.ndarray, np.ndarray]:
        problem, group = population.problem, []
        for name in self.values.keys() - problem.formulas.keys():
            raise unknown("free parameter", name, problem.formulas)
        for name, formula in problem.formulas.items():
            conditions, link = labelling.levels(formula.covariates), problem.links[name]
            labels = labelling.labels(conditions)
            stated = self.values[name] if name in self.values else _unstated(problem, name)
            stated = stated if isinstance(stated, Mapping) else dict.fromkeys(labels, stated)
            if set(stated) != set(labels):
                raise InputError(f"Give {name} one value, or a value for each of: {'; '.join(labels)}.")
            values = np.array([stated[label] for label in labels], float)
            if not ((values > link.bounds[0]) & (values < link.bounds[1])).all():
                raise InputError(
                    f"True values of {name} must be strictly between {link.bounds[0]:g} and {link.bounds[1]:g}."
                )
            rows, wanted = formula.rows(conditions) @ formula.common.basis, link.forward(np, values)
            solution = np.linalg.lstsq(rows, wanted)[0]
            if not np.allclose(rows @ solution, wanted, atol=0.01):
                raise InputError(f"The formula for {name} cannot give those values. Add a term, or change them.")
            group.append(formula.common.basis @ solution)
        return np.tile(np.concatenate(group), (count, 1)), np.zeros((count, len(population.spreads)))


def _unstated(problem: Problem, name: str) -> float:
    """The optimal value, or the middle of the prior if that is at the edge of what can be estimated."""
    default, link = problem.model.parameters[name].default, problem.links[name]
    if default is None:
        raise InputError(f"Give the true value of {name}, as in values={{'{name}': 0.5}}.")
    return default if link.bounds[0] < default < link.bounds[1] else link.inverse(np, problem.prior_moments(name)[0])


def _from_priors(population: Population, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    problem = population.problem
    mu, sd = population.common_priors
    common = [rng.normal(mu, sd, (count, len(mu)))]
    for name, prior in population.custom.items():
        common.append(problem.links[name].forward(np, prior.quantiles(rng.uniform(size=count)))[:, None])
    shapes = population.spread_shapes
    spread = rng.gamma(shapes, population.spread_means / shapes, (count, len(shapes)))
    return np.hstack(common) @ population.common_basis.T, spread * problem.hierarchical


def plan(
    model: Model, design: pd.DataFrame, trials: int, participants: int, between: Sequence[str], rng: np.random.Generator
) -> Problem:
    """A problem whose trials have no responses yet. People take turns at the levels of the `between` columns."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a model such as covertly.YesNo(), not {model!r}.")
    table = designs.without(model.usable_design(design), ["participant"])
    model.read(table, responses=False)  # so that an error names the design's own row
    between = [columns.standard_name(name) for name in ([between] if isinstance(between, str) else between)]
    for name in set(between) - set(table):
        raise unknown("column", name, table.columns)
    level = columns.distinct(np.zeros(len(table)), *(table[name] for name in between))[0]
    people = whole_number("participants", participants, 1, designs.MOST_PARTICIPANTS)
    everyone = pd.concat(
        table[level == person % (level.max() + 1)].assign(participant=f"s{person + 1:02}") for person in range(people)
    )
    rows, _ = designs.schedule(everyone, trials, None, None, rng)
    return Problem(
        model,
        Planned(
            model,
            designs.without(everyone, ["weight", "count", "response", "correct"]).iloc[rows].reset_index(drop=True),
        ),
    )


class Planned(Trials):
    """Trials that have yet to be answered."""

    def __init__(self, model: Model, table: pd.DataFrame) -> None:
        self.given = self.table = table
        self.rows = model.read(table, responses=False).assign(count=1)
        self.participant = table["participant"]
        self.participants = sorted(self.participant.unique())
        self.person = pd.Index(self.participants).get_indexer(self.participant)


def data_sets(
    problem: Problem, people: People, count: int, runner: Runner, *place: int
) -> Iterator[tuple[pd.DataFrame, Draws]]:
    """Simulated trials from the model's graph, each with the true values behind it.

    Batches have a fixed size, so asking for more data sets leaves the earlier ones as they were.
    """
    trials, size = problem.trials, len(problem.trials.rows)
    batch = min(max(_TRIALS_AT_ONCE // size, 1), 25)
    rows, regressors = (
        trials.rows.iloc[np.tile(np.arange(size), batch)].reset_index(drop=True),
        problem.regressors(np.arange(size)),
    )
    for start in range(0, whole_number("datasets", count, 1, 100_000), batch):
        rng = runner.generator(*place, start, 1)
        truth = people.draw(problem, batch, rng)
        values = problem.values(np, truth.own[0][:, trials.person], regressors)
        outcomes = problem.model.respond(
            rows, {name: each if isinstance(each, float) else each.ravel() for name, each in values.items()}, rng
        )
        for n in range(min(batch, count - start)):
            own: dict[str, Any] = {name: outcome[n * size : (n + 1) * size] for name, outcome in outcomes.items()}
            yield trials.table.assign(**own), truth.take(slice(n, n + 1))
