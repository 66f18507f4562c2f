"""Things about search and cueing trials that a user should know before trusting a fit to them."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from covertly.models.columns import name_people, optional
from covertly.models.search import items
from covertly.models.search.parts import Parts
from covertly.models.search.task import Task

_FEW_TRIALS = 20
_SURPRISING = 1e-4


def about_design(trials: pd.DataFrame, free: Collection[str]) -> list[str]:
    notes = []
    if {"sigma", "capacity"} <= set(free) and trials["set_size"].nunique() == 1:
        notes.append("There is only one set size, so the data cannot tell sigma from capacity: the priors divide them.")
    cued = trials[["set_size", "cue_validity", "cue_valid", "count"]]
    cued = cued[(trials["cue_location"] > 0) & (trials["target_location"] > 0)]
    if {"cue_bias", "cue_slope"} <= set(free) and len(cued[["set_size", "cue_validity"]].drop_duplicates()) == 1:
        notes.append(
            "There is only one validity, so the data cannot tell cue_bias from cue_slope: the priors divide them."
        )
    if set(cued["cue_validity"].unique()) == {0, 1}:
        notes.append(
            "cue_validity is always 0 or 1, so the observer is taken to know beforehand whether each cue is right. If "
            "the column says how each trial turned out, it is cue_valid, and cue_validity is the share of valid cues."
        )
    notes += _contradicted(cued, "cue_validity", cued["cue_valid"], "of those targets were at the cue")
    return notes + _contradicted(trials, "prevalence", trials["target_location"] > 0, "of those trials had a target")


def about_parts(parts: Parts, trials: pd.DataFrame) -> list[str]:
    notes = []
    for name in parts.learns:
        column = "cue_validity" if name == "validity" else name
        if trials[column].nunique() > 1:
            notes.append(
                f"The observer is taken to know when {column} changes, and to learn about each value separately. If "
                f"the changes were not announced, give one {column} throughout."
            )
    if "stimulus_1" in trials:
        for name, offsets in zip(("distractor_sd", "target_sd"), items.offsets(parts, trials), strict=True):
            sd = optional(trials, name)
            narrow = (sd > 0) & (sd < (parts.radian or np.inf))  # on a circle, a wide spread is no longer an SD
            scores = (offsets[narrow] / sd[narrow, None])[~np.isnan(offsets[narrow])]
            if len(scores) > 50 and not 0.75 < (ratio := np.sqrt(np.mean(scores**2))) < 1.33:
                notes.append(
                    f"The stimuli are {ratio:.2g} times as far from their mean as {name} leads the observer to "
                    f"expect. Check {name}, target_value and signal."
                )
    return notes


def _contradicted(trials: pd.DataFrame, name: str, event: pd.Series, what: str) -> list[str]:
    totals = pd.DataFrame({"all": trials["count"], "events": trials["count"] * event}).groupby(trials[name]).sum()
    stated, total, events = totals.index.to_numpy(), totals["all"].to_numpy(), totals["events"].to_numpy()
    chance = np.minimum(bdtr(events, total, stated), bdtrc(events - 1, total, stated))
    return [
        f"The observer is taken to expect a {name} of {stated[row]:g}, but {events[row] / total[row]:.0%} {what}. "
        f"If that is not what participants were told or could learn, correct the {name} column."
        for row in np.flatnonzero((chance < _SURPRISING) & (abs(events / total - stated) > 0.05))[:5]
    ]


def about_accuracy(trials: pd.DataFrame, participant: pd.Series, task: Task) -> list[str]:
    """Name the people whose accuracy cannot pin sigma down."""
    count = trials["count"]
    guessing = task.chance(trials["set_size"]) + 0 * count
    people = (
        pd.DataFrame(
            {
                "trials": count,
                "excess": count * (trials["correct"] - guessing),
                "variance": count * guessing * (1 - guessing),
                "errors": count * (1 - trials["correct"]),
            }
        )
        .groupby(participant.array)
        .sum()
    )
    few = people["trials"] < _FEW_TRIALS
    z = people["excess"] / np.sqrt(people["variance"] + 1e-9)
    findings = {
        f"fewer than {_FEW_TRIALS} trials, so the prior and any other participants decide the estimates": few,
        "no errors, so the data say only that sigma is small, and the prior decides how small": ~few
        & (people["errors"] == 0),
        "no better than chance, so the data say only that sigma is large, and the prior decides how large": ~few
        & z.between(-4, 2)
        & (people["errors"] > 0),
        "far below chance, which no observer here can be. Check how the responses are coded": z < -4,
    }
    return [f"{name_people(people.index[found])}: {finding}." for finding, found in findings.items() if found.any()]
