"""What the observer believes about cues and targets, and what it stands to gain.

`xp` is `numpy` or `pytensor.tensor`.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from covertly.inference.search import leaky
from covertly.inference.search.observer import NEVER
from covertly.models import columns
from covertly.models.columns import Floats
from covertly.models.parameters import IDENTITY, LOG, Parameter, Priors, sigmoid
from covertly.models.search.task import Task

PARAMETERS = (
    # This prior is nearly uniform on 10b / (2 + 10b), the weight that the stated validity gets.
    Parameter(
        "b",
        "belief in the stated validity: 0 takes it to be 0.5, and a large value takes it as stated",
        LOG,
        default=math.inf,
        limits=(0, math.inf),
        priors=Priors(centre=math.log(0.2), width=1.75, effect=1.0, spread=0.75),
    ),
    Parameter(
        "cue_bias",
        "extra log odds given to the cued place",
        IDENTITY,
        default=0.0,
        limits=(-100, 100),
        priors=Priors(centre=0.0, width=1.5, effect=0.75, spread=0.75),
    ),
    Parameter(
        "cue_slope",
        "how strongly belief follows the stated validity, in log odds: 1 is fully, 0 not at all",
        LOG,
        default=1.0,
        limits=(0, 100),
        priors=Priors(centre=0.0, width=0.75, effect=0.5, spread=0.4),
    ),
    *(
        Parameter(name, meaning, LOG, default=1.0, limits=(0, 100), priors=Priors(0.0, 0.75, effect=0.5, spread=0.4))
        for name, meaning in {
            "prevalence_slope": "how strongly belief follows the stated prevalence, in log odds: 1 is fully",
            "payoff_slope": "how strongly the criterion follows the payoffs, in log odds: 1 is fully",
        }.items()
    ),
    Parameter(
        "prior_weight",
        "how many trials a learner's first belief is worth",
        LOG,
        default=2.0,
        limits=(1e-3, 1e9),
        priors=Priors(centre=math.log(5), width=1.5, effect=0.75, spread=0.6),
    ),
    Parameter(
        "memory",
        "over how many trials the weight of a learner's past trial falls to 1/e",
        LOG,
        default=math.inf,
        limits=(1e-3, math.inf),
        priors=Priors(centre=math.log(10), width=1.5, effect=0.75, spread=0.6),
    ),
)

# Each outcome's payoff if the table gives none. The first of each pair is a right answer, and the second a wrong one.
_DETECTION_PAYOFFS = {"payoff_hit": 1, "payoff_miss": 0, "payoff_correct_rejection": 1, "payoff_false_alarm": 0}
_CHOICE_PAYOFFS = {"payoff_right_1": 1, "payoff_wrong_2": 0, "payoff_right_2": 1, "payoff_wrong_1": 0}
_LEAST_DOUBT = 0.01  # a learner who was certain could never learn


def payoff_columns(task: Task) -> tuple[str, ...]:
    return tuple(_DETECTION_PAYOFFS if task.may_be_absent else _CHOICE_PAYOFFS if task.variant else ())


def read_payoffs(table: pd.DataFrame, task: Task) -> dict[str, Floats]:
    """What being right gains when the answer should be yes (or 1), over what it gains otherwise."""
    names, defaults = payoff_columns(task), _DETECTION_PAYOFFS | _CHOICE_PAYOFFS
    if not set(names) & set(table):
        return {}
    paid = [
        columns.numbers(table, name, np.isfinite, "a number, on every row", default=defaults[name], may_be_empty=False)
        for name in names
    ]
    for right in (0, 2):
        allowed = f"it must be above {names[right + 1]} (a cost is negative; with no column, right pays 1 and wrong 0)"
        columns.refuse(table, paid[right] <= paid[right + 1], names[right], allowed)
    return {"payoff_ratio": (paid[0] - paid[1]) / (paid[2] - paid[3])}


def facts(rows: pd.DataFrame, may_be_absent: bool, learns: Collection[str]) -> dict[str, Floats]:
    """What the observer is told on each row."""
    told = rows[["set_size", "cue_validity", "prevalence"]]
    for name in learns:
        column = "cue_validity" if name == "validity" else name
        told = told.assign(**{column: told[column].clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT)})
    found = cue_facts(told) | {
        "log_odds_present": logit(told["prevalence"].to_numpy()).clip(NEVER, -NEVER) * may_be_absent
    }
    return found | ({"log_payoff": np.log(rows["payoff_ratio"].to_numpy())} if "payoff_ratio" in rows else {})


def cue_facts(displays: pd.DataFrame) -> dict[str, Floats]:
    """What each row's cue states, in the forms that `cue_log_odds` reads. Uncued rows get harmless values."""
    validity = displays["cue_validity"].fillna(0.5).to_numpy()
    chance = -np.log(np.maximum(displays["set_size"].to_numpy() - 1, 1))
    certainty = NEVER * (1.0 * (validity == 0) - (validity == 1))
    information = np.where(certainty == 0, logit(validity) - chance, 0.0)
    return {"validity": validity, "chance": chance, "information": information, "certainty": certainty}


