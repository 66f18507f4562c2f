"""Dayan's (2008) observer of perceptual load, and the flanker task that it extends."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from covertly.inference.load import fields, ring
from covertly.inference.load.emulators import RANGES
from covertly.inference.load.fields import DEGRADED, DISTRACTORS, HIGH, LOADS, Knowledge
from covertly.inference.load.timing import CORRECT, ERROR, LATE
from covertly.models import columns, designs
from covertly.models.base import Contrast, Model
from covertly.models.errors import InputError, check_seed, whole_number
from covertly.models.likelihood import Likelihood, Values
from covertly.models.load import checks as load_checks
from covertly.models.load import reactions
from covertly.models.load import trials as load_trials
from covertly.models.parameters import LOGIT, Parameter, Priors, bounded_link

PREDICTION_TRIALS = 400_000
_MOST_PREDICTIONS = 1000

_FREE_RANGES = RANGES | {
    "step": (0.005, 0.1),
    "non_decision": (0.05, 1.5),
    "non_decision_sd": (0.015, 0.2),  # below 0.6 steps the density is a comb
    "contaminant": (0.001, 0.3),  # a floor, so that no single trial is ever all but impossible
}


def _ranged(name: str, meaning: str, default: float, limits: tuple[float, float], priors: Priors) -> Parameter:
    return Parameter(name, meaning, bounded_link(*_FREE_RANGES[name]), default, limits, priors._replace(spread_shape=4))


_ALL = (
    _ranged("sigma", "SD of a small unit's sample", 3.0, (0.1, 100), Priors(4, 3, 0.4, 0.3)),
    _ranged("large_noise", "Large units' least SD, over sigma", 1 / 6, (0.01, 100), Priors(0.2, 0.2, 0.4, 0.3)),
    _ranged("distractor_weight", "Large units' weight on far inputs", 0.1, (0, 0.3), Priors(0.1, 0.1, 0.5, 0.4)),
    _ranged("load_noise", "Non-targets add this multiple of that SD", 9.0, (0, 100), Priors(5, 5, 0.5, 0.4)),
    _ranged("distractor_noise", "A distractor adds this multiple", 0.3, (0, 10), Priors(0.3, 0.15, 0.5, 0.3)),
    _ranged("contrast", "Strength of a degraded target", 0.3, (0.01, 1), Priors(0.45, 0.2, 0.4, 0.3)),
    _ranged("threshold", "Posterior needed to answer", 0.9, (0.501, 0.99999), Priors(0.93, 0.06, 0.5, 0.5)),
    # A share like the lapse rate, whose trade against the other parameters the sampler knows how to straighten.
    Parameter(
        "early_stop", "Chance a step of answering anyway", LOGIT, 0.01, (0, 1), Priors(0.01, 0.03, 0.5, 0.5, 8, 0.3)
    ),
    _ranged("compatibility", "Prior that a distractor agrees", 0.5, (0.001, 0.999), Priors(0.55, 0.2, 0.5, 0.4)),
    _ranged("step", "Seconds a step", 0.025, (0.001, 1), Priors(0.025, 0.015, 0.3, 0.2)),
    _ranged("non_decision", "Mean seconds outside the decision", 0.35, (0, 10), Priors(0.35, 0.15, 0.15, 0.2)),
    _ranged("non_decision_sd", "SD of that time", 0.04, (0.001, 1), Priors(0.04, 0.03, 0.4, 0.4)),
    _ranged("contaminant", "Share of guesses at a random time", 0.0, (0, 1), Priors(0.01, 0.03, 0.5, 0.7)),
)
PARAMETERS = {parameter.name: parameter for parameter in _ALL}


class SequentialModel(Model):
    """An observer who samples eight units, step after step, until sure enough of the target's sign."""

    citation = "Dayan, P. (2008). Load and attentional Bayes. Advances in Neural Information Processing Systems, 21."
    columns = load_trials.COLUMNS
    contrasts = tuple(
        Contrast(f"interference in {measure}", measure, "incompatible", "compatible")
        for measure in ("mean RT", "error rate")
    )
    loads: ClassVar[Sequence[str]]

    def design(self) -> pd.DataFrame:
        """The conditions of Table 1, equally frequent: 18 of them, or the 6 that have no load."""
        rows = itertools.product(self.loads, DISTRACTORS, (1, 2))
        table = pd.DataFrame(rows, columns=["load", "distractor", "target_identity"])
        return table.drop(columns=[] if len(self.loads) > 1 else "load")

    def predict(self, design: pd.DataFrame | None = None) -> pd.DataFrame:
        """The design's rows, by default Table 1, with `p_correct`, and `mean_rt` and `mean_steps` of correct answers.

        They are means of 400,000 exactly simulated trials a condition, and the same at every call.
        """
        return super().predict(self.design() if design is None else design)

    def simulate(self, design: pd.DataFrame | None = None, trials: int | None = None, **options: Any) -> pd.DataFrame:
        """Exactly simulated trials, by default of Table 1. See `covertly.Model.simulate` for the arguments."""
        return super().simulate(self.design() if design is None else design, trials, **options)

    def values(self) -> dict[str, float]:
        return self._absent | super().values()

    @property
    def _absent(self) -> dict[str, Any]:
        """What a task lacks has no effect, but the equations still mention it."""
        return {name: each.default for name, each in PARAMETERS.items() if name not in self.parameters}

    def generative(self, design: pd.DataFrame | None = None, steps: int = 100) -> Any:
        """Figure 2A as a `pm.Model`, with a trial for each row and room for so many steps.

        Its nodes are `display`, `observations`, the observer's `posterior`, `steps`, `response` and `rt`. It draws
        each display from the observer's prior; `pm.do` can set them. An observer who runs out of steps responds 0.
        """
        from covertly.models.load import graph as load_graph

        return load_graph.build(self._displays(design), self.values(), whole_number("steps", steps, 1, 10_000))

    def posterior(
        self, design: pd.DataFrame | None = None, observations: Any = None, *, steps: int = 30, seed: int | None = None
    ) -> pd.DataFrame:
        """What the observer believes after each step of a trial of each row, if they never stop.

        Args:
            design: The trials' displays. A target whose identity is not given is 1, the positive one.
            observations: The samples, as trials by steps by eight units. By default they are simulated.
            steps: How many steps to simulate.
            seed: The seed of that simulation.
        """
        rows, values = self._displays(design), self.values()
        load, distractor = rows["load"].to_numpy(), rows["distractor"].to_numpy()
        means, sds = fields.moments(np, values)
        if observations is None:
            shown = fields.display_number(load, distractor, rows["target_identity"].to_numpy() != 2)
            size = len(rows), whole_number("steps", steps, 1, max(1, 500_000 // len(rows))), len(fields.UNITS)
            observations = np.random.default_rng(check_seed(seed)).normal(means[shown, None], sds[shown, None], size)
        seen = np.asarray(observations, float)
        if seen.ndim != 3 or seen.shape[::2] != (len(rows), len(fields.UNITS)) or not np.isfinite(seen).all():
            raise InputError(f"observations must be numbers, as {len(rows)} trials by steps by 8 units.")
        log_prior = fields.log_prior(values, load, load_trials.knowledge(rows))
        belief = np.concatenate([np.exp(log_prior)[:, None], fields.posterior(np, seen, means, sds, log_prior)], axis=1)
        trial, step = np.indices(belief.shape[:2]).reshape(2, -1)
        events = {"p_target_1": fields.SIGN > 0, "p_high_load": fields.LOAD % 2 == 1, "p_degraded": fields.LOAD > 1}
        events |= {f"p_{name}": code == fields.DISTRACTOR for code, name in enumerate(DISTRACTORS)}
        table = load_trials.labels(rows).assign(target_identity=rows["target_identity"].fillna(1).astype(np.int64))
        table = table.iloc[trial].reset_index(drop=True)
        table.insert(0, "trial", trial + 1)
        return table.assign(step=step, **{name: (belief @ event).ravel() for name, event in events.items()})

    def unused(self, trials: pd.DataFrame) -> set[str]:
        shown = {"load_noise": HIGH, "contrast": DEGRADED}
        allowed = {"load_noise": "crowding", "contrast": "fading"}
        return {name for name in shown if not (trials[allowed[name]] | (trials["load"] == shown[name])).any()}

    def freed_by_default(self, trials: pd.DataFrame) -> list[str]:
        # Under one load, the data fix only two of sigma, large_noise and distractor_weight.
        loads = set(trials["load"])
        compared = ["large_noise", *["load_noise"] * (HIGH in loads), *["contrast"] * (DEGRADED in loads)]
        always = ["threshold", "early_stop", "non_decision", "non_decision_sd", "contaminant"]
        return ["sigma", "distractor_weight", *compared * (len(loads) > 1), *always]

    def likelihood(self, trials: pd.DataFrame, keys: Sequence[Any]) -> Likelihood:
        return reactions.Reactions(trials, keys, self.fixed, self._absent)

    def audit(self, likelihood: Likelihood, trials: pd.DataFrame, values: Values) -> tuple[list[str], list[str]]:
        assert isinstance(likelihood, reactions.Reactions)
        free = {name: each.link.bounds for name, each in self.parameters.items() if name not in self.fixed}
        problems, notes = load_checks.against_simulator(likelihood, values)
        return problems, notes + load_checks.at_edges(values, free)

    def cautions(self, trials: pd.DataFrame, participant: pd.Series) -> list[str]:
        return load_checks.about_trials(trials, participant, len(self.loads) > 1, self.options.get("blocked") == "true")

    def factors(self, trials: pd.DataFrame) -> pd.DataFrame:
        return load_trials.labels(trials)

    def describe(self, trials: pd.DataFrame) -> pd.DataFrame:
        return load_trials.labels(trials).join(trials[["deadline", "correct"]].dropna(axis=1, how="all"))

    def _displays(self, design: pd.DataFrame | None) -> pd.DataFrame:
        return self.read(self.usable_design(self.design() if design is None else design), responses=False)

    def _read(self, table: pd.DataFrame, responses: bool) -> pd.DataFrame:
        blocked, expects_all = self.options.get("blocked") == "true", self.options["expects"] == "all"
        rows = load_trials.read_displays(table, self.loads, blocked, expects_all)
        return rows.assign(**load_trials.read_responses(table, rows)) if responses else rows

    def _predict(self, rows: pd.DataFrame, values: Values) -> dict[str, np.ndarray]:
        case, examples = columns.distinct(*(rows[name] for name in (*_CASE, "deadline")))
        if len(examples) > _MOST_PREDICTIONS:
            raise InputError(f"The design has {len(examples):,} conditions, but the limit is {_MOST_PREDICTIONS:,}.")
        found, values = [], self._absent | dict(values)
        for row in examples:
            rng = np.random.default_rng(0)
            steps, right = reactions.decide(rows.iloc[[row]], values, np.array([PREDICTION_TRIALS]), rng)
            time, outcome = reactions.respond(steps, right, values, rows["deadline"].iloc[row], rng).T
            correct, error = outcome == CORRECT, outcome == ERROR
            with np.errstate(invalid="ignore"):
                means = np.array([correct.sum(), time @ correct, steps @ correct, time @ error])
                means /= [(correct | error).sum(), correct.sum(), correct.sum(), error.sum()]
            found.append([*means, np.mean(outcome == LATE)])
        names = [
            "p_correct",
            "mean_rt",
            "mean_steps",
            "mean_error_rt",
            *["p_late"] * int(rows["deadline"].notna().any()),
        ]
        return dict(zip(names, np.array(found)[case].T, strict=False))

    def respond(self, rows: pd.DataFrame, values: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        values = self._absent | dict(values)
        varying = [value for value in values.values() if not isinstance(value, float)]
        case, examples = columns.distinct(*(rows[name] for name in _CASE), *varying)
        decided = reactions.decide(rows.iloc[examples], reactions.take(values, examples), np.bincount(case), rng)
        place = np.empty(len(case), np.int64)
        place[np.argsort(case, kind="stable")] = np.arange(len(case))
        return _outcomes(rows, values, decided[0][place], decided[1][place], rng)


_CASE = ("load", "distractor", *Knowledge._fields)


def _outcomes(rows: pd.DataFrame, values: Values, steps: Any, right: Any, rng: np.random.Generator) -> dict[str, Any]:
    time, outcome = reactions.respond(steps, right, values, rows["deadline"].to_numpy(), rng).T
    target = np.where(rows["target_identity"].isna(), rng.integers(1, 3, len(rows)), rows["target_identity"])
    target, correct, late = target.astype(np.int64), (outcome == CORRECT).astype(np.int64), outcome == LATE
    answers = {"response": np.where(correct, target, 3 - target), "correct": correct}
    if rows["deadline"].notna().any():
        answers = {name: pd.arrays.IntegerArray(each, late) for name, each in answers.items()}
    return {"target_identity": target, **answers, "rt": np.where(late, np.nan, time), "steps": steps}


class Load(SequentialModel):
    """Was the target positive or negative, among non-targets and a distractor? Dayan (2008), Table 1 and section 3.

    The observer sums over every display that the design allows, degraded high load included (footnote 2), and answers
    at `threshold`, or early. With `blocked=True` they know each trial's load. With `expects="all"` they allow for
    every kind of display, even those that the table lacks. With no arguments this is the paper's simulation.
    """

    title = "perceptual load"
    loads = LOADS
    parameters = PARAMETERS
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"blocked": ("false", "true"), "expects": ("design", "all")}

    def simulate_ring(
        self, design: pd.DataFrame | None = None, repeats: int = 1, *, confusion: Any = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Simulated trials of the extension that section 4 asks for: letters in a ring, the target's place unknown.

        Args:
            design: The displays, by default Table 1.
            repeats: How many trials of each row.
            confusion: How much each letter (row) drives each letter's channel (column), as shares that sum to 1. The
                first two are the targets, and the other 1 to 7 fill the ring under high load. By default there are
                nine, and each gives 0.8 to its own channel.
            seed: The same seed gives the same trials.
        """
        table, rng = (
            self.usable_design(self.design() if design is None else design),
            np.random.default_rng(check_seed(seed)),
        )
        chosen = designs.schedule(table, None, repeats, None, rng)[0]
        rows, values = self.read(table, responses=False).iloc[chosen], self.values()
        if values["early_stop"] < 0.001:
            raise InputError("The ring needs early_stop to be at least 0.001, so that every trial ends.")
        displays = rows["load"].to_numpy(), rows["distractor"].to_numpy(), load_trials.knowledge(rows)
        outcomes = _outcomes(rows, values, *ring.decide(values, _confusion(confusion), *displays, rng), rng)
        kept = designs.without(table, ["weight", "count", *outcomes]).iloc[chosen].reset_index(drop=True)
        return kept.assign(**outcomes)


def _confusion(given: Any) -> np.ndarray:
    try:
        matrix = 0.775 * np.eye(9) + 0.025 if given is None else np.array(given, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    square = matrix.ndim == 2 and 3 <= len(matrix) == matrix.shape[1] <= 9
    if not (square and (matrix >= 0).all() and np.allclose(matrix.sum(axis=1), 1, atol=0.02)):
        raise InputError("confusion must be a square matrix of 3 to 9 letters, each row being shares that sum to 1.")
    return matrix


class Flanker(SequentialModel):
    """The Eriksen task: the observer of Dayan (2008), section 3, with no non-targets and a target at full contrast.

    `compatibility` is the prior that flankers agree with the target, as in the model of Yu, Dayan and Cohen that the
    paper extends. Above 0.5, the flankers count as evidence until the observer has seen that they disagree.
    """

    title = "flanker task"
    loads = LOADS[:1]
    parameters: ClassVar[Mapping[str, Parameter]] = {
        name: each for name, each in PARAMETERS.items() if name not in ("load_noise", "contrast")
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"expects": ("design", "all")}
