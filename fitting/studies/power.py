"""How many participants and trials a design needs, found by simulating and fitting it."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from covertly.fitting.problem import Problem
from covertly.fitting.results import estimates
from covertly.fitting.studies import recovery
from covertly.fitting.studies.jobs import Runner
from covertly.fitting.studies.planning import People
from covertly.fitting.trials import GROUP
from covertly.models.errors import InputError, unknown


class Power:
    """`table` has a row for each size of study, with the share of simulated studies that succeeded."""

    def __init__(
        self,
        problems: Mapping[tuple[int, int], Problem],
        people: People,
        parameter: str,
        contrast: tuple[str, str] | None,
        width: float | None,
        count: int,
        runner: Runner,
    ) -> None:
        if contrast is None and width is None:
            raise InputError(
                "Say what counts as success: a contrast between two conditions, a width of interval, or both."
            )
        if width is not None and not width > 0:
            raise InputError(f"width is {width!r}, but must be above 0.")
        conditions = {size: _conditions(problem, people, parameter, contrast) for size, problem in problems.items()}
        work = itertools.chain.from_iterable(
            recovery.work(problem, people, count, runner, *size) for size, problem in problems.items()
        )
        results = runner.run(recovery.estimate, work, count * len(problems))

        rows = []
        for n, (size, problem) in enumerate(problems.items()):
            table = recovery.tabulate(results[n * count : (n + 1) * count])
            typical = (table["participant"] == GROUP) | (not problem.hierarchical)
            table = table[typical & (table["parameter"] == parameter) & table["condition"].isin(conditions[size])]
            spans = table["upper"] - table["lower"]
            success = spans <= (np.inf if width is None else width)
            if contrast:  # excluding zero on the wrong side is no success
                true = table["true"].round(9)
                success &= ((table["lower"] > 0) & (true >= 0)) | ((table["upper"] < 0) & (true <= 0))
            successes = int(success.groupby(table["dataset"]).all().sum())
            interval = binomtest(successes, count).proportion_ci(method="wilson")
            rows.append(
                [*size, successes / count, interval.low, interval.high, spans.groupby(table["dataset"]).max().median()]
            )
        self.table = pd.DataFrame(rows, columns=["participants", "trials", "power", "lower", "upper", "median_width"])
        self._converged, self.seed = pd.Series([result["converged"] for result in results]), runner.seed

    def summary(self) -> pd.DataFrame:
        return self.table

    @property
    def verdict(self) -> str:
        enough = self.table[self.table["power"] >= 0.8]
        finding = "None of these sizes succeeds 80% of the time."
        if len(enough):
            best = enough.loc[(enough["participants"] * enough["trials"]).idxmin()]
            finding = (
                f"The smallest study that succeeds 80% of the time is {best['participants']:.0f} × "
                f"{best['trials']:.0f} "
                f"trials: {best['power']:.0%} (95% interval {best['lower']:.0%} to {best['upper']:.0%})."
            )
        return f"{finding} {recovery.verdict(self._converged, self.seed)}"

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False, float_format='%.3g')}\n{self.verdict}"


def _conditions(problem: Problem, people: People, parameter: str, contrast: tuple[str, str] | None) -> list[str]:
    """The labels of the estimates that decide success. Mistakes show here, before any fitting."""
    blocks = list(estimates.quantities(problem, people.draw(problem, 1, np.random.default_rng(0))))
    own = [block for block in blocks if block.parameter == parameter]
    if not own:
        raise unknown("estimated parameter", parameter, dict.fromkeys(block.parameter for block in blocks))
    if contrast is None:
        return own[0].conditions
    offered = [label for block in estimates.differences(problem, own) for label in block.conditions]
    found = [label for pair in (contrast, contrast[::-1]) if (label := estimates.MINUS.join(pair)) in offered]
    if not found:
        raise InputError(
            f"A contrast names two conditions of {parameter}, which has: "
            f"{'; '.join(filter(None, own[0].conditions)) or 'none'}. "
            "Its formula gives it conditions."
        )
    return found
