"""Read what was shown on each trial of a search or cueing task, and what the observer was told."""

import numpy as np
import pandas as pd

from covertly.models import columns
from covertly.models.columns import Floats, Integers, numbered, refuse

MOST_ITEMS = 128
COLUMNS = (
    *("set_size", "target_location", "target_present", "cue_location", "cue_valid", "cue_validity"),
    *("prevalence", "signal"),
)
NOWHERE = {"none": 0.0, "absent": 0.0, "neutral": 0.0, "uncued": 0.0, "no cue": 0.0}
_NO_CUE = -1.0
_CUE_WORDS = (
    columns.YES_NO
    | {"valid": 1, "invalid": 0, "congruent": 1, "incongruent": 0}
    | dict.fromkeys(["neutral", "uncued", "no cue"], _NO_CUE)
)


def read_displays(table: pd.DataFrame, may_be_absent: bool) -> pd.DataFrame:
    """Check the display columns and return them in one form, whichever way they were given.

    Places that the table leaves open are filled in (see `place`) and marked in `target_given` and
    `cue_given`. `cue_validity` is the stated chance of the cued place, and NaN without a cue.
    """
    if "set_size" not in table:
        raise columns.missing(table, "has no column 'set_size'", "set_size", "--constant set_size=2")
    allowed = f"a whole number from 1 to {MOST_ITEMS}"
    size = columns.numbers(table, "set_size", columns.whole(1, MOST_ITEMS), allowed, may_be_empty=False)
    priors = _read_priors(table, size)
    present, target = _read_target(table, size, may_be_absent)
    cue, valid, validity = _read_cue(table, size, present, target, priors)
    if priors.size:
        uneven = np.nanmax(priors, axis=1, initial=0) > 1 / size + 1e-6
        unknown = present & np.isnan(target) & uneven & ~(valid == 1)
        refuse(table, unknown, "target_location", "a trial with prior_1… needs the target's place")

    signal = columns.numbers(
        table, "signal", lambda value: abs(value) < 1e12, "a number, on every row", default=1, may_be_empty=False
    )
    columns.refuse_missing_codes(table, "signal", signal)
    prevalence = np.ones(len(table))
    if may_be_absent:
        prevalence = columns.shares(table, "prevalence", default=0.5, may_be_empty=False)
    displays = pd.DataFrame(
        {
            "set_size": size.astype(np.int64),
            "cue_validity": validity,
            "prevalence": prevalence,
            "signal": signal,
            "target_location": np.where(present, np.nan_to_num(target, nan=1), 0).astype(np.int64),
            "cue_location": np.nan_to_num(cue, nan=1).astype(np.int64),
            "cue_valid": valid == 1,
            "target_given": ~np.isnan(target),
            "cue_given": ~np.isnan(cue),
        }
        | {f"prior_{n}": prior for n, prior in enumerate(priors.T, 1)}
    )
    return place(displays)


def as_table(trials: pd.DataFrame, may_be_absent: bool, places_matter: bool) -> pd.DataFrame:
    """Checked displays as a trial table again, without the places that make no difference."""
    priors, present, cued = numbered(trials, "prior"), trials["target_location"] > 0, trials["cue_location"] > 0
    table = trials[["set_size", *priors, *["prevalence"] * may_be_absent, "signal"]]
    if cued.any():
        stated = trials["cue_validity"].where(trials[priors].isna().all(axis=1))
        table = table.assign(cue_validity=stated, cue_valid=trials["cue_valid"].astype("Int64").where(cued & present))
    if priors or places_matter:
        for name in ["cue", "target"][not cued.any() :]:
            if trials[f"{name}_given"].all():
                table = table.assign(**{f"{name}_location": trials[f"{name}_location"]})
    return table.assign(target_present=present.astype(int)) if may_be_absent else table


def locations(response_is_place: bool) -> list[str]:
    """The columns that name a place."""
    return ["target_location", "cue_location", *["response"] * response_is_place]


