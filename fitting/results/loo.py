"""How well a fit predicts each trial when that trial is left out (PSIS-LOO)."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from covertly.fitting.problem import Problem
from covertly.fitting.results.estimates import Draws
from covertly.models.columns import Floats, Integers, distinct

HIGHEST_K = 0.7
"""Above this Pareto k, importance sampling cannot say what leaving the trial out would do."""

_MOST_DRAWS = 4000
_AT_ONCE = 2500  # distinct trials


def pointwise(problem: Problem, draws: Draws) -> pd.DataFrame:
    """`elpd`, `p_loo` and `pareto_k` for one trial of each answered row, however many the row counts."""
    coefficients = draws.some(_MOST_DRAWS)
    # Rows that the model cannot tell apart have the same likelihood at every draw, so a few draws find them.
    probes = [problem.likelihood.log_chances(problem.condition_values(own)) for own in draws.some(3)]
    kind, examples = distinct(*problem.keys, *probes)
    batches = np.split(examples, range(_AT_ONCE, len(examples), _AT_ONCE))
    results = np.concatenate([_leave_out(log_chances(problem, rows, coefficients)) for rows in batches])
    return pd.DataFrame(results[kind], columns=["elpd", "p_loo", "pareto_k"])


def log_chances(problem: Problem, rows: Integers, coefficients: Floats) -> Floats:
    """Some rows by draws."""
    person = problem.trials.person[rows]
    keys = [key[rows] for key in problem.keys]
    likelihood = problem.model.likelihood(problem.trials.rows.iloc[rows].reset_index(drop=True), keys)
    person, regressors = person[likelihood.condition_rows], problem.regressors(rows[likelihood.condition_rows])
    return np.column_stack(
        [likelihood.log_chances(problem.values(np, own[person], regressors)) for own in coefficients]
    )


def _leave_out(values: Floats) -> Floats:
    log_weights, pareto_k = np.zeros(values.shape), np.zeros(len(values))
    # A trial whose likelihood hardly depends on the parameters needs no weights, and has no tail to fit.
    varies = np.quantile(values, 0.02, axis=1) - values.min(axis=1) > 1e-8
    if varies.any():
        log_weights[varies], pareto_k[varies] = array_stats.psislw(values[varies])
    elpd = logsumexp(values + log_weights, axis=1) - logsumexp(log_weights, axis=1)
    within_sample = logsumexp(values, axis=1) - np.log(values.shape[1])
    return np.column_stack([elpd, within_sample - elpd, pareto_k])
