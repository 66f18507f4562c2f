"""Every display that a search or cueing experiment can show, with its frequency."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covertly.models import columns
from covertly.models.columns import Floats, Integers
from covertly.models.errors import InputError
from covertly.models.search.displays import read_displays, stated_priors


def design(
    set_size: int | Iterable[int] | None = None,
    cue_validity: float | Iterable[float | None] | None = None,
    *,
    prior: Sequence[float] | Sequence[Sequence[float]] | None = None,
    **factors: Any,
) -> pd.DataFrame:
    """Every display type of a search or cueing experiment, with its relative frequency as `weight`.

    Each argument is a value or a list of values, and all their combinations are equally frequent.
    Localisation, which always has a target, leaves out the rows that have none.

    Args:
        set_size: The number of items.
        cue_validity: P(the target is at the cued place, if there is one). None is no cue.
        prior: In place of both, the chance of each place: one list, or a list of lists.
        **factors: `prevalence`, `signal`, and any column of your own.
    """
    if (prior is None) == (set_size is None) or (prior is not None and cue_validity is not None):
        raise InputError("A design needs either set_size, with cue_validity if there is a cue, or prior.")
    if prior is None:
        factors = {"set_size": set_size} | ({} if cue_validity is None else {"cue_validity": cue_validity}) | factors
        spatial: list[dict[str, Any]] = [{}]
    else:
        priors = prior if len(prior) and isinstance(prior[0], Iterable) else [prior]
        spatial = [
            {"set_size": np.size(each)} | {f"prior_{n}": p for n, p in enumerate(np.ravel(each), 1)} for each in priors
        ]
    levels = [
        list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        for value in factors.values()
    ]
    conditions = columns.standard_table(
        pd.DataFrame(
            [
                places | dict(zip(factors, values, strict=True))
                for places in spatial
                for values in itertools.product(*levels)
            ]
        )
    )
    columns.refuse_misspelt(conditions, ["prevalence", "signal", "cue_validity"])
    for name in conditions.columns.intersection(
        ["target_present", "target_location", "cue_valid", "cue_location", "weight"]
    ):
        raise InputError(f"A design works out {name} itself. To choose the displays yourself, write them as a table.")

    stated = read_displays(conditions.assign(target_present=0), may_be_absent=True)
    condition, displays, weight = all_displays(stated, one_invalid_place=prior is None)
    rows = conditions.iloc[condition].reset_index(drop=True)
    target = displays["target_location"]
    rows["target_present"] = (target > 0).astype(int)
    if prior is not None:
        rows["target_location"] = target
    if displays["cue_location"].any():
        rows["cue_valid"] = displays["cue_valid"].astype("Int64").where((target > 0) & (displays["cue_location"] > 0))
    return rows.assign(weight=(weight / len(conditions)).round(15))


def all_displays(conditions: pd.DataFrame, one_invalid_place: bool) -> tuple[Integers, pd.DataFrame, Floats]:
    """Each condition's possible displays: its position, the display, and the display's stated chance.

    With `one_invalid_place`, the uncued places are alike and the first of them stands for all.
    """
    shares, cue = stated_priors(conditions), conditions["cue_location"].to_numpy()[:, None]
    places = np.arange(1, shares.shape[1] + 1)
    possible = places <= conditions["set_size"].to_numpy()[:, None]
    if one_invalid_place:
        shares = places == 1 + (cue == 1)
        possible = shares | (places == cue)
    validity = conditions["cue_validity"].fillna(0).to_numpy()[:, None]
    prevalence = conditions["prevalence"].to_numpy()[:, None]
    chances = np.hstack([1 - prevalence, prevalence * np.where(places == cue, validity, (1 - validity) * shares)])
    condition, target = np.nonzero(np.hstack([prevalence < 1, possible]))
    displays = conditions.iloc[condition].reset_index(drop=True).assign(target_location=target)
    valid = (target > 0) & (target == displays["cue_location"])
    return condition, displays.assign(cue_valid=valid), chances[condition, target]
