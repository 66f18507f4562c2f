"""The search and cueing observers of Vincent (2015): a task, an encoding, a belief and a rule."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from covertly.inference.search.decisions import Rule
from covertly.models import columns
from covertly.models.base import Contrast, Derived, Model, RangeCheck
from covertly.models.columns import distinct, numbered, refuse
from covertly.models.errors import InputError
from covertly.models.likelihood import Likelihood, Values
from covertly.models.priors import Prior
from covertly.models.search import beliefs, cautions, displays, encodings, history, items, measures, quantities
from covertly.models.search.cells import CellCounts, Cells
from covertly.models.search.factors import factors
from covertly.models.search.kernel_cells import KernelCells
from covertly.models.search.parts import CHOICES, DECISION_NOISE, RULES, Parts
from covertly.models.search.task import Task

_OBSERVATIONS_AT_ONCE = 2_000_000


class SearchModel(Model):
    """An observer who infers which display was shown from one noisy observation of each item."""

    task: Task
    parts: Parts
    own_rules: ClassVar[Sequence[Rule]] = ()
    """A subclass's own rules, of which the first is its default."""
    own_choices: ClassVar[Sequence[tuple[str, Sequence[str]]]] = ()
    citation = (
        "Vincent, B. T. (2015). Bayesian accounts of covert selective attention: a tutorial review. "
        "Attention, Perception, & Psychophysics. doi:10.3758/s13414-014-0830-0"
    )

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "task"):
            rules = (*cls.own_rules, *RULES)
            parameters = (*encodings.SCALE, *beliefs.PARAMETERS, *cls.task.parameters, *encodings.SHAPE, DECISION_NOISE)
            parameters += tuple(dict.fromkeys(parameter for rule in rules for parameter in rule.parameters))
            cls.parameters = {parameter.name: parameter for parameter in parameters}
            cls.choices = {
                "rule": tuple(columns.standard_name(rule.name) for rule in rules),
                **CHOICES,
                **dict(cls.own_choices),
            }
            cls.columns = (*displays.COLUMNS, *filter(None, [cls.task.variant]), "response", "correct", *items.COLUMNS)
            cls.columns += beliefs.payoff_columns(cls.task)
            names = [*(parameter.name for parameter in parameters), *cls.choices], cls.choices["rule"]
            if any(len(set(each)) < len(each) for each in names) or ("own_rules" in vars(cls)) > ("name" in vars(cls)):
                raise InputError(f"{cls.__name__} needs a name of its own, and so do its rules and their parameters.")
        super().__init_subclass__()

    def __init__(self, **arguments: object) -> None:
        super().__init__(**arguments)
        task, rules = self._task(), (*self.own_rules, *RULES)
        rule = rules[self.choices["rule"].index(self.options["rule"])]
        others = {each.name: f"rule={other.name}" for other in rules for each in other.parameters}
        parts = Parts.assemble(task, rule, self.options, self.settings, others)
        vars(self).update(
            task=task, parts=parts, contrasts=(Contrast("cueing effect", task.measure, "valid", "invalid"),)
        )

    def _task(self) -> Task:
        return self.task

    @property
    def fixed(self) -> dict[str, float]:
        return super().fixed | {name: value for name, value in self.parts.defaults.items() if name not in self.settings}

    @property
    def ordered(self) -> bool:
        return bool(self.parts.learns)

    @property
    def reading(self) -> Hashable:
        return self.parts.radian, self.parts.learns, self.parts.reads_stimuli, self.parts.reads_eccentricity

    def generative(self, design: pd.DataFrame) -> Any:
        """Figure 4 as a `pm.Model`, with a trial for each row of the design.

        Its nodes are `cue`, `prior`, `display`, `observations`, and the observer's `belief`, `posterior` and
        `response`, with any that its parts add. It draws each trial's cue and display; `pm.do` can set them.
        A learner's past is that of the design's rows.
        """
        return self._graph(self.read(self.usable_design(design), responses=False), self.values())

    def performance(self, design: pd.DataFrame) -> pd.DataFrame:
        """For each condition: proportion correct, hit and false-alarm rates, and the cueing effect."""
        return measures.performance(self._prepare, self._conditions(design), self.values(), self.task.may_be_absent)

    def threshold(self, design: pd.DataFrame, proportion_correct: float = 0.75) -> pd.DataFrame:
        """For each condition, the signal that gives this accuracy, or NaN if none does."""
        rows, values = self._conditions(design), self.values()
        return measures.threshold(
            self._prepare, rows, values, self.task.may_be_absent, proportion_correct, self.parts.radian
        )

    def freed_by_default(self, trials: pd.DataFrame) -> list[str]:
        parts = self.parts
        validities = trials["cue_validity"][trials["cue_validity"].between(0, 1, "neither")].nunique()
        weighting = ["cue_bias", "cue_slope"][:validities]
        if "b" in self.settings or "validity" in parts.learns or not parts.weighs_places:
            weighting = []
        own = [each.name for each in (*self.task.parameters, *parts.observer.rule.parameters)]
        if self.task.variant:  # as in the field, a choice between two is taken to be unbiased
            own.remove("criterion")
        return ["sigma", *weighting, *["prior_weight"] * bool(parts.learns), *own]

    def default_prior(self, name: str, trials: pd.DataFrame) -> Prior:
        unit = encodings.unit(trials, self.parts.radian)
        if name != "sigma" or not unit.any():
            return super().default_prior(name, trials)
        return self.parameters[name].prior(np.average(np.log(unit[unit > 0]), weights=trials["count"][unit > 0]))

    def derived(self, trials: pd.DataFrame) -> list[Derived]:
        found, cued = [], trials[trials["cue_location"] > 0]
        if len(cued) and self.parts.weighs_places and "validity" not in self.parts.learns:
            by_size = cued["set_size"].nunique() > 1 and self.fixed.get("cue_slope") != 1
            found.append(
                Derived(
                    "believed_validity",
                    ("b", "cue_bias", "cue_slope"),
                    cued[["cue_validity", "set_size"][: 1 + by_size]],
                    lambda values, rows: expit(beliefs.cue_log_odds(np, values, beliefs.cue_facts(rows))),
                )
            )
        if "prevalence_slope" not in self.fixed and "prevalence" not in self.parts.learns:
            found.append(
                Derived(
                    "believed_prevalence",
                    ("prevalence_slope",),
                    trials[["prevalence"]],
                    lambda values, rows: expit(beliefs.prior_log_odds(np, values, beliefs.facts(rows, True, ()))),
                )
            )
        return found

    def further_derived(self, trials: pd.DataFrame) -> list[Derived]:
        if self.parts.learns or items.uneven(trials) or not measures.scale_free(trials, self.parts.radian):
            return []
        prepare = partial(self._prepare, interpolated=True)
        return quantities.derived(trials, self.fixed, tuple(self.parameters), prepare, self.task.may_be_absent)

    def optimal(self) -> Self | None:
        if self.parts.learns:
            return None
        senses = {each.name for each in (*encodings.SCALE, *encodings.SHAPE)}
        unset = dict.fromkeys(name for name in self.settings if name not in senses and not name.startswith("gap_"))
        return self.replace(**unset, rule="optimal")

    def unused(self, trials: pd.DataFrame) -> set[str]:
        optional = {"enhancement", "falloff", "decision_noise"} - self.settings.keys() - self.parts.defaults.keys()
        if not {"reliability", "reliability_1"} & set(trials):
            optional.add("reliability_power")
        return beliefs.unused(self.fixed, trials) | set(self.parts.idle) | optional

    def range_checks(
        self, likelihood: Likelihood, trials: pd.DataFrame, values: Values, person: np.ndarray
    ) -> list[RangeCheck]:
        from covertly.models.search import belief_check

        assert isinstance(likelihood, CellCounts)
        if "b" in self.fixed or self.parts.learns:
            return []
        return belief_check.believed_validity(likelihood, trials, values, person)

    def audit(self, likelihood: Likelihood, trials: pd.DataFrame, values: Values) -> tuple[list[str], list[str]]:
        assert isinstance(likelihood, CellCounts)
        return likelihood.cells.audit(values, likelihood.observed.sum(axis=1))

    def describe(self, trials: pd.DataFrame) -> pd.DataFrame:
        asks_place = self.task.choice == "place"
        places_matter = items.uneven(trials) or (asks_place and trials["response"].notna().all())
        found = dict(displays.as_table(trials, self.task.may_be_absent, places_matter))
        found |= {name: trials[name] for name in items.described(trials)} | self.task.describe(trials)
        blank = dict.fromkeys(items.BY_PLACE, np.nan)
        return pd.DataFrame(items.reopen_gaps(trials, found, displays.locations(asks_place), blank), trials.index)

    def cautions(self, trials: pd.DataFrame, participant: pd.Series) -> list[str]:
        free = self.parameters.keys() - self.fixed.keys()
        notes = cautions.about_design(trials, free) + cautions.about_parts(self.parts, trials)
        return notes + cautions.about_accuracy(trials, participant, self.task)

    def likelihood(self, trials: pd.DataFrame, keys: Sequence[Any]) -> Likelihood:
        biased = self.fixed.get("criterion") != 0 or "payoff_ratio" in trials
        if "variant" in trials and biased and not trials["variant_given"].all():
            raise InputError(f"A bias between the answers needs the column {self.task.variant}, or response.")
        return CellCounts(self._cells(trials, keys, self.fixed, interpolated=True), trials)

    def factors(self, trials: pd.DataFrame) -> pd.DataFrame:
        return factors(self.parts, trials, forgets=self.fixed.get("memory") != math.inf)

    def usable_design(self, design: pd.DataFrame) -> pd.DataFrame:
        table = super().usable_design(design)
        if self.task.may_be_absent or not {"weight", "target_present"} <= set(table):
            return table
        # `covertly.design` does not know the task, so it lists displays without a target too.
        table = table[columns.flags(table, "target_present", "present", "absent", may_be_empty=False) == 1]
        weight = columns.numbers(table, "weight", lambda w: w >= 0, "0 or more", may_be_empty=False)
        prevalence = columns.shares(table, "prevalence", default=1, may_be_empty=False)
        weight = weight / np.where(prevalence > 0, prevalence, 1)
        return columns.standard_table(table.assign(weight=weight / (weight.sum() or 1)))

    def _conditions(self, design: pd.DataFrame) -> pd.DataFrame:
        """For measures, which average over the stimuli."""
        if self.parts.learns:
            raise InputError("A learner's performance depends on the trials before. Use predict on a sequence of them.")
        rows = self.read(self.usable_design(design), responses=False)
        return rows.drop(columns=numbered(rows, "stimulus") + numbered(rows, "place"))

    def _read(self, table: pd.DataFrame, responses: bool) -> pd.DataFrame:
        table, rows = items.read(self.parts, table)
        rows = rows.assign(**beliefs.read_payoffs(table, self.task))
        if responses:
            rows = rows.assign(**self.task.read_responses(table, rows))
            rows["answered"] = rows["correct"].notna()
            unplaced = items.uneven(rows) & ~rows["target_given"] & ~rows["cue_valid"]
            refuse(table, unplaced.to_numpy(), "target_location", "places differ here, so the target's is needed")
        if "prevalence" in self.parts.learns and "variant" in rows:
            refuse(table, ~rows["variant_given"].to_numpy(), self.task.variant, "a learner needs it")
        return rows.assign(**history.read(table, rows, self.parts.learns, responses)) if self.ordered else rows

    def _cells(self, rows: pd.DataFrame, keys: Sequence[Any], fixed: Values, interpolated: bool) -> Cells:
        if KernelCells.covers(self.parts, rows, fixed):
            return KernelCells(self.parts, rows, keys, fixed, interpolated)
        from covertly.models.search.scene_cells import SceneCells

        return SceneCells(self.parts, rows, keys, fixed, interpolated)

    def _prepare(
        self, rows: pd.DataFrame, key: np.ndarray, fixed: Values, interpolated: bool = False
    ) -> measures.Chances:
        variants = [rows.assign(variant=n) for n in (1, 2)] if "variant" in rows else [rows]
        shown, key = pd.concat(variants, ignore_index=True), np.tile(key, len(variants))
        cells = self._cells(shown, [key], fixed, interpolated)
        keys, right = key[cells.condition_rows], self.task.right(shown, cells.data["guesses"].shape[1])

        def correct(varying: Values) -> np.ndarray:
            chances = cells.chances({**fixed, **{name: value[keys] for name, value in varying.items()}})
            return (chances[cells.cell] * right).sum(axis=1).reshape(len(variants), -1).mean(axis=0)

        return correct

    def _predict(self, rows: pd.DataFrame, values: Values) -> dict[str, np.ndarray]:
        cells = self._cells(rows, [], values, interpolated=False)
        groups = cells.arranged.groups if self.task.choice == "place" else np.empty(0, np.int64)
        assumed = {"target_location": rows["target_location"].to_numpy()} if items.uneven(rows) else {}
        found = assumed | self.task.predictions(rows, cells.chances(values)[cells.cell], groups)
        return items.reopen_gaps(rows, found, displays.locations(False), {"p": 0.0} if groups.size else {})

    def _graph(self, rows: pd.DataFrame, values: Values) -> Any:
        from covertly.models.search import graph
        from covertly.models.search.scene_cells import SceneCells

        origin: Any = 0.0
        if self.parts.thresholded and not self.parts.observer.rule.in_log_odds:
            fixed = {name: value for name, value in values.items() if isinstance(value, float)}
            keys = {name: value for name, value in values.items() if name not in fixed}
            cells = SceneCells(
                self.parts, rows.drop(columns=numbered(rows, "stimulus")), list(keys.values()), fixed, False
            )
            origin = cells.origins(fixed | {name: value[cells.condition_rows] for name, value in keys.items()})
        varying = {name for name, value in values.items() if not isinstance(value, float)}
        return graph.build(self.parts, rows, values, self.unused(rows) - varying, origin)

    def respond(self, rows: pd.DataFrame, values: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        from covertly.models.search import draws

        rows = displays.place(rows, rng).assign(target_given=True)
        if "variant" in rows:
            rows["variant"] = np.where(rows["variant_given"], rows["variant"], rng.integers(1, 3, len(rows)))
            rows["variant_given"] = True
        order = np.arange(len(rows))
        if self.ordered:
            order = np.argsort(distinct(*history.keys(rows, self.parts.learns))[0], kind="stable")
        drawn = []
        for batch in np.array_split(order, math.ceil(len(rows) * rows["set_size"].max() / _OBSERVATIONS_AT_ONCE)):
            own = {name: value if isinstance(value, float) else value[batch] for name, value in values.items()}
            drawn.append(draws.responses(self.parts, self._graph(rows.iloc[batch], own), rows.iloc[batch], rng))
        outcomes = pd.concat(drawn).sort_index()
        places = ["cue_location"] * bool(rows["cue_location"].any()) + ["target_location"]
        found = {name: rows[name] for name in places} | (
            {self.task.variant: rows["variant"]} if "variant" in rows else {}
        )
        found |= {name: outcomes[name] for name in numbered(outcomes, "stimulus") * self.parts.reads_stimuli}
        response = outcomes["response"].to_numpy()
        found |= {"response": response, "correct": self.task.score(response, rows).astype(np.int64)}
        found = items.reopen_gaps(rows, found, displays.locations(self.task.choice == "place"), {})
        return {name: np.asarray(each) for name, each in found.items()}
