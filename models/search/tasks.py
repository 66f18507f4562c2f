"""Each task: detection, ratings, a choice between two, and localisation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from covertly.models import columns
from covertly.models.columns import Floats, Integers, Mask, refuse
from covertly.models.errors import InputError
from covertly.models.parameters import Parameter
from covertly.models.search.task import CRITERION, LAPSE, Task

MOST_RATINGS = 10


def _present(displays: pd.DataFrame) -> Mask:
    return displays["target_location"].to_numpy() > 0


class Detection(Task):
    @property
    def measure(self) -> str:
        return "proportion yes"

    def _read_response(self, table: pd.DataFrame, displays: pd.DataFrame) -> Floats:
        allowed = "1 (yes) or 0 (no), or empty for no answer"
        words = columns.YES_NO | {"present": 1, "absent": 0}
        return columns.numbers(table, "response", columns.whole(0, 1), allowed, words=words)

    def describe(self, trials: pd.DataFrame) -> dict[str, Any]:
        return {"response": (trials["correct"] == _present(trials)).astype(int)}

    def right_answer(self, displays: pd.DataFrame) -> Floats:
        return _present(displays).astype(float)

    def right(self, displays: pd.DataFrame, answers: int) -> Mask:
        return _present(displays)[:, None] == [True, False]

    def measures(self, displays: pd.DataFrame, answers: int) -> dict[str, Mask]:
        return {self.measure: np.array([True, False])}

    def guesses(self, set_size: Any) -> tuple[Any, Any]:
        return 0, 1

    def response(self, place: Any, passed: Any) -> Any:
        return passed

    def answer_given(self, trials: pd.DataFrame, response_group: Integers) -> Integers:
        return (trials["correct"].to_numpy() != self.right_answer(trials)).astype(np.int64)

    def predictions(self, displays: pd.DataFrame, chances: Floats, groups: Integers) -> dict[str, Any]:
        return {"p_yes": chances[:, 0]}


@dataclass(frozen=True)
class Rating(Task):
    """Ratings run from 1, for sure that there was no target. Those above the middle count as yes."""

    levels: int = MOST_RATINGS

    @property
    def _last_no(self) -> int:
        return math.ceil(self.levels / 2)

    @property
    def _ratings(self) -> Integers:
        return np.arange(self.levels, 0, -1)

    @property
    def parameters(self) -> Sequence[Parameter]:
        meaning = "distance between the criteria on either side of rating {}"
        gaps = [Parameter.positive(f"gap_{n}", meaning.format(n), 0.75, width=0.75) for n in range(2, self.levels)]
        return *super().parameters, *gaps

    @property
    def measure(self) -> str:
        return f"rated {self._last_no + 1} or more"

    def _read_response(self, table: pd.DataFrame, displays: pd.DataFrame) -> Floats:
        allowed = f"a rating from 1 (sure that there was no target) to {self.levels} (levels), or empty for no answer"
        return columns.numbers(table, "response", columns.whole(1, self.levels), allowed)

    def read_responses(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        if "response" not in table:
            raise columns.missing(table, "needs a column 'response' with the ratings", "response")
        response = self._read_response(table, displays)
        return {"response": response, "correct": np.where(np.isnan(response), np.nan, self.score(response, displays))}

    def describe(self, trials: pd.DataFrame) -> dict[str, Any]:
        return {"response": trials["response"].astype("Int64")}

    def score(self, response: np.ndarray, displays: pd.DataFrame) -> Mask:
        return (response > self._last_no) == _present(displays)

    def chance(self, set_size: Any) -> Any:
        return 0.5

    def right_answer(self, displays: pd.DataFrame) -> Floats:
        return np.where(_present(displays), self.levels, 1.0)

    def right(self, displays: pd.DataFrame, answers: int) -> Mask:
        return _present(displays)[:, None] == (self._ratings > self._last_no)

    def measures(self, displays: pd.DataFrame, answers: int) -> dict[str, Mask]:
        return {f"rated {n} or more": self._ratings >= n for n in range(2, self.levels + 1)}

    def thresholds(self, criterion: Any, values: Mapping[str, Any]) -> list[Any]:
        found = [criterion]
        for rating in range(self._last_no + 1, self.levels):
            found.insert(0, found[0] + values[f"gap_{rating}"])
        for rating in range(self._last_no, 1, -1):
            found.append(found[-1] - values[f"gap_{rating}"])
        return found

    def guesses(self, set_size: Any) -> tuple[Any, Any]:
        return 1, self.levels

    def response(self, place: Any, passed: Any) -> Any:
        return 1 + passed

    def answer_given(self, trials: pd.DataFrame, response_group: Integers) -> Integers:
        return self.levels - trials["response"].to_numpy(np.int64)

    def predictions(self, displays: pd.DataFrame, chances: Floats, groups: Integers) -> dict[str, Any]:
        yes = chances[:, self._ratings > self._last_no].sum(axis=1)
        return {"p_yes": yes} | {f"p_{n}": p for n, p in enumerate(chances.T[::-1], 1)}


class TwoChoice(Task):
    """Which of two *variants* of the display was it? One that the table leaves open is taken to be the first."""

    may_be_absent = False

    def read(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        name = self.variant
        variant = columns.numbers(table, name, columns.whole(1, 2), "1 or 2", may_be_empty=name not in table)
        return {"variant": np.nan_to_num(variant, nan=1).astype(np.int64), "variant_given": ~np.isnan(variant)}

    def _read_response(self, table: pd.DataFrame, displays: pd.DataFrame) -> Floats:
        return columns.numbers(table, "response", columns.whole(1, 2), "1 or 2, or empty for no answer")

    def read_responses(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        found = super().read_responses(table, displays)
        implied = np.where(found["correct"] == 1, found["response"], 3 - found["response"])
        return found | {
            "variant": np.where(np.isnan(implied), displays["variant"], implied).astype(np.int64),
            "variant_given": displays["variant_given"] | ~np.isnan(implied),
        }

    def describe(self, trials: pd.DataFrame) -> dict[str, Any]:
        stated = {self.variant: trials["variant"]} if trials["variant_given"].all() else {}
        return stated | {"correct": trials["correct"].astype("Int64")}

    def right_answer(self, displays: pd.DataFrame) -> Floats:
        return np.where(displays["variant_given"], displays["variant"], np.nan)

    def right(self, displays: pd.DataFrame, answers: int) -> Mask:
        return displays["variant"].to_numpy()[:, None] == [1, 2]

    def measures(self, displays: pd.DataFrame, answers: int) -> dict[str, Mask]:
        bias = {"proportion answered 1": np.array([True, False])} if displays["variant_given"].all() else {}
        return super().measures(displays, answers) | bias

    def guesses(self, set_size: Any) -> tuple[Any, Any]:
        return 1, 2

    def response(self, place: Any, passed: Any) -> Any:
        return 2 - passed

    def answer_given(self, trials: pd.DataFrame, response_group: Integers) -> Integers:
        return ((trials["correct"] == 1) != (trials["variant"] == 1)).to_numpy(np.int64)

    def predictions(self, displays: pd.DataFrame, chances: Floats, groups: Integers) -> dict[str, Any]:
        correct = chances[self.right(displays, 2)]
        assumed = {self.variant: displays["variant"].to_numpy()}
        return assumed | {"p_correct": correct, "p_1": chances[:, 0], "p_2": chances[:, 1]}


class IntervalChoice(TwoChoice):
    choice = "interval"
    variant = "target_interval"


class IdentityChoice(TwoChoice):
    choice = "identity"
    variant = "target_identity"


class Localising(Task):
    """The answers are the target's place, then a distractor of each group."""

    may_be_absent = False
    choice = "place"

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (LAPSE,)

    def _read_response(self, table: pd.DataFrame, displays: pd.DataFrame) -> Floats:
        allowed = "a place from 1 to set_size (places count from 1), or empty for no answer"
        return columns.numbers(table, "response", columns.whole(1, displays["set_size"].to_numpy()), allowed)

    def read_responses(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        responses = super().read_responses(table, displays)
        alone = displays["set_size"].to_numpy() == 1
        refuse(table, alone & (responses["correct"] == 0), "correct", "the only place cannot be the wrong one")
        return responses

    def right_answer(self, displays: pd.DataFrame) -> Floats:
        known = displays["target_given"] | (displays["cue_given"] & displays["cue_valid"]) | (displays["set_size"] == 1)
        return np.where(known, displays["target_location"], np.nan)

    def right(self, displays: pd.DataFrame, answers: int) -> Mask:
        return np.where(_present(displays), 0, answers - 1)[:, None] == np.arange(answers)

    def guesses(self, set_size: Any) -> tuple[Any, Any]:
        return 1, set_size

    def thresholds(self, criterion: Any, values: Mapping[str, Any]) -> list[Any]:
        return []

    def response(self, place: Any, passed: Any) -> Any:
        return place

    def guess_shares(self, sizes: Integers, target: int, errors_pooled: bool, groups: int) -> Sequence[float]:
        distractors = np.zeros(groups)
        distractors[: len(sizes)] = sizes - (np.arange(len(sizes)) == target)
        if errors_pooled:
            distractors = distractors.sum() * (np.arange(groups) == 0)
        places = np.r_[target >= 0, distractors, [1] * self.may_be_absent]
        return list(places / places.sum())

    def errors_pooled(self, trials: pd.DataFrame) -> Mask:
        if "response" not in trials:
            return super().errors_pooled(trials)
        return (trials["response"].isna() | ~trials["cue_given"]).to_numpy()

    def answer_given(self, trials: pd.DataFrame, response_group: Integers) -> Integers:
        return np.where(trials["correct"] == 1, 0, np.where(self.errors_pooled(trials), 1, 1 + response_group))

    def predictions(self, displays: pd.DataFrame, chances: Floats, groups: Integers) -> dict[str, Any]:
        is_target = displays["target_location"].to_numpy()[:, None] == np.arange(1, groups.shape[1] + 1)
        distractor, sharing = (groups >= 0) & ~is_target, np.zeros(chances.shape)
        np.add.at(sharing, (np.arange(len(displays))[:, None], groups + 1), distractor)
        each = np.take_along_axis(chances / np.maximum(sharing, 1), groups + 1, axis=1)
        by_place = np.where(is_target, chances[:, :1], distractor * each)
        used = {name: displays[name].to_numpy() for name in ("cue_location", "target_location") if displays[name].any()}
        absent = {"p_0": chances[:, -1]} if self.may_be_absent else {}
        correct = {"p_correct": chances[self.right(displays, chances.shape[1])]}
        return used | correct | absent | {f"p_{n}": p for n, p in enumerate(by_place.T, 1)}


class LocalisingIfPresent(Localising):
    """The last answer is "absent", which is response 0."""

    may_be_absent = True

    @property
    def parameters(self) -> Sequence[Parameter]:
        return CRITERION, LAPSE

    def _read_response(self, table: pd.DataFrame, displays: pd.DataFrame) -> Floats:
        allowed = "a place from 1 to set_size, 0 for absent, or empty for no answer"
        size = displays["set_size"].to_numpy()
        return columns.numbers(table, "response", columns.whole(0, size), allowed, words={"absent": 0})

    def read_responses(self, table: pd.DataFrame, displays: pd.DataFrame) -> dict[str, Any]:
        if "response" not in table:
            raise columns.missing(table, "needs a column 'response' with the place chosen, or 0", "response")
        refuse(table, np.isnan(self.right_answer(displays)), "target_location", "it is needed to score response")
        refuse(table, ~displays["cue_given"].to_numpy(), "cue_location", "it is needed to tell what response means")
        found = Task.read_responses(self, table, displays)
        if np.isnan(found["response"]).all():
            raise InputError("The column 'response' is empty. It needs the place chosen, or 0 for absent.")
        return found

    def measures(self, displays: pd.DataFrame, answers: int) -> dict[str, Mask]:
        return super().measures(displays, answers) | {"proportion answered absent": np.arange(answers) == answers - 1}

    def guesses(self, set_size: Any) -> tuple[Any, Any]:
        return 0, set_size

    def thresholds(self, criterion: Any, values: Mapping[str, Any]) -> list[Any]:
        return [criterion]

    def response(self, place: Any, passed: Any) -> Any:
        return place * passed

    def answer_given(self, trials: pd.DataFrame, response_group: Integers) -> Integers:
        return np.where(trials["response"] == 0, -1, super().answer_given(trials, response_group))
