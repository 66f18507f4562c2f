"""The experimenter's model in PyMC: priors, a population of participants, and the model's likelihood."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from covertly.fitting.problem import Problem
from covertly.fitting.results import labelling
from covertly.fitting.sampling.population import Population


def build(problem: Problem) -> pm.Model:
    """The model with its data, and with every parameter on its natural scale, as in a fit's posterior."""
    population, likelihood = Population(problem), problem.likelihood
    coords = dict(zip(likelihood.observed_dims, map(range, likelihood.observed.shape), strict=True))
    with pm.Model(coords=coords) as model:
        data = {name: pm.Data(name, values) for name, values in population.data().items()}
        variables = add_variables(population, data, len(problem.trials.participants), likelihood.observed_dims)
        group, own = population.coefficients(pt, data, variables)
        named = labelling.natural(pt, problem, population.spreads, group, own, variables.get("spread"))
        for name, (values, labels) in named.items():
            model.add_coords({dim: names for dim, names in labels.items() if dim not in model.coords})
            pm.Deterministic(name, values, dims=tuple(labels))
    return model


def add_variables(
    population: Population, data: Mapping[str, Any], people: Any, dims: tuple[str, ...] | None
) -> dict[str, Any]:
    """Add the random variables to the enclosing model, and return the unobserved ones."""
    problem = population.problem
    variables = {f"{name}_typical": prior.variable(f"{name}_typical") for name, prior in population.custom.items()}
    if population.common_priors.size:
        variables["common"] = pm.Normal("common", data["common_priors"][0], data["common_priors"][1])
    if problem.hierarchical:
        mean, shape = data["spread_priors"][0], data["spread_priors"][1]
        variables["spread"] = pm.Gamma("spread", shape, shape / mean)
        sd = variables["spread"][data["spread_of_column"]]
        offsets = pm.Normal("offsets", shape=(people, sd.shape[0]))
        variables |= {"offsets": offsets, "deviations": sd * offsets}
    own = population.coefficients(pt, data, variables)[1]
    problem.likelihood.observe(problem.values(pt, own[data["person"]], data.get("regressors")), data, dims)
    return variables
