"""What the observer is asked, how its answers are written, and which of them are right."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from covertly.models import columns
from covertly.models.columns import Floats, Integers, Mask, refuse
from covertly.models.parameters import IDENTITY, LOGIT, Parameter, Priors

# Without a ceiling, "perfect vision, but guesses half the time" would explain any mediocre score.
# The spread's prior keeps well away from zero, or one inattentive participant would split the
# posterior in two: everyone alike, or that person very different.
LAPSE = Parameter(
    "lapse",
    "share of trials answered at random",
    LOGIT,
    default=0.0,
    limits=(0, 1),
    priors=Priors(centre=0.0, width=0.04, effect=0.5, spread=0.8, spread_shape=6, ceiling=0.2),
)
CRITERION = Parameter(
    "criterion",
    "log posterior odds above which the answer is yes",
    IDENTITY,
    default=0.0,
    limits=(-500, 500),
    priors=Priors(centre=0.0, width=1.0, effect=0.5, spread=0.4),
)


@dataclass(frozen=True)
class Task(ABC):
    """A cell's answers are numbered from 0, in falling order of the height that they need."""

    may_be_absent: ClassVar[bool] = True
    choice: ClassVar[Literal["none", "place", "interval", "identity"]] = "none"
    variant: ClassVar[str] = ""
    """In a choice between two, the column that has the right answer."""

    @property
    def parameters(self) -> Sequence[Parameter]:
        return CRITERION, LAPSE

    @property
    def measure(self) -> str:
        """The one of `measures` in which cueing effects are stated."""
        return "proportion correct"

    def read(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        """Anything more that the task needs to know about the displays."""
        return {}

    def read_responses(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        """`correct` is NaN for an unanswered trial. `response` is also NaN if only `correct` is known."""
        if "response" not in table and "correct" not in table:
            raise columns.missing(table, "needs a column 'response' or 'correct'", "response")
        response = self._read_response(table, displays)
        correct = columns.flags(table, "correct", "correct", "incorrect")
        if np.isnan(response).all():
            return {"response": response, "correct": correct}
        answered, right = ~np.isnan(response), self.right_answer(displays)
        refuse(table, ~answered & (correct == 1), "response", "correct is 1")
        scored = answered & ~np.isnan(right)
        refuse(
            table,
            scored & (correct == (response != right)),
            "correct",
            "response and the target say the opposite",
            "Check what the codes of each column stand for, and whether keys were swapped for some participants.",
        )
        needed = self.variant or "target_location"
        refuse(table, answered & ~scored & np.isnan(correct), needed, "it is needed to score response")
        return {
            "response": response,
            "correct": np.where(scored, response == right, np.where(answered, correct, np.nan)),
        }

    def describe(self, trials: pd.DataFrame) -> dict[str, Any]:
        """The answers as columns of a trial table."""
        return {name: trials[name].astype("Int64") for name in ("response", "correct") if trials[name].notna().any()}

    def score(self, response: np.ndarray, displays: pd.DataFrame) -> Mask:
        return response == self.right_answer(displays)

    def chance(self, set_size: Any) -> Any:
        """How often a guess is right."""
        lowest, highest = self.guesses(set_size)
        return 1 / (highest - lowest + 1)

    def thresholds(self, criterion: Any, values: Mapping[str, Any]) -> list[Any]:
        """From highest to lowest."""
        return [criterion]

    def guess_shares(self, sizes: Integers, target: int, errors_pooled: bool, groups: int) -> Sequence[float]:
        """Each answer's share of guesses. `sizes` counts the items of each group, and `target` is a group or -1."""
        lowest, highest = self.guesses(sizes.sum())
        return [1 / (highest - lowest + 1)] * (highest - lowest + 1)

    def errors_pooled(self, trials: pd.DataFrame) -> Mask:
        """Whether a row would say only that an answer was wrong, and not which it was."""
        return np.zeros(len(trials), bool)

    def measures(self, displays: pd.DataFrame, answers: int) -> dict[str, Mask]:
        """For predictive checks: which answers count towards each proportion, for each display."""
        return {self.measure: self.right(displays, answers)}

    @abstractmethod
    def _read_response(self, table: pd.DataFrame, displays: pd.DataFrame) -> Floats: ...

    @abstractmethod
    def right_answer(self, displays: pd.DataFrame) -> Floats:
        """As a response. NaN where the table does not say."""

    @abstractmethod
    def right(self, displays: pd.DataFrame, answers: int) -> Mask:
        """Displays by answers."""

    @abstractmethod
    def guesses(self, set_size: Any) -> tuple[Any, Any]:
        """The lowest and highest response."""

    @abstractmethod
    def response(self, place: Any, passed: Any) -> Any:
        """From the best place, and how many of the thresholds the height passed."""

    @abstractmethod
    def answer_given(self, trials: pd.DataFrame, response_group: Integers) -> Integers: ...

    @abstractmethod
    def predictions(self, displays: pd.DataFrame, chances: Floats, groups: Integers) -> dict[str, Any]:
        """The columns of `predict`, from each row's answers and the group of each of its places."""
