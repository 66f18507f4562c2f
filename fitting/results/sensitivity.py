"""How much each estimate depends on the priors, by power-scaling (Kallioinen et al. 2024) in ArviZ."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from covertly.fitting.problem import Problem
from covertly.fitting.results import estimates
from covertly.fitting.results.estimates import Draws
from covertly.fitting.sampling.population import Population
from covertly.fitting.trials import GROUP
from covertly.models.columns import Floats

_POWERS = (0.99, 1.01)
_NOTICEABLE = 0.05  # ArviZ's threshold
_MOST_DRAWS = 1000  # a chain


def table(problem: Problem, draws: Draws) -> pd.DataFrame:
    draws = draws.thinned(_MOST_DRAWS)
    count = problem.trials.rows["count"].to_numpy()
    log_likelihood = [
        [count @ problem.likelihood.log_chances(problem.condition_values(own)) for own in chain] for chain in draws.own
    ]
    weights = [
        [array_stats.power_scale_lw(values, power, axis=(0, 1)) for power in _POWERS]
        for values in (log_prior(problem, draws), np.array(log_likelihood))
    ]
    rows = []
    for block in estimates.quantities(problem, draws):
        for condition, values in zip(block.conditions, np.moveaxis(block.draws, -1, 0), strict=True):
            if (block.participant == GROUP or not problem.hierarchical) and np.ptp(values) > 1e-12:
                prior, likelihood = (
                    float(array_stats.power_scale_sense(values, *_normalised(pair), *_POWERS)) for pair in weights
                )
                finding = (
                    ""
                    if prior < _NOTICEABLE
                    else "the prior decides"
                    if likelihood < _NOTICEABLE
                    else "prior and data both matter, and may disagree"
                )
                rows.append([block.parameter, condition, prior, likelihood, finding])
    return pd.DataFrame(rows, columns=["parameter", "condition", "prior", "likelihood", "finding"])


def _normalised(pair: list[Floats]) -> list[Floats]:
    return [np.exp(log_weights - log_weights.max()) for log_weights in pair]


def log_prior(problem: Problem, draws: Draws) -> Floats:
    """Of the priors that a user chooses, but for a constant. The participants' own distribution is the model."""
    population = Population(problem)
    common = draws.group @ np.linalg.pinv(population.common_basis).T
    mu, sd = population.common_priors
    total = -0.5 * (((common[..., : len(mu)] - mu) / sd) ** 2).sum(axis=-1)
    for index, (name, prior) in enumerate(population.custom.items(), len(mu)):
        total += prior.log_density(problem.links[name].inverse(np, common[..., index]))
    if problem.hierarchical:
        shapes = population.spread_shapes
        total += ((shapes - 1) * np.log(draws.spread) - shapes * draws.spread / population.spread_means).sum(axis=-1)
    return total