def doubts_instructions(values: Mapping[str, Any]) -> bool:
    """Whether belief follows `b`, and not `cue_bias` and `cue_slope`."""
    b = values.get("b")
    return not (isinstance(b, float) and math.isinf(b))


def unused(values: Mapping[str, Any], displays: pd.DataFrame) -> set[str]:
    found = {"cue_bias", "cue_slope"} if doubts_instructions(values) else {"b"}
    if not displays["cue_location"].any():
        found = {"b", "cue_bias", "cue_slope"}
    without = {
        "prevalence_slope": (displays["prevalence"] == 0.5).all(),
        "payoff_slope": "payoff_ratio" not in displays,
    }
    return found | {name for name, idle in without.items() if idle}


def cue_log_odds(xp: Any, values: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    """Believed log odds that a target is at the cued place.

    With `b` it is the mean of Beta(1 + 10vb, 1 + 10(1 − v)b), which Vincent (2015, section 4.2) gives
    for v = 0.7. Otherwise it is probability weighting, linear in log odds about those of 1/N.
    """
    if doubts_instructions(values):
        b, validity = values["b"], facts["validity"]
        told = xp.log((1 + 10 * validity * b) / (1 + 10 * (1 - validity) * b))
    else:
        told = facts["chance"] + values["cue_slope"] * facts["information"] + values["cue_bias"] + facts["certainty"]
    return _learnt(xp, values, facts, "validity", told)


def prior_log_odds(xp: Any, values: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    """Believed log odds that there is a target, or that the first of two answers is right."""
    return _learnt(xp, values, facts, "prevalence", values["prevalence_slope"] * facts["log_odds_present"])


def incentive(values: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    """How far the payoffs favour yes, or the first answer, in log odds."""
    return values["payoff_slope"] * facts["log_payoff"] if "log_payoff" in facts else 0.0


def worth(xp: Any, values: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    """The log of what yes, or the first answer, is expected to gain over the other, before looking."""
    return prior_log_odds(xp, values, facts) + incentive(values, facts)


def _learnt(xp: Any, values: Mapping[str, Any], facts: Mapping[str, Any], name: str, first: Any) -> Any:
    """The mean of a beta distribution that starts at `first` and counts past trials (section 4.2), in log odds."""
    if f"{name}_spans" not in facts:
        return first
    hits, misses = leaky.counts(xp, 1 / values["memory"], facts[f"{name}_events"], facts[f"{name}_spans"])
    weight, believed = values["prior_weight"], sigmoid(xp, first)
    return xp.log((weight * believed + hits) / (weight * (1 - believed) + misses))


def stated_log_odds(facts: Mapping[str, Any]) -> Any:
    return facts["chance"] + facts["information"] + facts["certainty"]
