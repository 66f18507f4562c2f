"""Whether a fit can be trusted, in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covertly.fitting.problem import Problem
from covertly.fitting.results import labelling
from covertly.fitting.results.estimates import Draws
from covertly.fitting.sampling.population import Population
from covertly.models.base import RangeCheck
from covertly.models.columns import describe_row, name_people
from covertly.models.likelihood import Values
from covertly.models.parameters import LOGIT

HIGHEST_R_HAT = 1.01
LOWEST_ESS = 400

_UNMOVED_WIDTH, _UNMOVED_CENTRE = 0.8, 0.5  # of the prior's SD
_FAR_FROM_PRIOR = 4.0
_NEAR_CEILING = 0.75
_IMPOSSIBLE = 1e-6


class FitWarning(UserWarning):
    """A fit's estimates should not be trusted."""


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat and effective sample size (bulk or tail) of any reported quantity, and what they mean."""

    r_hat: float
    ess: float
    divergences: int
    problems: tuple[str, ...]
    """Reasons not to trust the estimates."""
    notes: tuple[str, ...] = ()
    """What to keep in mind when reading them."""

    @property
    def trustworthy(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        if self.problems:
            return f"Do not trust this fit. {' '.join(self.problems)}"
        return (
            f"The sampler converged: R-hat is at most {self.r_hat:.3f}, every estimate has at least {self.ess:,.0f} "
            "effective draws, and there were no divergences."
        )

    def __str__(self) -> str:
        return "\n".join([self.verdict, *self.notes])


def convergence(summary: pd.DataFrame, divergences: int) -> Diagnostics:
    sampled = summary[summary["r_hat"].notna()]
    if sampled.empty:
        return Diagnostics(np.inf, 0, divergences, ("The sampler never moved.",))
    ess = sampled[["ess", "ess_tail"]].min(axis=1)
    problems = []
    if sampled["r_hat"].max() > HIGHEST_R_HAT:
        problems.append(
            f"The chains disagree about {_name(sampled.loc[sampled['r_hat'].idxmax()])} (R-hat "
            f"{sampled['r_hat'].max():.3f}; "
            f"it should be at most {HIGHEST_R_HAT}). Take more draws, or free fewer parameters."
        )
    if ess.min() < LOWEST_ESS:
        problems.append(
            f"There are too few effective draws of {_name(sampled.loc[ess.idxmin()])} for a reliable interval "
            f"({ess.min():.0f}; there should be {LOWEST_ESS}). Take more draws."
        )
    if divergences:
        problems.append(
            f"The sampler lost its way on {divergences:,} draws (divergences), so it may have missed part of the "
            "posterior. Free fewer parameters, or give them narrower priors."
        )
    return Diagnostics(float(sampled["r_hat"].max()), float(ess.min()), divergences, tuple(problems))


def _name(row: pd.Series) -> str:
    return f"{row['parameter']} ({', '.join(filter(None, [row['participant'], row['condition']]))})"


def impossible_trials(problem: Problem, values: Values) -> list[str]:
    """A single trial that the model all but rules out drags every estimate towards it."""
    chances = np.exp(problem.likelihood.log_chances(values))
    impossible = chances < _IMPOSSIBLE
    if not impossible.any():
        return []
    return [
        f"The fitted model gives less than a one-in-a-million chance to the response in "
        f"{describe_row(problem.trials.table, int(impossible.argmax()))} "
        f"({problem.trials.rows['count'][impossible].sum():,} such "
        "trials in all). Check those trials, and let the model have lapses."
    ]


def uninformed(problem: Problem, draws: Draws) -> list[str]:
    """Compare the typical participant's posterior with the prior, on the link scale."""
    notes = []
    for name, formula in problem.formulas.items():
        centre, width = problem.prior_moments(name)
        conditions = labelling.levels(formula.covariates)
        rows = formula.rows(conditions)
        effects = (rows @ formula.common.basis)[:, 1:] * problem.model.parameters[name].priors.effect
        widths = np.sqrt(width**2 + (effects**2).sum(axis=1))
        values = (draws.group[..., problem.spans[name]] @ rows.T).reshape(-1, len(rows))
        moved = abs(values.mean(axis=0) - centre) / widths
        unmoved = _unmoved(values, centre, widths)
        if unmoved.any():
            where = "" if unmoved.all() else f" where {'; '.join(np.array(labelling.labels(conditions))[unmoved])}"
            notes.append(
                f"The data say next to nothing about {name}{where}: its estimate is mostly its prior. Do not report "
                "it as a finding."
            )
        # A share near 0 is far from anything on its link scale, but no surprise.
        negligible = (problem.model.parameters[name].link is LOGIT) & (values.mean(axis=0) < centre)
        if ((moved > _FAR_FROM_PRIOR) & ~negligible).any():
            notes.append(
                f"The data put {name} far from where its prior expects it. Check its units, or widen the prior."
            )
    return notes + _uninformed_spreads(problem, draws)


def at_ceiling(problem: Problem, summary: pd.DataFrame) -> list[str]:
    """A share that presses against its prior's ceiling leaves other parameters to explain the rest."""
    notes = []
    for name, link in problem.links.items():
        ceiling = link.bounds[1]
        pressed = summary[(summary["parameter"] == name) & (summary["median"] > _NEAR_CEILING * ceiling)]
        if problem.model.parameters[name].link is LOGIT and ceiling < 1 and len(pressed):
            notes.append(
                f"{name_people(pressed['participant'].unique())}: {name} is near the ceiling of its prior, "
                f"{ceiling:g}. If it is really higher, the other estimates are biased. Fit again with "
                f"{name}='Uniform(0, {min(1, 3 * ceiling):g})' to see."
            )
    return notes


def _uninformed_spreads(problem: Problem, draws: Draws) -> list[str]:
    population, values = (Population(problem), draws.spread.reshape(draws.own.shape[0] * draws.own.shape[1], -1))
    unmoved = [
        f"{name}_spread" + f" ({term})" * (term != "Intercept")
        for (name, term), sd, mean, shape in zip(
            draws.spreads, values.T, population.spread_means, population.spread_shapes, strict=False
        )
        if _unmoved(sd, mean, mean / np.sqrt(shape))
    ]
    return [f"These differences between participants are mostly their priors: {', '.join(unmoved)}."] * bool(unmoved)


def _unmoved(values: np.ndarray, centre: float, width: np.ndarray | float) -> np.ndarray:
    return (values.std(axis=0) > _UNMOVED_WIDTH * width) & (abs(values.mean(axis=0) - centre) < _UNMOVED_CENTRE * width)


def out_of_range(checks: list[RangeCheck]) -> list[str]:
    notes = []
    for check in checks:
        if check.outside.any():
            who = name_people(check.table.index[check.outside])
            notes.append(f"{who}: clearly beyond the model's reach, because {check.restriction}. {check.cure}")
        if len(check.table) >= 10 and check.beyond.mean() > 0.4:
            notes.append(
                f"Taken one at a time, {check.beyond.sum()} of the {len(check.table)} participants are best described "
                f"outside the model's reach: {check.restriction}. Such estimates are noisy. {check.cure}"
            )
    return notes
