"""Read what sets a display's items apart: their stimuli, how those vary, and how well each is seen.

Places may be left empty, so a trial's items are renumbered from 1. `place_1`… then keep their own numbers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from covertly.inference.search import decisions, noise
from covertly.models import columns
from covertly.models.columns import Floats, Mask, numbered, optional, refuse
from covertly.models.errors import InputError
from covertly.models.search import displays
from covertly.models.search.parts import Parts

SPREADS = ("target_sd", "distractor_sd", "distractor_correlation")
COLUMNS = ("target_value", *SPREADS, "reliability", "target_eccentricity")
BY_PLACE = ("stimulus", "prior", "reliability", "eccentricity")

_UNIFORM = -12345.0  # stands for the word until the column has been checked
_ROUNDING = 0.01  # of the stimuli's scale


def read(parts: Parts, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table with its places renumbered, and its displays."""
    if parts.reads_eccentricity and not numbered(table, "eccentricity"):
        table = table.assign(**_eccentricities_of_targets(table))
    table, found = _close_gaps(parts, table)
    shown = parts.reads_stimuli and bool(numbered(table, "stimulus"))
    found |= _read_spreads(parts, table)
    value = None
    if "target_value" in table and (shown or "distractor_sd" in table) and parts.task.choice != "identity":
        value = columns.numbers(table, "target_value", np.isfinite, "a number, on every row", may_be_empty=False)
        table = table if "signal" in table else table.assign(signal=value)
    rows = displays.read_displays(table, parts.task.may_be_absent)
    rows = rows.assign(**found, **parts.task.read(table, rows))
    if value is not None:
        rows["origin"] = value - rows["signal"]

    def by_place(stem: str, valid: Callable[[Floats], Mask], allowed: str) -> pd.DataFrame:
        return pd.concat([rows, _read_by_place(table, stem, rows["set_size"].to_numpy(), valid, allowed)], axis=1)

    if "reliability" in table:
        rows["reliability"] = columns.numbers(table, "reliability", lambda r: r > 0, "above 0", may_be_empty=False)
    rows = by_place("reliability", lambda r: r > 0, "above 0")
    if parts.reads_eccentricity:
        rows = by_place("eccentricity", lambda e: (e >= 0) & (e <= 180), "in degrees, from 0 to 180")
    if shown:
        rows = by_place("stimulus", np.isfinite, "a number (to leave these columns out, set stimuli=ignored)")
        rows = _reconcile(parts, table, rows)
    if "distractor_sd" in rows:  # uniform distractors have no mean, so any will do
        uniform = np.isinf(rows["distractor_sd"])
        rows = rows.assign(origin=optional(rows, "origin") + uniform * rows["signal"], signal=rows["signal"] * ~uniform)
    if uneven(rows):
        refuse(table, ~rows["cue_given"].to_numpy(), "cue_location", "places differ here, so the cue's is needed")
    _refuse_clashes(parts, table, rows)
    return table, rows


def uneven(rows: pd.DataFrame) -> bool:
    """Whether the places differ in more than their priors."""
    return any(f"{stem}_1" in rows for stem in BY_PLACE if stem != "prior")


def described(rows: pd.DataFrame) -> list[str]:
    """The columns that say more about the displays than `displays.as_table` does."""
    names = [name for name in ("payoff_ratio", *SPREADS, "reliability") if name in rows]
    return names + [name for stem in BY_PLACE if stem != "prior" for name in numbered(rows, stem)]


def stimuli(rows: pd.DataFrame) -> Floats:
    """Rows by places, with no columns if the stimuli are not known."""
    return rows[numbered(rows, "stimulus")].to_numpy(float)


def offsets(parts: Parts, rows: pd.DataFrame) -> tuple[Floats, Floats]:
    """Rows by places: each distractor's stimulus less the distractors' mean, and the target's less its own."""
    is_target = rows["target_location"].to_numpy()[:, None] == np.arange(1, len(numbered(rows, "stimulus")) + 1)
    value = rows["signal"].to_numpy() * np.where(optional(rows, "variant") == 2, -1, 1)
    offset = wrapped(parts, stimuli(rows) - optional(rows, "origin")[:, None] - is_target * value[:, None])
    return np.where(is_target, np.nan, offset), np.where(is_target, offset, np.nan)


def from_target(parts: Parts, rows: pd.DataFrame) -> Floats:
    """Rows by places: each stimulus less the value that a target has."""
    return wrapped(parts, stimuli(rows) - (optional(rows, "origin") + rows["signal"].to_numpy())[:, None])


def wrapped(parts: Parts, difference: Floats) -> Floats:
    half = math.pi * (parts.radian or 0)
    return (difference + half) % (2 * half) - half if half else difference


