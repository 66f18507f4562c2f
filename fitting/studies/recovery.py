"""Fit simulated data whose truth is known: parameter recovery, calibration and model recovery."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.ecdf_utils import ecdf_pit

from covertly.fitting.fit import Result
from covertly.fitting.problem import Problem
from covertly.fitting.results import estimates
from covertly.fitting.results.estimates import Draws
from covertly.fitting.studies import selection
from covertly.fitting.studies.jobs import Runner
from covertly.fitting.studies.planning import People, data_sets
from covertly.fitting.trials import GROUP
from covertly.models.base import Model
from covertly.models.errors import InputError

QUANTITY = ["parameter", "level", "condition"]
_COLUMNS = ["parameter", "participant", "condition", "true", "median", "lower", "upper", "rank"]


def estimate(model: Model, trials: pd.DataFrame, truth: Draws, seed: int) -> dict[str, Any]:
    """Fit one data set, and put each estimate and contrast beside its true value."""
    problem = Problem(model, trials)
    fit = Result.converge(problem, seed, cores=1)
    order = [sorted(trials["participant"].unique()).index(who) for who in problem.trials.participants]

    def then(fitted: np.ndarray, true: np.ndarray) -> np.ndarray:
        """One chain of draws, with the truth as the last."""
        return np.concatenate([*fitted, true[0]])[None]

    group, own, spread, spreads = fit.draws
    both = Draws(then(group, truth.group), then(own, truth.own[:, :, order]), then(spread, truth.spread), spreads)
    blocks = list(estimates.quantities(problem, both))
    rows = []
    for block in blocks + estimates.differences(problem, blocks):
        for condition, values in zip(block.conditions, block.draws[0].T, strict=True):
            if np.ptp(values) > 1e-12:
                rank = float(np.mean(values[:-1] < values[-1]))
                rows.append(
                    [
                        block.parameter,
                        block.participant,
                        condition,
                        float(values[-1]),
                        *estimates.interval(values[:-1]),
                        rank,
                    ]
                )
    return {"rows": rows, "converged": fit.convergence.trustworthy}


def work(problem: Problem, people: People, count: int, runner: Runner, *place: int) -> Iterator[tuple[Any, ...]]:
    for n, (trials, truth) in enumerate(data_sets(problem, people, count, runner, *place)):
        yield problem.model, trials, truth, runner.seed_for(*place, n)


def tabulate(results: list[dict[str, Any]]) -> pd.DataFrame:
    rows = [[n, *row, result["converged"]] for n, result in enumerate(results, 1) for row in result["rows"]]
    return pd.DataFrame(rows, columns=["dataset", *_COLUMNS, "converged"])


class ParameterRecovery:
    """`table` has every estimate of every data set. `rank` is the share of the posterior below the truth."""

    def __init__(self, problem: Problem, people: People, count: int, runner: Runner) -> None:
        self.seed, self.from_priors = runner.seed, people.from_priors
        table = tabulate(runner.run(estimate, work(problem, people, count, runner, 0), count))
        self.table = table.assign(level=np.where(table["participant"] == GROUP, GROUP, "participant"))

    def summary(self) -> pd.DataFrame:
        """For each quantity: bias and error of the median, its correlation with the truth, and coverage."""

        def measures(rows: pd.DataFrame) -> pd.Series:
            error = rows["median"] - rows["true"]
            varies = np.ptp(rows["true"]) > 1e-9 and len(rows) > 2
            return pd.Series(
                {
                    "bias": error.mean(),
                    "rmse": np.sqrt((error**2).mean()),
                    "rank_correlation": rows["true"].rank().corr(rows["median"].rank()) if varies else np.nan,
                    "width": (rows["upper"] - rows["lower"]).median(),
                    "coverage_90": rows["rank"].between(0.05, 0.95).mean(),
                    "coverage_95": rows["rank"].between(0.025, 0.975).mean(),
                    "converged": rows["converged"].mean(),
                }
            )

        return self.table.groupby(QUANTITY, sort=False).apply(measures).reset_index()

    def calibration(self) -> pd.DataFrame:
        """Simulation-based calibration: whether each quantity's ranks stay in a simultaneous 99% band."""
        curves = self.calibration_curves()
        inside = curves["ecdf"].between(curves["lower"] - 1e-12, curves["upper"] + 1e-12)
        verdicts = (
            inside.groupby([curves[name] for name in QUANTITY], sort=False).all().rename("inside_band").reset_index()
        )
        return verdicts.merge(self.summary()[[*QUANTITY, "coverage_90"]])

    def calibration_curves(self) -> pd.DataFrame:
        if not self.from_priors:
            raise InputError("Calibration needs true values drawn from the priors: give no values, spread or pilot.")
        # One participant from each data set, since the band is for independent ranks.
        ranks = self.table.drop_duplicates(["dataset", *QUANTITY])
        bands: dict[int, list[np.ndarray]] = {}
        curves = []
        for labels, rows in ranks.groupby(QUANTITY, sort=False):
            if len(rows) not in bands:
                bands[len(rows)] = ecdf_pit(np.linspace(0, 1, len(rows)), 0.99, 4000, rng=np.random.default_rng(0))
            points, _, lower, upper = bands[len(rows)]
            ecdf = np.searchsorted(np.sort(rows["rank"]), points, "right") / len(rows)
            curve = pd.DataFrame({"rank": points, "ecdf": ecdf, "lower": lower, "upper": upper})
            curves.append(curve[(points > 0) & (points < 1)].assign(**dict(zip(QUANTITY, labels, strict=True))))
        return pd.concat(curves, ignore_index=True)

    def __repr__(self) -> str:
        return f"{self.summary().to_string(index=False, float_format='%.3g')}\n{self.verdict}"

    @property
    def verdict(self) -> str:
        return verdict(self.table.drop_duplicates("dataset")["converged"], self.seed)


def verdict(converged: pd.Series, seed: int) -> str:
    failed = f" {(~converged).sum()} did not converge, and are included." * (not converged.all())
    return f"From {len(converged)} fits to simulated data, with seed {seed}.{failed}"


class ModelRecovery:
    """`table` has the score of every model on every data set."""

    def __init__(
        self, problems: Mapping[str, Problem], people: Mapping[str, People], count: int, runner: Runner
    ) -> None:
        if len(problems) < 2:
            raise InputError("Model recovery needs at least two models.")
        self.seed = runner.seed
        fits = (
            (fitted.model, trials, runner.seed_for(source, n))
            for source, name in enumerate(problems)
            for n, (trials, _) in enumerate(data_sets(problems[name], people[name], count, runner, source))
            for fitted in problems.values()
        )
        labels = pd.MultiIndex.from_product(
            [problems, range(1, count + 1), problems], names=["simulated", "dataset", "fitted"]
        )
        self.table = pd.DataFrame(runner.run(selection.score, fits, len(labels)), labels).reset_index()

    def summary(self) -> pd.DataFrame:
        """The confusion matrix: for data from each model, the share on which each model predicted best."""
        best = self.table.loc[self.table.groupby(["simulated", "dataset"])["elpd"].idxmax()]
        names = self.table["fitted"].unique()
        shares = pd.crosstab(best["simulated"], best["fitted"], normalize="index")
        return shares.reindex(index=names, columns=names, fill_value=0.0).rename_axis(columns=None).reset_index()

    @property
    def verdict(self) -> str:
        return verdict(self.table["trustworthy"], self.seed)

    def __repr__(self) -> str:
        return f"{self.summary().to_string(index=False, float_format='%.2f')}\n{self.verdict}"
