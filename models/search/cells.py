"""Response probabilities of a search or cueing task, computed once for each distinct display."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covertly.inference.numbers import TINY
from covertly.inference.search.observer import with_lapses
from covertly.models.columns import Floats, Integers, distinct, optional
from covertly.models.errors import InputError
from covertly.models.likelihood import Likelihood, Values
from covertly.models.search import beliefs, encodings, history, items
from covertly.models.search.arrangements import Arrangements
from covertly.models.search.parts import Parts

MOST_CONDITIONS = 1_000_000


class Cells(ABC):
    """The distinct displays among some rows. Rows that differ in any of `keys` are kept apart.

    A *condition* is all that the observer knows beforehand, with its parameters. A *cell* is one display within
    it. `fixed` holds the parameters that are the same throughout, which need no axis in a table.
    """

    structure: Hashable
    """What a compiled graph depends on, besides the model and the data's names."""

    def __init__(
        self, parts: Parts, rows: pd.DataFrame, keys: Sequence[Any], fixed: Values, interpolated: bool
    ) -> None:
        self.parts, self.task, self.fixed, self.interpolated = parts, parts.task, fixed, interpolated
        self.arranged = arranged = Arrangements(rows)
        validity = rows["cue_validity"].to_numpy()
        stated = [rows[name] for name in ("prevalence", "payoff_ratio", "reliability", *items.SPREADS) if name in rows]
        learnt, certain = history.keys(rows, parts.learns), 1 * (validity == 1) - (validity == 0)
        self.condition, self.condition_rows = distinct(
            arranged.layout, certain, *keys, *learnt, rows["signal"].abs(), validity, *stated
        )
        if len(self.condition_rows) > MOST_CONDITIONS:
            raise InputError(
                f"The table has {len(self.condition_rows):,} distinct conditions, but the limit is "
                f"{MOST_CONDITIONS:,}. Round the signal, or split the table."
            )
        target, pooled = arranged.group_at(rows["target_location"].to_numpy()), self.task.errors_pooled(rows)
        second, stimuli = optional(rows, "variant") == 2, self._stimuli_by_group(rows)
        self.cell, self.cell_rows = distinct(self.condition, target, second, pooled, *stimuli)
        self.target, self.second, self.pooled = target[self.cell_rows], second[self.cell_rows], pooled[self.cell_rows]
        self.stimuli, self.layout = stimuli[:, self.cell_rows], arranged.layout[self.cell_rows]

        self.kind, self.kind_cells = distinct(self.layout, self.target, self.pooled)
        groups = max(map(len, arranged.layouts))
        guesses = [
            self.task.guess_shares(arranged.layouts[layout]["size"].astype(int), target, pooled, groups)
            for layout, target, pooled in zip(
                *(each[self.kind_cells] for each in (self.layout, self.target, self.pooled)), strict=True
            )
        ]
        conditions = rows.iloc[self.condition_rows]
        facts = encodings.facts(conditions, parts.radian)
        facts |= beliefs.facts(conditions, self.task.may_be_absent, parts.learns)
        self._fact_names = tuple(facts)
        self.data = {"facts": np.array(list(facts.values())), "guesses": np.array(guesses)[self.kind]}
        for name in parts.learns:
            self.data |= history.spans(conditions, name)
        self._prepare(conditions)
        self.structure = self.structure, self._fact_names

    def _stimuli_by_group(self, rows: pd.DataFrame) -> Floats:
        """Groups by rows, in each row's unit, from the distractors' mean and towards the target."""
        if "stimulus_1" not in rows:
            return np.empty((0, len(rows)))
        scale = np.where(rows["signal"] < 0, -1, 1) / (encodings.unit(rows, self.parts.radian) + TINY)
        groups = self.arranged.groups
        relative = (items.stimuli(rows)[:, : groups.shape[1]] - optional(rows, "origin")[:, None]) * scale[:, None]
        ordered = np.zeros((len(rows), groups.shape[1] + 1))  # the last column takes the empty places
        np.put_along_axis(ordered, groups, relative, axis=1)
        return ordered[:, :-1].T

    def facts(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {**data} | {name: data["facts"][row] for row, name in enumerate(self._fact_names)}

    def chances(self, values: Values) -> Floats:
        """Cells by answers."""
        attentive, lapse = self.attentive_and_lapse(np, values, self.data)
        return with_lapses(attentive, lapse[:, None], self.data["guesses"])

    def attentive_and_lapse(self, xp: Any, values: Values, data: Mapping[str, Any]) -> tuple[Any, Any]:
        """The chances without lapses, and each cell's lapse rate. With `pytensor.tensor`, `data` holds tensors."""
        condition, lapse = data["cells"][:, 0], values["lapse"]
        lapse = xp.full(condition.shape, lapse) if isinstance(lapse, float) else lapse[condition]
        return self._attentive(xp, values, self.facts(data)), lapse

    def audit(self, values: Values, trials: Integers) -> tuple[list[str], list[str]]:
        """Reasons to distrust the interpolated probabilities, and notes, given each cell's number of trials."""
        return [], []

    @abstractmethod
    def _prepare(self, conditions: pd.DataFrame) -> None:
        """Set `structure`, and add to `data`. Its `cells` has each cell's condition first."""

    @abstractmethod
    def _attentive(self, xp: Any, values: Values, data: Mapping[str, Any]) -> Any:
        """The chances without lapses. `data` includes the facts."""

    @abstractmethod
    def load_code(self) -> None: ...


class CellCounts(Likelihood):
    """How often each answer was given in each cell."""

    observed_dims = ("cell", "answer")

    def __init__(self, cells: Cells, trials: pd.DataFrame) -> None:
        self.cells, self.condition_rows, self.unit_rows = cells, cells.condition_rows, cells.cell_rows
        task, guesses, examples = cells.task, cells.data["guesses"], trials.iloc[cells.cell_rows]
        place = trials["response"].fillna(0).to_numpy(np.int64) if task.choice == "place" else 0 * cells.cell
        self.answer = task.answer_given(trials, cells.arranged.group_at(place))
        self.observed = np.zeros(guesses.shape, np.int64)
        np.add.at(self.observed, (cells.cell, self.answer), trials["count"].to_numpy())
        self.data = cells.data | {"counts": self.observed.astype(float)}  # PyMC would narrow integers to 32 bits
        self.structure = cells.structure
        self._measures = task.measures(examples, guesses.shape[1])
        # An answer may stand for several places, which are equally likely.
        lowest, highest = task.guesses(examples["set_size"].to_numpy()[:, None])
        self._places = np.maximum(guesses * (highest - lowest + 1), 1)[cells.cell, self.answer]

    def load_code(self) -> None:
        self.cells.load_code()

    def observe(self, values: Values, data: Mapping[str, Any], dims: tuple[str, ...] | None) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from covertly.inference.search.ops import LogLikelihood

        def multinomial(trials: Any, attentive: Any, lapse: Any, guesses: Any, size: Any) -> Any:
            chances = with_lapses(attentive, lapse[..., None], guesses)
            return pm.Multinomial.dist(trials, chances / chances.sum(axis=-1, keepdims=True), size=size)

        pm.CustomDist(
            "responses",
            data["counts"].sum(axis=1).astype("int64"),
            *self.cells.attentive_and_lapse(pt, values, data),
            data["guesses"],
            dist=multinomial,
            # The likelihood of the trials in the order that they came: the multinomial less its constant.
            logp=lambda counts, _, *given: LogLikelihood()(*given, counts)[0],
            signature="(),(k),(),(k)->(k)",
            observed=data["counts"],
            dims=dims,
        )

    def log_chances(self, values: Values) -> Floats:
        return np.log(self.cells.chances(values)[self.cells.cell, self.answer] / self._places + TINY)

    def replicate(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        chances = self.cells.chances(values).clip(0)
        return rng.multinomial(self.observed.sum(axis=1), chances / chances.sum(axis=1, keepdims=True))

    def expected(self, values: Values) -> np.ndarray:
        return self.observed.sum(axis=1, keepdims=True) * self.cells.chances(values)

    def statistics(self, outcome: np.ndarray, groups: Integers) -> dict[str, Floats]:
        trials = np.bincount(groups, np.einsum("ca->c", outcome))
        return {"trials": trials} | {
            name: np.bincount(groups, np.einsum("...a,...a", outcome, counted)) / trials
            for name, counted in self._measures.items()
        }
