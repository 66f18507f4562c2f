"""Each decision rule as a *kernel*: a compiled function that gives exact log weights of answers.

It reads a point, then the table's floor and a layout, and writes to its third argument. `points` describes them.
"""

import math
from typing import Any

import numpy as np
from numba import carray

from covertly.inference.entries import Entry
from covertly.inference.kernels.evidence import Item, evidence, make_item, support
from covertly.inference.kernels.maximum import log_none_above, winners
from covertly.inference.kernels.points import spread
from covertly.inference.kernels.summation import NO, YES, answer_chances
from covertly.inference.native import DOUBLES, jit
from covertly.inference.numbers import Array
from covertly.inference.search.observer import SMALLEST_D_PRIME

LARGEST_RATIO = 20.0
"""The kernels give NaN if target and distractor noise differ by more than this factor."""

_LARGEST_D_PRIME = 80.0  # errors are already rarer than the smallest double


_spread = jit(spread)


@jit
def _read(log_d_prime: float, log_ratio: float, packed: Any) -> tuple[Item, float, bool, Array, Array]:
    groups = int(packed[1])
    values = carray(packed, 3 + 2 * groups)[1:]
    d_prime = math.exp(min(log_d_prime, 300.0))
    item = make_item(min(max(d_prime, SMALLEST_D_PRIME / 100), _LARGEST_D_PRIME), log_ratio)
    sizes, shares = values[2 : 2 + groups], values[2 + groups :].copy()
    return item, _spread(max(d_prime, SMALLEST_D_PRIME / 100), log_ratio), values[1] > 0, sizes, shares


@jit
def _computable(point: Any, length: int) -> bool:
    finite = True
    for axis in range(length):
        finite = finite and abs(point[axis]) < 1e100
    return finite and abs(point[length - 1]) <= math.log(LARGEST_RATIO) + 1e-9


@jit
def _detection_weights(point: Any, packed: Any) -> tuple[Item, Array, Array]:
    item, unit, cued, sizes, log_weights = _read(point[0], point[3], packed)
    if cued:
        log_weights[0] -= np.logaddexp(0.0, -point[2])
        log_weights[1:] -= np.logaddexp(0.0, point[2])
    return item, log_weights - point[1] * unit, sizes


@jit
def _log_odds(yes: float, no: float, floor: float) -> float:
    return math.log(yes + floor) - math.log(no + floor)


def _map_detection(point: Any, packed: Any, out: Any) -> None:
    carray(out, int(packed[1]) + 1)[:] = math.nan
    if _computable(point, 4):
        item, log_weights, sizes = _detection_weights(point, packed)
        for row in range(len(sizes) + 1):
            log_no = log_none_above(item, log_weights, sizes, row - 1)
            out[row] = _log_odds(-math.expm1(log_no), math.exp(log_no), packed[0])


def _optimal_detection(point: Any, packed: Any, out: Any) -> None:
    carray(out, int(packed[1]) + 1)[:] = math.nan
    if _computable(point, 4):
        item, log_weights, sizes = _detection_weights(point, packed)
        chances = answer_chances(item, log_weights, sizes, packed[0])
        for row in range(len(chances)):
            out[row] = _log_odds(chances[row, YES], chances[row, NO], packed[0])


def _localisation(point: Any, packed: Any, out: Any) -> None:
    groups = int(packed[1])
    log_chances = carray(out, (groups, groups + 2))
    log_chances[:] = math.nan
    if not _computable(point, 3):
        return
    item, unit, cued, sizes, log_weights = _read(point[0], point[2], packed)
    if cued:
        log_weights[0] = point[1] * unit - math.log(np.sum(sizes) - 1)
    low, high = support(item, 7.0)
    if (
        cued
        and packed[0] > 1e-9
        and log_weights[0] - np.max(log_weights[1:]) > evidence(item, high) - evidence(item, low)
    ):
        wins = np.zeros((groups, groups + 1))  # no evidence can overturn the cue, as far as the floor lets one see
        wins[0, groups] = wins[1:, 0] = 1
    else:
        wins = winners(item, log_weights - np.max(log_weights), sizes)
    for target in range(groups):
        for winner in range(groups + 1):
            log_chances[target, winner] = math.log(wins[target, winner] + packed[0])
        log_chances[target, groups + 1] = math.log(np.sum(wins[target, :groups]) + packed[0])


OPTIMAL_DETECTION = Entry(_optimal_detection, DOUBLES, DOUBLES, DOUBLES)
"""Log odds of yes: with no target, then with a target in each group."""

MAP_DETECTION = Entry(_map_detection, DOUBLES, DOUBLES, DOUBLES)
"""As `OPTIMAL_DETECTION`, for an observer who goes by the most probable display."""

LOCALISATION = Entry(_localisation, DOUBLES, DOUBLES, DOUBLES)
"""For a target in each group, the log chance of choosing each group's distractors, it, and any distractor."""