def place(displays: pd.DataFrame, rng: np.random.Generator | None = None) -> pd.DataFrame:
    """Choose the places that were left open: the lowest that fit, or at random."""
    size, target, cue = (displays[name].to_numpy() for name in ("set_size", "target_location", "cue_location"))
    valid, present = displays["cue_valid"].to_numpy(), target > 0
    target_open, cue_open = ~displays["target_given"].to_numpy(), ~displays["cue_given"].to_numpy()

    def pick(avoided: Integers) -> Integers:
        options = np.maximum(size - (avoided > 0), 1)
        choice = 1 + (rng.integers(options) if rng else 0 * options)
        return choice + ((avoided > 0) & (choice >= avoided))

    known_target = np.where(target_open, 0, target)
    cue = np.where(cue_open, np.where(valid & (known_target > 0), target, pick(known_target)), cue)
    target = np.where(target_open & present, np.where(valid, cue, pick(cue)), target)
    return displays.assign(target_location=target, cue_location=cue)


def stated_priors(displays: pd.DataFrame) -> Floats:
    """Rows by places: each place's share of the prior that the cue leaves over, which is 0 at the cue."""
    size, cue = displays["set_size"].to_numpy()[:, None], displays["cue_location"].to_numpy()[:, None]
    places = np.arange(1, size.max() + 1)
    uncued = (places <= size) & (places != cue)
    given = displays[numbered(displays, "prior")].to_numpy(float)[:, : len(places)]
    weights = np.zeros(uncued.shape)
    weights[:, : given.shape[1]] = np.nan_to_num(given)
    weights *= uncued
    weights = np.where(weights.sum(axis=1, keepdims=True) > 0, weights, uncued)
    return weights / weights.sum(axis=1, keepdims=True)


def _read_priors(table: pd.DataFrame, size: Floats) -> Floats:
    columns.refuse_gaps(names := numbered(table, "prior"))
    priors = np.reshape([columns.shares(table, name) for name in names], (len(names), len(table))).T
    used = ~np.isnan(priors).all(axis=1)
    for n, name in enumerate(names, 1):
        refuse(table, used & (n <= size) & np.isnan(priors[:, n - 1]), name, "each place needs a prior")
        refuse(table, (n > size) & (priors[:, n - 1] > 0), name, "that place is beyond set_size")
    refuse(table, used & (size > len(names)), "set_size", f"the table has priors for only {len(names)} places")
    total = np.nansum(priors, axis=1)
    rounding = np.minimum(0.005 * size, 0.03) + 1e-9
    refuse(table, used & (abs(total - 1) > rounding), "prior_1", "the row's priors must add up to 1")
    return priors / np.where(used, total, 1)[:, None]


def _read_target(table: pd.DataFrame, size: Floats, may_be_absent: bool) -> tuple[columns.Mask, Floats]:
    """Whether there is a target, and its place: 0 if absent, NaN if not given."""
    stated = columns.flags(table, "target_present", "present", "absent", may_be_empty=False)
    if not may_be_absent:
        refuse(table, stated == 0, "target_present", "every trial of this task has a target")
        allowed = "a place from 1 to set_size (places count from 1, and every trial has a target)"
        empty = "target_location" not in table
        return stated != 0, columns.numbers(
            table, "target_location", columns.whole(1, size), allowed, may_be_empty=empty
        )

    if "target_location" not in table and "target_present" not in table:
        needs = "needs a column 'target_present' (1 or 0) or 'target_location' (0 for absent)"
        raise columns.missing(table, needs, "target_present")
    allowed = "a place from 1 to set_size, or 0 or empty for no target"
    target = columns.numbers(table, "target_location", columns.whole(0, size), allowed, words=NOWHERE)
    if "target_present" not in table:
        _refuse_two_kinds_of_none(table, "target_location", target, size, "target")
        stated = (target > 0).astype(float)
    refuse(table, (stated == 1) & (target == 0), "target_location", "target_present is 1 (places count from 1)")
    refuse(table, (stated == 0) & (target > 0), "target_location", "target_present is 0")
    return stated == 1, np.where(stated == 1, target, 0)


