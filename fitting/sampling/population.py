"""How participants' coefficients arise: priors for the typical one, and deviations for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from covertly.fitting.problem import Problem


class Population:
    """The arrays of a problem's priors and hierarchy.

    The common coefficients have independent priors. Each participant adds normal deviations along the
    varying columns, with an SD (a *spread*) for each term.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        formulas, parameters = problem.formulas, problem.model.parameters
        self.custom = {
            name: prior
            for name, prior in problem.priors.items()
            if prior.family != self.problem.links[name].normal_family
        }
        """Priors that are not normal on the link scale. Each is a variable of its own, after the others."""
        common = [(name, term) for name, formula in formulas.items() for term in formula.common.terms]
        order = np.argsort([name in self.custom and term == "Intercept" for name, term in common], kind="stable")
        self.common_basis = block_diag(*(formula.common.basis for formula in formulas.values()))[:, order]
        self.common = [common[column] for column in order]
        normal = self.common[: len(common) - len(self.custom)]
        self.common_priors = np.reshape(
            [
                [dict(problem.priors[name].arguments)[key] for key in ("mu", "sigma")]
                if term == "Intercept"
                else [0, parameters[name].priors.effect]
                for name, term in normal
            ],
            (-1, 2),
        ).T

        self.varying = varying = [(name, term) for name, formula in formulas.items() for term in formula.varying.terms]
        self.spreads = list(dict.fromkeys(varying))
        self.spread_of_column = np.array([self.spreads.index(column) for column in varying])
        self.spread_means = np.array(
            [parameters[name].priors.spread / (1 if term == "Intercept" else 2) for name, term in self.spreads]
        )
        self.spread_shapes = np.array(
            [parameters[name].priors.spread_shape if term == "Intercept" else 2.0 for name, term in self.spreads]
        )
        self.varying_basis = block_diag(*(formula.varying.basis for formula in formulas.values()))

    def data(self) -> dict[str, np.ndarray]:
        """Every number that the graph takes from the trials or the priors."""
        problem = self.problem
        data = problem.likelihood.data | {
            "person": problem.trials.person[problem.likelihood.condition_rows],
            "common_priors": self.common_priors,
            "common_basis": self.common_basis,
        }
        if any(formula.variables for formula in problem.formulas.values()):
            data["regressors"] = problem.condition_regressors
        if problem.hierarchical:
            data |= {
                "varying_basis": self.varying_basis,
                "spread_priors": np.array([self.spread_means, self.spread_shapes]),
                "spread_of_column": self.spread_of_column,
            }
        return data

    def coefficients(self, xp: Any, data: Mapping[str, Any], variables: Mapping[str, Any]) -> tuple[Any, Any]:
        """The typical participant's and each one's, from the graph's variables, with any leading axes."""
        parts = [variables["common"]] if "common" in variables else []
        parts += [self.problem.links[name].forward(xp, variables[f"{name}_typical"])[..., None] for name in self.custom]
        group = dot(data["common_basis"], xp.concatenate(parts, axis=-1)[..., None, :])
        if not self.problem.hierarchical:
            return group, group[..., None, :]
        return group, group[..., None, :] + dot(data["varying_basis"], variables["deviations"][..., None, :])


def dot(first: Any, second: Any) -> Any:
    """Sum products over the last axis. In a graph these are tiny, and a call to BLAS would cost more."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.vecdot(first, second)
    return (first * second).sum(axis=-1)
