"""The field's measures of performance, from exact response probabilities.

Each is for the displays of a condition at their stated frequencies, whichever rows a design lists.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from covertly.models.columns import Floats, Integers, distinct, numbered
from covertly.models.errors import InputError
from covertly.models.likelihood import Values
from covertly.models.search import encodings, items
from covertly.models.search.designs import all_displays

Chances = Callable[[Values], Floats]
"""From the parameters that vary, by condition, to the chance that each display is answered rightly."""

Prepare = Callable[[pd.DataFrame, Integers, Values], Chances]
"""From some displays, the condition of each, and the parameters that do not vary."""

_LOG_D_PRIMES = (-9.0, 6.0)
_ROC_STEP = 0.005  # the most that the two rates together move between points of a curve
_MOST_PIECES = 16  # a long step may be flat for most of its way


def performance(prepare: Prepare, rows: pd.DataFrame, values: Values, detection: bool) -> pd.DataFrame:
    conditions, labels = _conditions(rows, detection)
    rates = _rates(prepare, conditions, values, detection)()
    return labels.assign(**{name: rate for name, rate in rates.items() if not np.isnan(rate).all()})


def scale_free(rows: pd.DataFrame, radian: float | None) -> bool:
    """Whether a larger signal is the same as less noise."""
    return not radian and not set(items.SPREADS) & set(rows)


def threshold(
    prepare: Prepare, rows: pd.DataFrame, values: Values, detection: bool, goal: float, radian: float | None
) -> pd.DataFrame:
    if not 0 < goal < 1:
        raise InputError(f"proportion_correct is {goal!r}, but must be between 0 and 1.")
    conditions, labels = _conditions(rows.assign(signal=1.0), detection)
    found = thresholds(prepare, conditions, values, detection, goal, radian)
    return labels.drop(columns="signal").assign(threshold=found)


def thresholds(
    prepare: Prepare,
    conditions: pd.DataFrame,
    values: Values,
    detection: bool,
    goal: float,
    radian: float | None = None,
    halvings: int = 12,
) -> Floats:
    """By bisection on log d′, and then a straight line. A value may be an array with an entry for each condition."""
    noise = np.exp(encodings.log_noise(np, values, encodings.facts(conditions)))
    if scale_free(conditions, radian):
        rates = _rates(prepare, conditions.assign(signal=1.0), {**values, "sigma": noise}, detection)

    def surplus(log_d_prime: Floats) -> Floats:
        signal = np.minimum(noise * np.exp(log_d_prime), np.pi * (radian or np.inf))
        if scale_free(conditions, radian):
            return rates(sigma=values["sigma"] / signal)["proportion_correct"] - goal
        return _rates(prepare, conditions.assign(signal=signal), values, detection)()["proportion_correct"] - goal

    low, high = (np.array([np.full(len(conditions), end), np.nan * noise]) for end in _LOG_D_PRIMES)
    for _ in range(halvings):
        middle = np.array([at := (low[0] + high[0]) / 2, surplus(at)])
        low, high = np.where(middle[1] >= 0, [low, middle], [middle, high])
    return noise * np.exp(low[0] - low[1] * (high[0] - low[0]) / (high[1] - low[1]))


def roc(prepare: Prepare, rows: pd.DataFrame, values: Values) -> pd.DataFrame:
    conditions, labels = _conditions(rows, detection=True)
    if not conditions["prevalence"].between(0, 1, "neither").all():
        raise InputError("An ROC curve needs trials with and without a target: prevalence cannot be 0 or 1.")
    condition = np.repeat(np.arange(len(conditions)), 21)
    criterion = np.tile(np.sinh(np.linspace(-9, 9, 21)), len(conditions))
    points = np.empty((4, 0))
    for _ in range(40):  # each round divides the steps that are still too long
        rates = _rates(prepare, conditions.iloc[condition], {**values, "criterion": criterion}, detection=True)()
        points = np.hstack([points, [condition, criterion, rates["false_alarm_rate"], rates["hit_rate"]]])
        points = points[:, np.lexsort([-points[1], points[0]])]
        other_condition, fall, *rises = np.diff(points)
        pieces = np.where(other_condition, 1, np.ceil(sum(rises) / _ROC_STEP).clip(1, _MOST_PIECES)).astype(int)
        step = np.repeat(np.arange(len(pieces)), pieces - 1)
        if not len(step):
            break
        share = (1 + np.arange(len(step)) - np.searchsorted(step, step)) / pieces[step]
        condition, criterion = points[0, step].astype(int), points[1, step] + share * fall[step]
    curve = dict(zip(["criterion", "false_alarm_rate", "hit_rate"], points[1:], strict=True))
    return labels.iloc[points[0].astype(int)].reset_index(drop=True).assign(**curve)


def auc(curves: pd.DataFrame) -> pd.DataFrame:
    """Lapses keep a curve from its corners, so it is joined to them by straight lines."""
    by = curves.columns[: curves.columns.get_loc("criterion")].tolist()
    areas = curves.groupby(by, sort=False, dropna=False).apply(
        lambda curve: np.trapezoid(np.r_[0, curve["hit_rate"], 1], np.r_[0, curve["false_alarm_rate"], 1])
    )
    return areas.rename("auc").reset_index()


def _conditions(rows: pd.DataFrame, detection: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row of each condition, in order of appearance, and the columns that describe it."""
    priors, cued = numbered(rows, "prior"), bool(rows["cue_location"].any())
    names = ["set_size", *["cue_validity"] * cued, *["cue_location"] * (cued and _placed(rows)), *priors]
    names += [*["prevalence"] * detection, *items.described(rows), "signal"]
    conditions = rows.iloc[np.sort(distinct(*(rows[name] for name in names))[1])].reset_index(drop=True)
    return conditions, conditions[names]


def _placed(rows: pd.DataFrame) -> bool:
    return "prior_1" in rows or items.uneven(rows)


def _rates(
    prepare: Prepare, conditions: pd.DataFrame, values: Values, detection: bool
) -> Callable[..., dict[str, Floats]]:
    """A function that gives each condition's rates, and takes new arrays for any values that are arrays."""
    condition, displays, weight = all_displays(conditions, one_invalid_place=not _placed(conditions))
    varying = {name: value for name, value in values.items() if not isinstance(value, float)}
    chances = prepare(displays, condition, {name: value for name, value in values.items() if name not in varying})
    present, valid = displays["target_location"].to_numpy() > 0, displays["cue_valid"].to_numpy()
    invalid = present & ~valid & (displays["cue_location"].to_numpy() > 0)

    def mean(rate: Floats, among: np.ndarray | bool) -> Floats:
        # A display that never occurs, such as an invalid one at a validity of 1, still has a rate.
        weights = among * (weight + 1e-200)
        with np.errstate(invalid="ignore"):
            return np.bincount(condition, weights * rate) / np.bincount(condition, weights)

    def rates(**changes: Floats) -> dict[str, Floats]:
        right = chances(varying | changes)
        found = {"proportion_correct": mean(right, True)}
        if detection:
            found |= {"hit_rate": mean(right, present), "false_alarm_rate": mean(1 - right, ~present)}
        found |= {"valid": mean(right, valid), "invalid": mean(right, invalid)}
        return found | {"cueing_effect": found["valid"] - found["invalid"]}

    return rates
