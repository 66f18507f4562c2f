"""Choices and reaction times: simulated exactly, and as a likelihood that is audited against that simulation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covertly.inference.load import emulators, timing, walks
from covertly.inference.load.emulators import RANGES, Emulator
from covertly.inference.load.fields import DEGRADED, HIGH, Knowledge
from covertly.inference.load.timing import CONDITION, CORRECT, ERROR, LATE
from covertly.models.columns import Floats, Integers, distinct
from covertly.models.errors import InputError
from covertly.models.likelihood import Likelihood, Values
from covertly.models.load import trials as load_trials

MOST_TRIALS = 2_000_000
SLOWEST_IN_MEAN = 5.0
"""Seconds. One interruption would otherwise decide a predictive check of the mean."""

_CASES_AT_ONCE = 4096
_QUANTILES = (0.1, 0.5, 0.9)
_QUARTERS = ("fastest", "second", "third", "slowest")


def take(values: Values, positions: Any) -> dict[str, Any]:
    return {name: value if isinstance(value, float) else value[positions] for name, value in values.items()}


def decide(cases: pd.DataFrame, values: Values, counts: Integers, rng: np.random.Generator) -> tuple[Integers, Any]:
    """The steps of so many trials of each case in turn, and whether each was right."""
    parts = []
    for first in range(0, len(cases), _CASES_AT_ONCE):
        some = slice(first, first + _CASES_AT_ONCE)
        rows, own = cases.iloc[some], take(values, some)
        tables = walks.tables(own, rows["load"].to_numpy(), rows["distractor"].to_numpy(), load_trials.knowledge(rows))
        rule = (np.full(len(rows), own[name]) for name in ("threshold", "early_stop"))
        parts.append(walks.decide(tables, *rule, np.array(counts[some], np.int64), rng))
    steps, right = map(np.concatenate, zip(*parts, strict=True))
    if not steps.all():
        raise InputError(
            f"The observer was still undecided after {walks.MOST_STEPS:,} steps. Lower sigma or raise early_stop."
        )
    return steps, right


def respond(steps: Integers, right: Any, values: Values, deadline: Any, rng: np.random.Generator) -> Floats:
    """Trials by time and outcome, once non-decision time, contaminants and the deadline have had their say."""
    size = len(steps)
    rt = values["non_decision"] + steps * values["step"] + values["non_decision_sd"] * rng.standard_normal(size)
    stray = np.flatnonzero(rng.random(size) < values["contaminant"])
    flat, brief = rng.uniform(0, timing.LONGEST_RT, len(stray)), rng.exponential(timing.STRAY_MEAN, len(stray))
    outcome = np.where(right, CORRECT, ERROR)
    rt[stray] = np.where(rng.random(len(stray)) < timing.STRAY_FLAT, flat, brief)
    outcome[stray] = rng.choice([CORRECT, ERROR], len(stray))
    return np.column_stack([np.fmin(np.maximum(rt, 0.001), deadline), np.where(rt > deadline, LATE, outcome)])


class Reactions(Likelihood):
    """A unit is one trial, and a *cell* is the trials of a condition that share a distractor."""

    observed_dims = ("trial", "time_and_outcome")

    def __init__(self, trials: pd.DataFrame, keys: Sequence[Any], fixed: Values, absent: Values) -> None:
        """`absent` stands in for the parameters that this task lacks."""
        self._absent = dict(absent)
        if trials["count"].sum() > MOST_TRIALS:
            raise InputError(f"The table has {trials['count'].sum():,} trials, but the limit is {MOST_TRIALS:,}.")
        kinds = trials[["load", *Knowledge._fields]]
        network, examples = distinct(*(values for _, values in kinds.items()))
        self.emulators = [Emulator(load, Knowledge(*known)) for load, *known in kinds.iloc[examples].itertuples(False)]
        for emulator in self.emulators:
            _refuse_uncovered(emulator, fixed)
        condition, self.condition_rows = distinct(network, *keys)
        cell, cell_rows = distinct(condition, trials["distractor"])
        outcome = trials["correct"].fillna(LATE).to_numpy()
        time = trials["rt"].fillna(trials["deadline"]).to_numpy()
        order = np.lexsort((time, outcome, cell))
        self.unit_rows = order.repeat(trials["count"].to_numpy()[order])
        self.observed = np.column_stack([time, outcome])[self.unit_rows]

        self.cells, self.counts = trials.iloc[cell_rows], np.bincount(cell[self.unit_rows])
        self._rows, self._deadline = len(trials), trials["deadline"].to_numpy()[self.unit_rows]
        load = trials["load"].to_numpy()[self.condition_rows]
        described = [condition[cell_rows], network[cell_rows], self.cells["distractor"], self.counts.cumsum()]
        self.data = {
            "loads": np.array([load == HIGH, load == DEGRADED], float),
            "networks": np.array([emulators.weights(emulator) for emulator in self.emulators]),
            "cells": np.column_stack(described),
            "trials": self.observed,
        }
        self.condition_of_cell = self.data["cells"][:, CONDITION]
        self.structure = "reactions"

    def load_code(self) -> None:
        timing.ENTRY.load()

    def _points(self, xp: Any, values: Values, loads: Any) -> Any:
        values = self._absent | dict(values)
        axes = [*emulators.features(xp, values, loads[0], loads[1]), *(values[name] for name in timing.TIMING)]
        return xp.stack([axis + xp.zeros_like(loads[0]) for axis in axes], axis=1)

    def observe(self, values: Values, data: Mapping[str, Any], dims: tuple[str, ...] | None) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from covertly.inference.load.ops import LogDensities

        free = [name for name, value in values.items() if not isinstance(value, float)]
        fixed = {name: pt.constant(value, dtype="float64") for name, value in values.items() if name not in free}

        def logp(trials: Any, loads: Any, networks: Any, cells: Any, *given: Any) -> Any:
            points = self._points(pt, fixed | dict(zip(free, given[1:], strict=True)), loads)
            return LogDensities()(points, networks, cells, trials)[0].sum()

        def random(*given: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
            return self.replicate({**values, **dict(zip(free, given[4:], strict=True))}, rng)

        # To PyMC the experiment is one observation, which lets one pass give the value and the gradient.
        pm.CustomDist(
            "responses",
            *(data[name] for name in ("loads", "networks", "cells", "trials")),
            *(values[name] for name in free),
            logp=logp,
            random=random,
            signature=f"(a,c),(e,w),(k,f),(n,o){',(c)' * len(free)}->(n,o)",
            observed=data["trials"],
            dims=dims,
        )

    def log_chances(self, values: Values) -> Floats:
        """A density per second, or for a late trial a probability."""
        data, chances = self.data, np.empty(self._rows)
        points = self._points(np, values, data["loads"])
        chances[self.unit_rows] = timing.log_densities(points, data["networks"], data["cells"], self.observed)[0]
        return chances

    def replicate(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """From the exact simulator, so a predictive check owes nothing to the emulator."""
        steps, right = decide(self.cells, self._absent | take(values, self.condition_of_cell), self.counts, rng)
        timed = take({name: values[name] for name in timing.TIMING}, self.condition_of_cell.repeat(self.counts))
        return respond(steps, right, timed, self._deadline, rng)

    def distance(self, values: Values, cell: int, trials: int, rng: np.random.Generator) -> float:
        """The Kolmogorov–Smirnov distance from so many exactly simulated trials, in steps signed by accuracy."""
        condition = self.condition_of_cell[[cell]]
        own = self._absent | take(values, condition)
        steps, right = decide(self.cells.iloc[[cell]], own, np.array([trials]), rng)
        signed, sd = np.delete(np.arange(-steps.max(), steps.max() + 1), steps.max()), 0.1
        simulated = np.bincount(np.searchsorted(signed, np.where(right, steps, -steps)), minlength=len(signed)) / trials
        # With steps far apart, the density at each is its probability times the height of the bell.
        apart = {"step": 1.0, "non_decision": 0.0, "non_decision_sd": sd, "contaminant": 0.0}
        points = self._points(np, own | apart, self.data["loads"][:, condition])
        described = [[0, *self.data["cells"][cell, 1:-1], len(signed)]]
        probes = np.column_stack([abs(signed), np.where(signed > 0, CORRECT, ERROR)])
        densities = np.exp(timing.log_densities(points, self.data["networks"], described, probes)[0])
        return float(abs(np.cumsum(densities * sd * np.sqrt(2 * np.pi) - simulated)).max())

    def statistics(self, outcome: np.ndarray, groups: Integers) -> dict[str, Floats]:
        """Times are those of correct answers. Quarters divide a group's answers by their speed."""
        order = np.argsort(groups * (outcome[:, 0].max() + 1) + outcome[:, 0])
        (time, kind), groups, size = outcome[order].T, groups[order], groups.max() + 1
        correct, given = kind == CORRECT, kind != LATE

        def mean(values: np.ndarray, among: np.ndarray) -> Floats:
            return np.bincount(groups, values * among, size) / np.bincount(groups, among, size)

        def runs(among: np.ndarray) -> tuple[Integers, Integers]:
            counts = np.bincount(groups[among], minlength=size)
            return counts.cumsum() - counts, counts

        found = {"trials": np.bincount(groups).astype(float)}
        found |= {"mean RT": mean(time, correct & (time <= SLOWEST_IN_MEAN)), "error rate": mean(~correct, given)}
        first, counts = runs(correct)
        for share in _QUANTILES:
            at = np.interp(first + share * (counts - 1), np.arange(correct.sum() + 1), np.append(time[correct], 0))
            found[f"RT, {share:.0%} quantile"] = np.where(counts > 0, at, np.nan)
        first, counts = runs(given)
        quarter = (4 * (given.cumsum() - 0.5 - first[groups])) // np.maximum(counts, 1)[groups]
        for number, name in enumerate(_QUARTERS):
            found[f"accuracy, {name} quarter"] = mean(correct, given & (quarter == number))
        if not np.isnan(self._deadline).all():
            found["share too late"] = mean(~given, np.ones(len(given)))
        return found


def _refuse_uncovered(emulator: Emulator, fixed: Values) -> None:
    if emulator not in emulators.SHIPPED:
        raise InputError(
            "No emulator covers a mixture of low-load and degraded trials with no high-load ones, so it can be "
            "simulated but not fitted. Set blocked=true if they were in separate blocks, or expects=all if "
            "high-load trials were shown too."
        )
    if "compatibility" not in emulator.inputs and fixed.get("compatibility") != 0.5:
        raise InputError("With loads mixed, a fit needs compatibility=0.5: the emulators cover no other value.")
    for name in emulator.inputs:
        least, most = RANGES[name]
        if not least <= fixed.get(name, least) <= most:
            raise InputError(
                f"{name} is {fixed[name]:g}, but a fit needs it from {least:g} to {most:g}, the emulated range. "
                "Other values can only be simulated."
            )
