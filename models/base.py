"""What every model is: an immutable description that predicts, simulates and can be fitted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from covertly.models import columns, designs
from covertly.models.errors import InputError, check_seed, unknown
from covertly.models.likelihood import Likelihood, Values
from covertly.models.parameters import Free, Parameter, Setting
from covertly.models.priors import Prior

MODELS: dict[str, type["Model"]] = {}
"""Every model by the name that the command line and saved fits use."""


class Derived(NamedTuple):
    """A quantity that a summary adds to the parameters."""

    name: str
    parameters: tuple[str, ...]
    by: pd.DataFrame
    """The columns that it varies with, for the trials to which it applies."""
    compute: Callable[[Values, pd.DataFrame], np.ndarray]
    """From parameter values whose last axis runs over some of those trials."""


class Contrast(NamedTuple):
    """A difference between two levels of the last of a model's `factors`, for predictive checks."""

    name: str
    measure: str
    first: str
    second: str


class RangeCheck(NamedTuple):
    """A quantity that a model confines to a range, estimated for each person without that restriction."""

    quantity: str
    restriction: str
    cure: str
    limits: tuple[float, float]
    table: pd.DataFrame
    """Each person's `estimate`, with the `lower` and `upper` ends of its interval."""

    @property
    def beyond(self) -> pd.Series:
        """Whose estimate is outside the range."""
        return ~self.table["estimate"].between(*self.limits)

    @property
    def outside(self) -> pd.Series:
        """Whose whole interval is."""
        return (self.table["lower"] > self.limits[1]) | (self.table["upper"] < self.limits[0])


