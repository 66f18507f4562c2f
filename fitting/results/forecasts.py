"""What a fitted observer would do in a design that was not run."""

import numpy as np
import pandas as pd

from covertly.fitting.problem import Problem
from covertly.fitting.results import estimates
from covertly.fitting.results.estimates import Draws
from covertly.fitting.trials import GROUP
from covertly.models.columns import distinct
from covertly.models.errors import unknown


def predict(problem: Problem, draws: Draws, design: pd.DataFrame, participant: str, count: int) -> pd.DataFrame:
    """The design's rows, with the posterior median and interval of each of the model's predictions."""
    model, people = problem.model, problem.trials.participants
    if participant != GROUP and participant not in people:
        raise unknown("participant", participant, [GROUP, *people])
    table = model.usable_design(design)
    read = model.read(table, responses=False)
    regressors = np.hstack([formula.rows_for(table) for formula in problem.formulas.values()])
    level, examples = distinct(*regressors.T)
    draws = draws.thinned(-(-count // len(draws.own)))
    coefficients = draws.group if participant == GROUP else draws.own[:, :, people.index(participant)]

    parts = []
    for number, example in enumerate(examples):
        rows = np.flatnonzero(level == number)
        each = []
        for own in coefficients.reshape(-1, coefficients.shape[-1]):
            values = problem.values(np, own, regressors[example])
            observer = model.replace(**{name: float(values[name]) for name in problem.formulas})
            each.append(observer.predict_rows(table.iloc[rows], read.iloc[rows]))
        part = each[0].set_axis(rows)
        for name in [
            name
            for name in part
            if name.startswith(("p_", "mean_")) and (name not in table or not each[0][name].equals(each[-1][name]))
        ]:
            part[name], part[f"{name}_lower"], part[f"{name}_upper"] = estimates.interval(
                np.array([predicted[name] for predicted in each])
            )
        parts.append(part)
    return pd.concat(parts).sort_index().set_axis(table.index)
