"""Posterior predictive checks: what happened, beside what the fitted model would have done."""

from typing import Any

import numpy as np
import pandas as pd

from covertly.fitting.problem import Problem
from covertly.fitting.results.estimates import INTERVAL, Draws, interval
from covertly.fitting.trials import GROUP
from covertly.models.columns import distinct
from covertly.models.designs import label
from covertly.models.errors import InputError, unknown

RESULTS = ["trials", "observed", "median", "lower", "upper", "p", "optimal"]

SURPRISING = 0.01
"""A check whose `p` is below this is a clear miss."""

_REPLICATIONS = 1000
_ROC_DRAWS, _ROC_GRID = 200, np.sin(np.linspace(0, np.pi / 2, 61)) ** 2
_ROC_SHIFTS = 0.2 * np.sinh(np.linspace(4.6, -4.6, 61))
_MOST_LEVELS, _BINS = 10, 5


def check(problem: Problem, draws: Draws, seed: int) -> pd.DataFrame:
    """A row for each measure in each condition, for everyone pooled (`group`) and for each participant.

    `p` is the two-sided chance that a replication is at least as extreme as what was observed.
    """
    likelihood, trials = problem.likelihood, problem.trials
    units = _conditions(problem).iloc[likelihood.unit_rows]
    person = trials.person[likelihood.unit_rows]
    views = [(GROUP, 0 * person)] * problem.hierarchical + [(np.array(trials.participants)[person], person)]
    groups = [distinct(order, *(units[name] for name in units)) for _, order in views]

    def statistics(outcome: np.ndarray) -> dict[str, np.ndarray]:
        with np.errstate(invalid="ignore", divide="ignore"):
            each = [likelihood.statistics(outcome, codes) for codes, _ in groups]
        return {name: np.concatenate([view[name] for view in each]) for name in each[0]}

    rng = np.random.default_rng(seed)
    outcomes = [statistics(likelihood.observed)]
    optimal = _optimal_outcome(problem, draws)
    outcomes.append(
        {name: np.nan * each for name, each in outcomes[0].items()} if optimal is None else statistics(optimal)
    )
    outcomes += [
        statistics(likelihood.replicate(problem.condition_values(own), rng)) for own in draws.some(_REPLICATIONS)
    ]
    values = {name: np.array([outcome[name] for outcome in outcomes]) for name in outcomes[0]}
    labels = pd.concat(
        [units.assign(participant=who).iloc[first] for (who, _), (_, first) in zip(views, groups, strict=True)],
        ignore_index=True,
    )
    labels = labels[["participant", *units]].assign(trials=values.pop("trials")[0].astype(np.int64))

    tables = [_compare(name, labels, measure) for name, measure in values.items()]
    series = units.columns[-1]
    for contrast in problem.model.contrasts:
        first, second = (
            labels[labels[series] == level].reset_index(names="row") for level in (contrast.first, contrast.second)
        )
        pairs = first.merge(second, on=["participant", *units.columns[:-1]], suffixes=("", "_second"))
        pairs = pairs.assign(trials=pairs["trials"] + pairs["trials_second"], **{series: ""})
        if len(pairs):
            difference = values[contrast.measure][:, pairs["row"]] - values[contrast.measure][:, pairs["row_second"]]
            tables.append(_compare(contrast.name, pairs[labels.columns], difference))
    table = pd.concat(tables, ignore_index=True).dropna(subset="observed", ignore_index=True)
    return table.astype({"participant": "str", series: "str"})


def _optimal_outcome(problem: Problem, draws: Draws) -> np.ndarray | None:
    """What the optimal observer would do on average, given each participant's fitted noise."""
    if (model := problem.model.optimal()) is None:
        return None
    trials = problem.trials
    likelihood = model.likelihood(trials.rows, problem.keys)
    rows = likelihood.condition_rows
    values = problem.values(np, draws.own.mean(axis=(0, 1))[trials.person[rows]], problem.regressors(rows))
    expected = likelihood.expected(values | model.fixed)
    # The two likelihoods have the same units, but may list them in different orders.
    return expected[np.argsort(likelihood.unit_rows)][np.argsort(np.argsort(problem.likelihood.unit_rows))]