def reopen_gaps(
    rows: pd.DataFrame, found: dict[str, Any], places: list[str], blank: dict[str, float]
) -> dict[str, Any]:
    """Give some columns the table's own numbering again: those that name `places`, and those with a stem in `blank`."""
    if "place_1" not in rows:
        return found
    own, every = np.pad(rows[numbered(rows, "place")].to_numpy(), ((0, 0), (1, 0))), np.arange(len(rows))
    found = dict(found)
    for name in found.keys() & places:
        given = pd.array(found[name], "Int64")
        mapped = own[every, given.fillna(0).to_numpy(int)]
        found[name] = pd.arrays.IntegerArray(mapped, given.isna()) if given.isna().any() else mapped
    for stem, empty in blank.items():
        if names := numbered(found, stem):
            spread = np.full((len(rows), own.shape[1]), empty)
            spread[every[:, None], own[:, 1 : len(names) + 1]] = np.transpose([found.pop(name) for name in names])
            found |= {f"{stem}_{n}": values for n, values in enumerate(spread.T[1:], 1)}
    return found


def _close_gaps(parts: Parts, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    names = numbered(table, "stimulus")
    if not names:
        return table, {}
    filled = np.transpose([~columns.blank(table, name) for name in names])
    count, places = filled.sum(axis=1), len(names)
    size = columns.numbers(table, "set_size", np.isfinite, "a whole number") if "set_size" in table else count
    if parts.reads_stimuli:
        columns.refuse_gaps(names)
        cure = "Leave a place's stimulus empty if it had no relevant item, or set stimuli=ignored."
        refuse(table, size != count, "set_size", "the row has another number of stimuli", cure)
        table = table.assign(set_size=count)
    order = np.argsort(~filled, axis=1, kind="stable")
    if (size != count).any() or (order == np.arange(places)).all():
        return table, {}

    rank, changes = np.pad(filled.cumsum(axis=1) * filled, ((0, 0), (1, 0))), {}
    for name in table.columns.intersection(displays.locations(parts.task.choice == "place")):
        allowed = f"a place from 1 to {places}"
        place = columns.numbers(table, name, columns.whole(0, places), allowed, words=displays.NOWHERE)
        item = rank[np.arange(len(table)), np.nan_to_num(place).astype(int)]
        refuse(
            table, (place > 0) & (item == 0), name, "that place had no stimulus", "Leave such rows out with --where."
        )
        changes[name] = np.where(np.isnan(place), np.nan, item)
    kept = np.arange(places) < count[:, None]
    for stem in BY_PLACE[not parts.reads_stimuli :]:
        if own := numbered(table, stem):
            if len(own) != places:
                raise InputError(f"The table has {places} stimulus columns, so it needs {stem}_1 to {stem}_{places}.")
            values = np.transpose([columns.numbers(table, name, np.isfinite, "a number") for name in own])
            changes |= dict(zip(own, np.where(kept, np.take_along_axis(values, order, axis=1), np.nan).T, strict=True))
    return table.assign(**changes), {f"place_{n}": each for n, each in enumerate(((order + 1) * kept).T, 1)}


def _read_by_place(
    table: pd.DataFrame, stem: str, size: np.ndarray, valid: Callable[[Floats], Mask], allowed: str
) -> pd.DataFrame:
    names, found = numbered(table, stem), {}
    columns.refuse_gaps(names)
    if names:
        refuse(table, size > len(names), "set_size", f"the table has {stem}_1… for only {len(names)} places")
    for n, name in enumerate(names[: size.max()], 1):
        values = columns.numbers(table, name, valid, allowed)
        refuse(table, (n <= size) & np.isnan(values), name, "each item needs one")
        columns.refuse_missing_codes(table, name, values)
        found[name] = np.where(n <= size, values, np.nan)
    return pd.DataFrame(found, range(len(table)))


def _eccentricities_of_targets(table: pd.DataFrame) -> dict[str, Floats]:
    """Each place's eccentricity, from the trials on which it held the target."""
    cure = "Give each place's in eccentricity_1, eccentricity_2 and so on."
    if not {"target_eccentricity", "target_location", "set_size"} <= set(table):
        raise InputError(f"falloff needs eccentricities in degrees. {cure} Or give target_eccentricity and its place.")
    whole = columns.whole(0, displays.MOST_ITEMS)
    place = np.nan_to_num(columns.numbers(table, "target_location", whole, "a place", words=displays.NOWHERE))
    size = columns.numbers(table, "set_size", whole, "a number of items", may_be_empty=False)
    stated = columns.numbers(table, "target_eccentricity", np.isfinite, "in degrees")
    layout = (0 * size if numbered(table, "stimulus") else size).astype(int)
    places, known = (
        max(len(numbered(table, "stimulus")), int(size.max()), int(place.max())),
        (place > 0) & (stated >= 0),
    )
    found = np.full((layout.max() + 1, places + 1), np.nan)
    found[layout[known], place[known].astype(int)] = stated[known]
    differs = known & (abs(found[layout, place.astype(int)] - stated) > _ROUNDING * stated)
    refuse(table, differs, "target_eccentricity", "other rows give that place another", cure)
    unseen = np.isnan(found[layout, 1:]) & (np.arange(places) < size[:, None])
    refuse(table, unseen.any(axis=1), "set_size", "not every place has held a target with an eccentricity", cure)
    return {f"eccentricity_{n}": found[layout, n] for n in range(1, places + 1)}


def _read_spreads(parts: Parts, table: pd.DataFrame) -> dict[str, Floats]:
    """Only those that are not 0 throughout."""
    found = {"distractor_correlation": columns.shares(table, "distractor_correlation", default=0, may_be_empty=False)}
    for name, words in {"target_sd": {}, "distractor_sd": {"uniform": _UNIFORM}}.items():
        allowed = "an SD, 0 or more, on every row" + ", or the word uniform" * bool(words)
        sd = columns.numbers(
            table, name, lambda sd: (sd >= 0) | (sd == _UNIFORM), allowed, words=words, default=0, may_be_empty=False
        )
        columns.refuse_missing_codes(table, name, sd)
        refuse(table, (sd == _UNIFORM) & (not parts.radian), name, "that needs a circle: set noise=von_mises")
        found[name] = np.where(sd == _UNIFORM, np.inf, sd)
    alike = (found["distractor_correlation"] > 0) & (found["distractor_sd"] == 0)
    refuse(table, alike, "distractor_sd", "distractors must vary to be correlated")
    return {name: values for name, values in found.items() if values.any()}


def _reconcile(parts: Parts, table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Refuse stimuli that the observer would think impossible. On a circle, take varied ones to be uniform."""
    if parts.radian:
        period = 2 * math.pi * parts.radian
        cure = "For degrees, set period=360, or period=180 for orientations."
        for name in numbered(rows, "stimulus"):
            refuse(table, abs(rows[name].to_numpy()) > 1.01 * period, name, f"a whole circle is {period:.4g}", cure)
    open_place = ~rows["target_given"].to_numpy()
    unclear = (optional(rows, "target_sd") > 0) | (rows["cue_location"].to_numpy() > 0) | ("variant" in rows)
    refuse(table, open_place & unclear, "target_location", "the stimuli do not say which item was the target")
    nearest = 1 + np.nanargmin(abs(from_target(parts, rows)), axis=1)
    rows = rows.assign(target_location=np.where(open_place, nearest, rows["target_location"]), target_given=True)
    if "variant" in rows:
        refuse(table, ~rows["variant_given"].to_numpy(), parts.task.variant, "it is needed with stimuli")

    scale = np.fmax(abs(rows["signal"].to_numpy()), np.nan_to_num(optional(rows, "distractor_sd"), posinf=0))
    tolerance = _ROUNDING * np.maximum(scale, parts.radian or 1e-9)[:, None]
    distractors, target = (abs(each) > tolerance for each in offsets(parts, rows))
    cure = "Give the target's value in target_value, and target_sd if it varies."
    off = target.any(axis=1) & (optional(rows, "target_sd") == 0)
    if off.any():
        name = f"stimulus_{rows['target_location'].iloc[off.argmax()]}"
        refuse(table, off & (np.cumsum(off) == 1), name, "that is the target's, which should have another value", cure)
    varied = distractors.any(axis=1) & (optional(rows, "distractor_sd") == 0)
    if parts.radian and varied.any() and "distractor_sd" not in table:
        angles = np.where(np.isnan(offsets(parts, rows)[0]), np.nan, from_target(parts, rows)) / parts.radian
        angles = angles[~np.isnan(angles)]
        if abs(np.exp(1j * angles).mean()) < max(0.1, 4 / math.sqrt(len(angles))):
            return rows.assign(distractor_sd=np.inf)
    cure = (
        "Give their SD in distractor_sd, about a mean of target_value − signal. If they are spread evenly round a "
        "circle, set noise=von_mises, with the right period."
    )
    refuse(table, varied, "distractor_sd", "the distractors' stimuli are not all at their mean", cure)
    return rows


def _refuse_clashes(parts: Parts, table: pd.DataFrame, rows: pd.DataFrame) -> None:
    observer, target = parts.observer, parts.observer.target
    several = target.features > 1
    if "stimulus_1" in rows and (target.odd or several or observer.intervals > 1):
        raise InputError(
            "stimulus_1… cannot be combined with oddity, with several features, or with two intervals. Set "
            "stimuli=ignored."
        )
    if target.odd:
        refuse(table, rows["set_size"].to_numpy() == 1, "set_size", "target=oddity needs two items or more")
        for name in SPREADS:
            refuse(table, optional(rows, name) > 0, name, "target=oddity needs distractors that are all alike")
    if several or observer.noise != noise.Normal() or observer.rule.score is decisions.inspected_weight:
        allowed = "correlated distractors need noise=normal, one feature, and a rule other than serial"
        refuse(table, optional(rows, "distractor_correlation") > 0, "distractor_correlation", allowed)