class Model(ABC):
    """An observer in a task. Each parameter is a number, "free", a prior or a formula."""

    name: ClassVar[str]
    title: ClassVar[str]
    citation: ClassVar[str]
    parameters: ClassVar[Mapping[str, Parameter]]
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Each option's values, the default first."""
    columns: ClassVar[Sequence[str]]
    contrasts: Sequence[Contrast] = ()
    roc_parameter: ClassVar[str | None] = None
    """The parameter that moves the observer along an ROC curve. Its false alarms are the level `absent`."""

    settings: Mapping[str, Setting]
    options: Mapping[str, str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            if MODELS.get(cls.name, cls).__module__.startswith("covertly.") > cls.__module__.startswith("covertly."):
                raise InputError(f"covertly has a model called {cls.name!r}. Give {cls.__name__} another name.")
            MODELS[cls.name] = cls

    def __init__(self, **arguments: object) -> None:
        settings, options = {}, {name: values[0] for name, values in self.choices.items()}
        for name, value in arguments.items():
            if name in self.choices:
                options[name] = columns.standard_name(value)
                if options[name] not in self.choices[name]:
                    raise unknown(name, value, self.choices[name])
            elif name not in self.parameters:
                raise unknown(f"{self.name} parameter or option", name, [*self.parameters, *self.choices])
            elif value is not None:
                settings[name] = self.parameters[name].parse(value)
        ordered = {name: settings[name] for name in self.parameters if name in settings}
        vars(self).update(settings=MappingProxyType(ordered), options=MappingProxyType(options))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A model does not change. Use .replace({name}=…) for a changed copy.")

    @property
    def arguments(self) -> dict[str, float | str]:
        """The keywords that make this model again."""
        return {name: str(value) if isinstance(value, Free) else value for name, value in self.settings.items()} | dict(
            self.options
        )

    def replace(self, **arguments: object) -> Self:
        """A copy with some parameters or options changed. None unsets a parameter."""
        return type(self)(**self.arguments | arguments)

    def __repr__(self) -> str:
        stated = {name: value for name, value in self.arguments.items() if name not in self.options} | self.chosen
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in stated.items())})"

    @property
    def chosen(self) -> dict[str, str]:
        """The first option, and any other that is not at its default."""
        options = enumerate(self.options.items())
        return {name: value for index, (name, value) in options if not index or value != self.choices[name][0]}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.arguments)

    @property
    def fixed(self) -> dict[str, float]:
        """Every parameter that has a value, set or by default."""
        values = {name: self.settings.get(name, parameter.default) for name, parameter in self.parameters.items()}
        return {name: value for name, value in values.items() if isinstance(value, float)}

    @property
    def ordered(self) -> bool:
        """Whether a trial depends on the rows before it."""
        return False

    @property
    def reading(self) -> Hashable:
        """Whatever in the settings changes how a table is read."""
        return None

    def values(self) -> dict[str, float]:
        """Every parameter's value, as predicting and simulating need."""
        for name in self.parameters:
            if name not in self.fixed:
                raise InputError(f"To predict or simulate, {name} must be a number, as in {name}=0.5.")
        return self.fixed

    def read(self, table: pd.DataFrame, responses: bool) -> pd.DataFrame:
        """Check the columns that this model reads, and return them in its own form, row for row.

        With `responses`, the result has `count`, and `answered` says which rows can be fitted. If some of
        those missed a deadline, `late` says which.
        """
        columns.refuse_misspelt(table, [*self.columns, "count", "participant"])
        rows = self._read(table, responses)
        return rows.assign(count=columns.counts(table)) if responses else rows

    def predict(self, design: pd.DataFrame) -> pd.DataFrame:
        """The design's rows, in order, with the probability of each response."""
        table = self.usable_design(design)
        return self.predict_rows(table, self.read(table, responses=False))

    def predict_rows(self, table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        """As `predict`, for `rows` that were read with the rest of a design, which can affect what is expected."""
        predictions = self._predict(rows.reset_index(drop=True), self.values())
        kept = {
            name: values
            for name, values in predictions.items()
            if name.startswith(("p_", "mean_")) or name not in table
        }
        return pd.concat([designs.without(table, kept), pd.DataFrame(kept, table.index)], axis=1)

    def simulate(
        self,
        design: pd.DataFrame,
        trials: int | None = None,
        *,
        repeats: int | None = None,
        participants: int | None = None,
        spread: Mapping[str, float] | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Simulated trials, drawn from the model's PyMC graph.

        Args:
            design: A table of display types.
            trials: How many trials each participant gets, drawn by the design's `weight`.
            repeats: Or how many times each participant gets each row. The default is once.
            participants: How many there are. The default is one, or those that the design names.
            spread: The SD between participants of some parameters, on their link scales. Each
                participant's value is returned in a column such as `true_sigma`.
            seed: The same seed gives the same trials.
        """
        table, rng = self.usable_design(design), np.random.default_rng(check_seed(seed))
        stated, values = self.read(table, responses=False), self.values()
        rows, participant = designs.schedule(table, trials, repeats, participants, rng)
        person = pd.factorize(participant, use_na_sentinel=False)[0]
        varying = {name: self._vary(name, sd, person.max() + 1, rng)[person] for name, sd in (spread or {}).items()}
        shown = stated.iloc[rows].reset_index(drop=True)
        if self.ordered:
            shown = self.read(designs.without(table, ["count"]).iloc[rows].assign(participant=person), responses=False)
        outcomes = self.respond(shown, values | varying, rng)
        outcomes |= {f"true_{name}": value for name, value in varying.items()}
        stale = [name for name in table if name.startswith("true_")]
        kept = designs.without(table, ["participant", "weight", "count", *stale, *outcomes]).iloc[rows]
        return pd.concat(
            [participant.rename("participant"), kept.reset_index(drop=True), pd.DataFrame(outcomes)], axis=1
        )

    def _vary(self, name: str, sd: float, people: int, rng: np.random.Generator) -> np.ndarray:
        if name not in self.parameters:
            raise unknown(f"{self.name} parameter", name, self.parameters)
        if not isinstance(sd, int | float) or not 0 <= sd < math.inf:
            raise InputError(f"The spread of {name} is {sd!r}, but must be a number, 0 or more.")
        parameter, value = self.parameters[name], self.fixed[name]
        if value in parameter.link.bounds:
            raise InputError(f"{name} is {value:g}, so participants cannot differ around it. Set it as well.")
        least, most = parameter.link.bounds
        if not least < value < most:
            raise InputError(f"For participants to differ in {name}, set it between {least:g} and {most:g}.")
        self.replace(**{name: value})  # a parameter that this observer does not use is refused
        values = parameter.link.inverse(np, parameter.link.forward(np, value) + sd * rng.standard_normal(people))
        for extreme in (values.min(), values.max()):
            parameter.parse(extreme)
        return values

    def usable_design(self, design: pd.DataFrame) -> pd.DataFrame:
        """The rows of a design that belong to this task."""
        return columns.standard_table(design)

    def default_prior(self, name: str, trials: pd.DataFrame) -> Prior:
        return self.parameters[name].prior()

    def derived(self, trials: pd.DataFrame) -> list[Derived]:
        return []

    def further_derived(self, trials: pd.DataFrame) -> list[Derived]:
        """Further quantities, which are worked out only on request."""
        return []

    def optimal(self) -> Self | None:
        """The observer with the same senses who makes the best use of them, if the model has one."""
        return None

    def unused(self, trials: pd.DataFrame) -> set[str]:
        """Parameters that have no effect on these trials."""
        return set()

    def range_checks(
        self, likelihood: Likelihood, trials: pd.DataFrame, values: Values, person: np.ndarray
    ) -> list[RangeCheck]:
        """From the fitted values in each of the likelihood's conditions."""
        return []

    def audit(self, likelihood: Likelihood, trials: pd.DataFrame, values: Values) -> tuple[list[str], list[str]]:
        """Check an approximate likelihood at each condition's fitted values. Return reasons for distrust, and notes."""
        return [], []

    def describe(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The trials as they were understood, in the columns of a trial table."""
        return trials.drop(columns=["count", "answered"])

    def cautions(self, trials: pd.DataFrame, participant: pd.Series) -> list[str]:
        """What the user should know about these trials before trusting a fit to them."""
        return []

    @abstractmethod
    def generative(self, design: pd.DataFrame) -> Any:
        """The graphical model as a `pm.Model`, with a trial for each row of the design."""

    @abstractmethod
    def freed_by_default(self, trials: pd.DataFrame) -> list[str]:
        """The parameters that a fit estimates unless they are set."""

    @abstractmethod
    def likelihood(self, trials: pd.DataFrame, keys: Sequence[Any]) -> Likelihood:
        """For answered trials. Those that differ in any of `keys` may differ in their parameters."""

    @abstractmethod
    def factors(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Labels for the conditions of a predictive check: the x axis first, and the separate lines last."""

    @abstractmethod
    def _read(self, table: pd.DataFrame, responses: bool) -> pd.DataFrame: ...

    @abstractmethod
    def _predict(self, rows: pd.DataFrame, values: Values) -> dict[str, np.ndarray]:
        """Columns named `p_…` or `mean_…`, and any that the design left open and that had to be assumed."""

    @abstractmethod
    def respond(self, rows: pd.DataFrame, values: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """One trial for each row. A value is a number, or an array with an entry for each row."""


def _rebuild(kind: type[Model], arguments: dict[str, Any]) -> Model:
    return kind(**arguments)