def roc(problem: Problem, draws: Draws, participant: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each condition: the fitted ROC curve with its interval, and the points that were observed."""
    likelihood, trials, parameter = problem.likelihood, problem.trials, problem.model.roc_parameter
    if parameter is None:
        raise InputError(f"A model of {problem.model.title} has no ROC curve.")
    if participant != GROUP and participant not in trials.participants:
        raise unknown("participant", participant, [GROUP, *trials.participants])
    units = _conditions(problem).iloc[likelihood.unit_rows]
    included = (trials.participant.iloc[likelihood.unit_rows] == participant).to_numpy() | (participant == GROUP)
    condition, examples = distinct(*(units[name] for name in units.columns[:-1]))
    groups = 3 * condition + np.where(included, units.iloc[:, -1] != "absent", 2)

    def rates(outcome: np.ndarray) -> np.ndarray:
        """For each of the observer's criteria: conditions by false alarms and hits."""
        with np.errstate(invalid="ignore"):
            measures = np.array(list(likelihood.statistics(outcome, groups).values())[1:])
        padding = (0, 0), (0, 3 * len(examples) - measures.shape[1])
        return np.pad(measures, padding, constant_values=np.nan).reshape(len(measures), -1, 3)[..., :2]

    def hit_rates(values: dict[str, Any]) -> list[np.ndarray]:
        swept = np.array(
            [rates(likelihood.expected(values | {parameter: values[parameter] + shift}))[0] for shift in _ROC_SHIFTS]
        )
        return [
            np.interp(_ROC_GRID, np.r_[0, alarms, 1], np.r_[0, hits, 1]) for alarms, hits in swept.transpose(1, 2, 0)
        ]

    names = np.array([label(row) for row in units.iloc[examples, :-1].to_dict("records")])
    observed = rates(likelihood.observed)
    seen = ~np.isnan(observed[0]).any(axis=1)
    points = pd.DataFrame(observed[:, seen].swapaxes(0, 1).reshape(-1, 2), columns=["false_alarm_rate", "hit_rate"])
    points["condition"] = names[seen].repeat(len(observed))
    hits = np.array([hit_rates(problem.condition_values(own)) for own in draws.some(_ROC_DRAWS)])[:, seen]
    curves = pd.MultiIndex.from_product([names[seen], _ROC_GRID], names=["condition", "false_alarm_rate"])
    curves = curves.to_frame(index=False)
    return curves.assign(
        **dict(zip(["median", "lower", "upper"], interval(hits.reshape(len(hits), -1)), strict=True))
    ), points


def _conditions(problem: Problem) -> pd.DataFrame:
    """The model's factors and the formulas' variables, with continuous ones in bins named by their medians."""
    factors, covariates = problem.model.factors(problem.trials.rows), problem.covariates()
    covariates = covariates.drop(columns=factors.columns, errors="ignore")
    covariates = covariates.rename(columns={name: f"{name}_" for name in ["measure", *RESULTS]})
    first = factors.iloc[:, :-1]
    if first.nunique().max() == 1 and len(covariates.columns):
        first = first[[]]  # a formula's variable makes a better x axis than a constant
    conditions = pd.concat([first, covariates, factors.iloc[:, -1]], axis=1)
    for name, values in conditions.items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_LEVELS:
            conditions[name] = values.groupby(pd.qcut(values, _BINS, labels=False, duplicates="drop")).transform(
                "median"
            )
    return conditions


def _compare(measure: str, labels: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    """The first row of `values` was observed, the second is optimal, and the rest were replicated."""
    observed, optimal, replicated = values[0], values[1], pd.DataFrame(values[2:])
    values = np.delete(values, 1, axis=0)
    median, lower, upper = replicated.quantile([0.5, (1 - INTERVAL) / 2, (1 + INTERVAL) / 2]).to_numpy()
    as_extreme = np.minimum((values >= observed - 1e-12).sum(axis=0), (values <= observed + 1e-12).sum(axis=0))
    p = np.minimum(2 * as_extreme / (replicated.count().to_numpy() + 1), 1)
    table = labels.assign(observed=observed, median=median, lower=lower, upper=upper, p=p, optimal=optimal)
    table.insert(0, "measure", measure)
    return table
