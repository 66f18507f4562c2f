"""Compare fits to the same trials by how well each predicts trials that it has not seen."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from covertly.fitting.fit import Result
from covertly.fitting.problem import Problem
from covertly.fitting.results.loo import HIGHEST_K
from covertly.models.columns import Floats, distinct
from covertly.models.errors import InputError

_CLEAR = 2.0  # standard errors
_SMALL = 4.0  # a difference in elpd below this is slight, whatever its standard error


class Comparison:
    """`table` has the best model first. As in ArviZ, `elpd_diff` is negative for the others."""

    def __init__(self, fits: Mapping[str, Result]) -> None:
        count, participant, elpd = align(fits)
        totals = elpd.mul(count, axis=0).sum().sort_values(ascending=False, kind="stable")
        elpd = elpd[totals.index]
        differences = elpd.sub(elpd.iloc[:, 0], axis=0)
        people = differences.mul(count, axis=0).groupby(participant, sort=False).sum()
        self.table = pd.DataFrame(
            {
                "elpd": totals,
                "elpd_diff": totals - totals.iloc[0],
                "dse": _standard_error(differences, count),
                "se": _standard_error(elpd, count),
                "dse_participants": people.std() * np.sqrt(len(people)),
                "p_loo": {name: fit.loo()["p_loo"] @ fit.loo()["count"] for name, fit in fits.items()},
                "high_pareto_k": {name: _unreliable(fit) for name, fit in fits.items()},
                "trustworthy": {name: fit.diagnostics.trustworthy for name, fit in fits.items()},
            },
            totals.index,
        ).reset_index(names="model")

        rows = []
        for who, own in pd.Series(participant).groupby(participant, sort=False).indices.items():
            errors = _standard_error(differences.iloc[own], count[own])
            rows += [
                [who, name, elpd[name].iloc[own] @ count[own], people.loc[who, name], errors[name]] for name in elpd
            ]
        self.by_participant = pd.DataFrame(rows, columns=["participant", "model", "elpd", "elpd_diff", "dse"])
        """Each difference is from the model that is best overall."""

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the comparison."""
        rows = list(self.table.itertuples())
        return [
            f"The fit of {row.model} is not to be trusted, so neither is its score."
            for row in rows
            if not row.trustworthy
        ] + [
            f"Leaving out is unreliable for {row.high_pareto_k} trials of {row.model} (Pareto k above {HIGHEST_K}), "
            "so its score is probably too good."
            for row in rows
            if row.high_pareto_k
        ]

    @property
    def verdict(self) -> str:
        best, second = self.table.iloc[0], self.table.iloc[1]
        gap = f"{-second['elpd_diff']:.1f} ± {second['dse']:.1f} in elpd, leaving out one trial at a time"
        if -second["elpd_diff"] > max(_CLEAR * second["dse"], _SMALL):
            return f"{best['model']} predicts these participants better than {second['model']}, by {gap}."
        return f"There is little to choose between {best['model']} and {second['model']}: they differ by {gap}."

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(index=False, float_format="%.1f"), self.verdict, *self.problems])


def _unreliable(fit: Result) -> int:
    return int(fit.loo()["count"][~(fit.loo()["pareto_k"] <= HIGHEST_K)].sum())


def _standard_error(values: pd.DataFrame, count: Floats) -> pd.Series:
    """Of a sum over trials."""
    centred = values - values.mul(count, axis=0).sum() / count.sum()
    return np.sqrt((centred**2).mul(count, axis=0).sum())


def _identity(problem: Problem) -> pd.DataFrame:
    """What makes a trial the trial that it is. A description may leave out a measurement such as the RT."""
    rows = problem.trials.rows
    described = problem.model.describe(rows).assign(participant=problem.trials.participant)
    return described.join(rows.select_dtypes(float).drop(columns=described.columns, errors="ignore"))


def align(fits: Mapping[str, Result]) -> tuple[Floats, np.ndarray, pd.DataFrame]:
    """Match the fits' trials, in whatever order and rows they came: counts, participants, and elpd by model."""
    problems = [fit.problem for fit in fits.values()]
    tables = [_identity(each) for each in problems]
    # One model may read a column that another ignores. Between fits of one kind, every column must match.
    alike = len({(type(each.model), each.model.reading) for each in problems}) == 1
    shared = list(
        dict.fromkeys(name for table in tables for name in table if alike or all(name in each for each in tables))
    )
    tables = [table.reindex(columns=shared) for table in tables]
    counts = [each.trials.rows["count"].to_numpy() for each in problems]
    if all(
        table.equals(tables[0]) and np.array_equal(count, counts[0])
        for table, count in zip(tables, counts, strict=True)
    ):
        kinds = [np.arange(len(table)) for table in tables]
    else:
        variables = {name for each in problems for name in each.covariates()} - set(shared)
        stacked = pd.concat(
            table.assign(**each.trials.table.reset_index(drop=True).reindex(columns=sorted(variables)))
            for table, each in zip(tables, problems, strict=True)
        )
        codes = distinct(stacked["participant"], *(values for _, values in stacked.items()))[0]
        kinds = np.split(codes, np.cumsum([len(table) for table in tables])[:-1])

    size = 1 + max(kind.max() for kind in kinds)
    totals = [np.bincount(kind, count, size) for kind, count in zip(kinds, counts, strict=True)]
    for name, total in zip(fits, totals, strict=True):
        if not np.array_equal(total, totals[0]):
            raise InputError(
                f"{next(iter(fits))} and {name} were fitted to different trials ({totals[0].sum():,.0f} and "
                f"{total.sum():,.0f} trials, of which {np.minimum(total, totals[0]).sum():,.0f} match), so their "
                "scores cannot be compared. Fit both to the same table, with the same filter."
            )
    participant = np.empty(size, object)
    participant[kinds[0]] = problems[0].trials.participant
    elpd = {
        name: np.bincount(kind, count * fit.loo()["elpd"], size) / totals[0]
        for (name, fit), kind, count in zip(fits.items(), kinds, counts, strict=True)
    }
    return totals[0], participant, pd.DataFrame(elpd)