def _refuse_two_kinds_of_none(table: pd.DataFrame, name: str, places: Floats, size: Floats, thing: str) -> None:
    if _may_count_from_0(places, size):
        written = columns.numbers(table, name, np.isfinite, "a place", words=dict.fromkeys(NOWHERE, np.nan))
        allowed = f"other rows say 'no {thing}' in another way and none has the last place. Count from 1"
        refuse(table, (written == 0) & np.isnan(written).any(), name, allowed, _shift(name))


def _may_count_from_0(places: Floats, size: Floats) -> bool:
    return not (places == size).any() and bool((places == size - 1).any())


def _shift(name: str) -> str:
    return f"If places count from 0, say so: --values '{name}:0=1,1=2' and so on. If not, leave those cells empty."


def _read_cue_valid(table: pd.DataFrame) -> tuple[Floats, columns.Mask]:
    """Whether the cue was valid, and where a word such as `neutral` says that there was none."""
    allowed = "1 (valid) or 0 (invalid), or empty"
    words = {word: np.nan if value == _NO_CUE else value for word, value in _CUE_WORDS.items()}
    valid = columns.numbers(table, "cue_valid", columns.whole(0, 1), allowed, words=words)
    return valid, columns.numbers(table, "cue_valid", np.isfinite, allowed, words=_CUE_WORDS) == _NO_CUE


def _read_cue(
    table: pd.DataFrame, size: Floats, present: columns.Mask, target: Floats, priors: Floats
) -> tuple[Floats, Floats, Floats]:
    """The cue's place (0 for none, NaN if not given), whether it was valid, and its stated validity."""
    validity = columns.shares(table, "cue_validity")
    valid, neutral = _read_cue_valid(table)
    allowed = "a place from 1 to set_size, or 0 or empty for no cue"
    cue = columns.numbers(table, "cue_location", columns.whole(0, size), allowed, words=NOWHERE)
    has_priors = ~np.isnan(priors).all(axis=1)
    refuse(table, has_priors & ~np.isnan(validity), "cue_validity", "the row has prior_1… too. Give one or the other")

    if "cue_location" in table:
        _refuse_two_kinds_of_none(table, "cue_location", cue, size, "cue")
        if _may_count_from_0(cue, size) and pd.api.types.is_numeric_dtype(table["cue_location"]):
            allowed = "the row has a cue_validity and no row has a cue at the last place. Count from 1"
            stated = ~np.isnan(validity) & ~neutral & (size > 1)
            refuse(table, (cue == 0) & stated, "cue_location", allowed, _shift("cue_location"))
        refuse(table, neutral & (cue > 0), "cue_valid", "cue_location gives a cue")
        cue = np.nan_to_num(cue)
        cued = cue > 0
        refuse(table, ~cued & present & (valid == 1), "cue_location", "cue_valid is 1 (places count from 1)")
        known = cued & present & ~np.isnan(target)
        disagree = known & (valid == (cue != target))
        refuse(table, disagree, "cue_valid", "cue_location and target_location say the opposite")
        valid = np.where(known, cue == target, valid)
    else:
        refuse(table, has_priors & ~np.isnan(valid), "cue_valid", "a cue with prior_1… needs cue_location")
        cued = (~np.isnan(validity) & ~neutral) | (present & ~np.isnan(valid))
        cue = np.where(cued, np.nan, 0)
    refuse(table, (size == 1) & cued & present & (valid == 0), "cue_valid", "one item cannot be invalidly cued")

    cued &= size > 1  # a cue to the only item tells the observer nothing
    refuse(
        table,
        cued & present & np.isnan(valid),
        "cue_valid",
        "a cued trial needs it, or both cue_location and target_location. Without a cue, leave cue_validity empty "
        "or write neutral here",
    )
    from_priors = np.flatnonzero(cued & has_priors)
    validity[from_priors] = priors[from_priors, cue[from_priors].astype(int) - 1].round(7)
    refuse(
        table,
        cued & np.isnan(validity),
        "cue_validity",
        "a cued trial needs the cue's validity, such as 0.8",
        "If it is the same throughout, give --constant cue_validity=0.8.",
    )
    return np.where(cued, cue, 0), np.where(cued & present, valid, np.nan), np.where(cued, validity, np.nan)
