"""Parameters on their natural scales, for the conditions and people that a reader knows by name."""

from typing import Any

import numpy as np
import pandas as pd

from covertly.fitting.problem import Problem
from covertly.models.columns import distinct
from covertly.models.designs import label

Labelled = tuple[Any, dict[str, list[str]]]
"""Values, and the labels along each of their last axes."""

_MOST_LEVELS = 12


def levels(covariates: pd.DataFrame) -> pd.DataFrame:
    """Each distinct row, sorted, and indexed by a row like it. A continuous column gives its extremes and median."""
    covariates = covariates.copy()
    for name, values in covariates.items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_LEVELS:
            marks = np.quantile(values, [0, 0.5, 1], method="nearest")
            covariates[name] = marks[np.abs(values.to_numpy()[:, None] - marks).argmin(axis=1)]
    return covariates.iloc[distinct(np.zeros(len(covariates)), *(covariates[name] for name in covariates))[1]]


def labels(conditions: pd.DataFrame) -> list[str]:
    return [label(row) for row in conditions.to_dict("records")] if len(conditions.columns) else [""] * len(conditions)


def natural(
    xp: Any, problem: Problem, spreads: list[tuple[str, str]], group: Any, own: Any, spread: Any
) -> dict[str, Labelled]:
    """`sigma` for each participant, `sigma_group` for the typical one, `sigma_spread` between them, and so on.

    `group`, `own` and `spread` may have chains and draws before their own axes.
    """
    people, person = problem.trials.participants, problem.trials.person
    result: dict[str, Labelled] = {}
    for name, formula in problem.formulas.items():
        inverse, span = problem.links[name].inverse, problem.spans[name]
        conditions = levels(formula.covariates)
        values = inverse(xp, group[..., span] @ formula.rows(conditions).T)
        typical = _by(values, f"{name}{'_group' * problem.hierarchical}_condition", labels(conditions))
        if not problem.hierarchical:
            result[name] = typical
            continue

        # A variable that differs only between people stays at each person's own value.
        within = [column for column, values in formula.covariates.items() if values.groupby(person).nunique().max() > 1]
        conditions = levels(formula.covariates[within])
        between = formula.covariates.drop(columns=within).iloc[distinct(person)[1]]
        regressors = formula.rows(between.merge(conditions, how="cross") if formula.variables else between)
        values = inverse(xp, (own[..., None, span] * regressors.reshape(len(people), len(conditions), -1)).sum(axis=-1))
        values, dims = _by(values, f"{name}_condition", labels(conditions))
        result[name], result[f"{name}_group"] = (values, {"participant": people} | dims), typical
        columns = [column for column, (owner, _) in enumerate(spreads) if owner == name]
        terms = [spreads[column][1] for column in columns]
        result[f"{name}_spread"] = _by(
            spread[..., np.array(columns)], f"{name}_term", [""] if terms == ["Intercept"] else terms
        )
    return result


def _by(values: Any, dim: str, names: list[str]) -> Labelled:
    return (values[..., 0], {}) if names == [""] else (values, {dim: names})
