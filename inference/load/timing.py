"""The joint density of a choice and its reaction time, with derivatives.

An emulator gives, for an observer still undecided at step t, the chances a± of crossing each bound and ℓ± of leaning
each way otherwise. With r = 1 − a₊ − a₋ and early stops at rate h, the rest is exact:

    P(t, ±) = [a±(t) + h·r(t)·ℓ±(t)] · Π_{u<t} (1 − h)·r(u)
    p(RT, ±) = (1 − contaminant) · Σ_t P(t, ±) · Normal(RT; non_decision + t·step, sd) + contaminant · stray(RT) / 2

A *point* is a condition's features, then its `TIMING`. A row of `cells` is a condition, its network, a distractor, and
where its run of trials ends; a condition's cells are neighbours. A row of `trials` is a time and an outcome.
"""

import math
from typing import Any

import numpy as np
from numba import carray, types

from covertly.inference.entries import Entry
from covertly.inference.load import emulators
from covertly.inference.load.emulators import CURVES, DEPTH, FEATURES, OUTPUTS, SPLINES, WIDTH
from covertly.inference.native import jit, pointer
from covertly.inference.numbers import TINY

TIMING = ("early_stop", "step", "non_decision", "non_decision_sd", "contaminant")
CONDITION, NETWORK, DISTRACTOR, END = range(4)
ERROR, CORRECT, LATE = range(3)
"""A late trial's time is its deadline."""

LONGEST_RT, STRAY_MEAN, STRAY_FLAT = 60.0, 1.0, 0.15
"""A contaminant's time is exponential, but for a share that is uniform up to `LONGEST_RT`."""

_AXES = FEATURES + len(TIMING)
_REACH = 6.0  # SDs of the non-decision time, beyond which a step adds nothing
_LEVEL, _MOST_STEPS = 1024, 100_000  # the curves are held level from the first
_SIZES = np.array([FEATURES, *[WIDTH] * DEPTH, OUTPUTS])
_STARTS = np.r_[0, np.cumsum((_SIZES[:-1] + 1) * _SIZES[1:])]
_WEIGHTS = int(_STARTS[-1])
_BASIS = np.ascontiguousarray(emulators.basis(np.arange(1, _LEVEL + 1)).T)
_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))

# Rows of the array that holds something for each step. A cotangent follows each of the first three at `_PULL`.
_WAITING, _PULL, _UP, _DOWN, _LEAN, _STAY, _BELL = 2, 3, 6, 7, 8, 9, 10
# Rows of the array that holds something for each trial.
_FIRST, _SIZE, _START, _HEIGHT, _FACTOR, _DECAY = range(6)
_U = np.uint64  # an index that cannot be negative needs no check, which would keep its loop from being vectorised


def log_densities(points: Any, networks: Any, cells: Any, trials: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trial's log density, each condition's total, and that total's gradient in its point."""
    points, networks, trials = (np.ascontiguousarray(each, float) for each in (points, networks, trials))
    cells = np.ascontiguousarray(cells, np.int64)
    each, totals, slopes = np.empty(len(trials)), np.zeros(len(points)), np.zeros(points.shape)
    ENTRY.compiled.ctypes(
        *(array.ctypes.data for array in (points, networks, cells, trials, each, totals, slopes)), len(cells)
    )
    return each, totals, slopes


@jit
def _exp(x: float) -> float:
    """Good to 14 digits between ±600, and level beyond. A call to the C library's could not be vectorised."""
    x = min(max(x, -600.0), 600.0)
    whole = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, series = x - whole * math.log(2), 0.0
    for coefficient in _SERIES:
        series = series * rest + coefficient
    return series * np.int64((np.int64(np.int32(whole)) + 1023) << 52).view(np.float64)


@jit
def _forward(weights: Any, signal: Any, gain: Any) -> None:
    """Fill in `signal`, which has a row for each layer, from its first. `gain` is the slope of each SiLU."""
    for layer in range(DEPTH + 1):
        before, after, given, out = _SIZES[layer], _SIZES[layer + 1], signal[layer], signal[layer + 1]
        biases = weights[_STARTS[layer] + before * after :]
        for j in range(after):
            out[j] = biases[j]
        for i in range(0, before, 4):
            at = _STARTS[layer] + i * after
            a, b, c, d = _U(at), _U(at + after), _U(at + 2 * after), _U(at + 3 * after)
            p, q, r, s = given[i], given[i + 1], given[i + 2], given[i + 3]
            for j in range(_U(after)):
                out[j] += p * weights[a + j] + q * weights[b + j] + r * weights[c + j] + s * weights[d + j]
        if layer < DEPTH:
            slope = gain[layer + 1]
            for j in range(after):
                gate = 1 / (1 + _exp(-out[j]))
                out[j] *= gate
                slope[j] = gate + out[j] * (1 - gate)


@jit
def _backward(weights: Any, pull: Any, gain: Any) -> None:
    """Fill in `pull`, the cotangent of each layer, from its last."""
    for layer in range(DEPTH, -1, -1):
        after, given, out = _SIZES[layer + 1], pull[layer + 1], pull[layer]
        for i in range(0, _SIZES[layer], 4):
            at = _STARTS[layer] + i * after
            a, b, c, d = _U(at), _U(at + after), _U(at + 2 * after), _U(at + 3 * after)
            p = q = r = s = 0.0
            for j in range(_U(after)):
                p, q = p + weights[a + j] * given[j], q + weights[b + j] * given[j]
                r, s = r + weights[c + j] * given[j], s + weights[d + j] * given[j]
            out[i], out[i + 1], out[i + 2], out[i + 3] = p, q, r, s
        for i in range(_SIZES[layer]):
            out[i] *= gain[layer, i]


@jit
def _stopping(coefficients: Any, early: float, count: int, work: Any) -> None:
    """The chance of an error, of a correct answer, and of still waiting, at each of so many steps."""
    curved = min(count + 1, _LEVEL)
    for curve in range(CURVES):
        odds = work[_UP + curve]
        for t in range(curved):
            odds[t] = 0
        for spline in range(SPLINES):
            coefficient = coefficients[curve * SPLINES + spline]
            for t in range(curved):
                odds[t] += coefficient * _BASIS[spline, t]
        for t in range(curved):
            odds[t] = _exp(min(max(odds[t], -200.0), 200.0))
        for t in range(curved, count + 1):
            odds[t] = odds[curved - 1]
    waiting = 1.0
    for t in range(count + 1):
        stay, lean = 1 / (1 + work[_UP, t] + work[_DOWN, t]), work[_LEAN, t] / (1 + work[_LEAN, t])
        up, down = work[_UP, t] * stay, work[_DOWN, t] * stay
        work[_UP, t], work[_DOWN, t], work[_STAY, t], work[_LEAN, t] = up, down, stay, lean
        work[ERROR, t] = waiting * (down + early * stay * (1 - lean))
        work[CORRECT, t] = waiting * (up + early * stay * lean)
        work[_WAITING, t] = waiting
        work[_PULL + ERROR, t] = work[_PULL + CORRECT, t] = work[_PULL + _WAITING, t] = 0
        waiting = waiting * (1 - early) * stay if waiting > 1e-100 else 0.0


@jit
def _stopping_back(pull: Any, early: float, count: int, work: Any) -> float:
    """Add the coefficients' cotangents to `pull`, and return the early stop's. The curves' replace them in `work`."""
    later, slope = 0.0, 0.0
    for t in range(count, -1, -1):
        up, down, stay, lean, waiting = work[_UP, t], work[_DOWN, t], work[_STAY, t], work[_LEAN, t], work[_WAITING, t]
        right, wrong = work[_PULL + CORRECT, t], work[_PULL + ERROR, t]
        hasty = right * lean + wrong * (1 - lean)
        mean = right * up + wrong * down + stay * (early * hasty + (1 - early) * later)
        slope += waiting * stay * (hasty - later)
        work[_UP, t], work[_DOWN, t] = waiting * up * (right - mean), waiting * down * (wrong - mean)
        work[_LEAN, t] = waiting * early * stay * (right - wrong) * lean * (1 - lean)
        later = mean + work[_PULL + _WAITING, t]
    curved = min(count + 1, _LEVEL)
    for curve in range(CURVES):
        given = work[_UP + curve]
        for t in range(curved, count + 1):
            given[curved - 1] += given[t]
        for spline in range(SPLINES):
            total = 0.0
            for t in range(curved):
                total += given[t] * _BASIS[spline, t]
            pull[curve * SPLINES + spline] += total
    return slope


@jit
def _windows(trials: Any, timing: Any, count: int, windows: Any) -> None:
    """For each trial: the steps within reach of its time, and how the bell of non-decision times starts there."""
    step, delay, sd = timing[1], timing[2], timing[3]
    stride, firsts, sizes, starts = step / sd, windows[_FIRST], windows[_SIZE], windows[_START]
    heights, factors, decays = windows[_HEIGHT], windows[_FACTOR], windows[_DECAY]
    for n in range(len(trials)):
        centre = (trials[n, 0] - delay) / step - 1  # entry t is step t + 1
        first = min(max(np.ceil(centre - _REACH / stride), 0.0), count)
        sizes[n] = max(min(np.floor(centre + _REACH / stride) + 1, count) - first, 0.0)
        firsts[n], starts[n], decays[n] = first, (centre - first) * stride, -trials[n, 0] / STRAY_MEAN
    for n in range(len(trials)):
        heights[n] = _exp(-starts[n] * starts[n] / 2) / (sd * math.sqrt(2 * math.pi))
    for n in range(len(trials)):
        factors[n] = _exp(stride * (starts[n] - stride / 2))
    for n in range(len(trials)):
        decays[n] = _exp(decays[n])


@jit
def _times(trials: Any, timing: Any, windows: Any, work: Any, each: Any, slopes: Any) -> float:
    """Sum some trials' log densities. Add to the steps' cotangents in `work`, and to the `slopes` of `timing`."""
    step, sd, share = timing[1], timing[3], timing[4]
    stride, total = step / sd, 0.0
    squeeze, height = math.exp(-stride * stride), 1 / (sd * math.sqrt(2 * math.pi))
    by_step = by_delay = by_sd = by_share = 0.0
    for n in range(len(trials)):
        outcome, first, size = int(trials[n, 1]), int(windows[_FIRST, n]), int(windows[_SIZE, n])
        start, decay = windows[_START, n], windows[_DECAY, n]
        # Sums over steps of the density, and of its slope in the mean, that times j, and its slope in log sd.
        chance = shift = stretch = widen = 0.0
        if outcome == LATE:
            stray = (1 - STRAY_FLAT) * decay + STRAY_FLAT * (1 - trials[n, 0] / LONGEST_RT)
            chance = work[_WAITING, first + size]
            for j in range(size):
                z, mass = start - j * stride, work[ERROR, first + j] + work[CORRECT, first + j]
                work[_BELL, j] = math.erfc(z / math.sqrt(2)) / 2
                slope = mass * height * math.exp(-z * z / 2)
                chance, shift = chance + mass * work[_BELL, j], shift + slope
                stretch, widen = stretch + slope * j, widen + slope * z * sd
        else:
            stray = ((1 - STRAY_FLAT) * decay / STRAY_MEAN + STRAY_FLAT / LONGEST_RT) / 2
            bell, factor = windows[_HEIGHT, n], windows[_FACTOR, n]
            z, second, row, at = start, 0.0, _U(outcome), _U(first)
            for u in range(_U(size)):  # each height of the bell follows from the last, with no exponential
                work[_BELL, u], term = bell, bell * work[row, at + u]
                chance, shift, second = chance + term, shift + term * z, second + term * z * z
                bell, factor, z = bell * factor, factor * squeeze, z - stride
            shift, stretch, widen = shift / sd, (start * shift - second) / step, second - chance
        each[n] = density = (1 - share) * chance + share * stray + TINY
        pull = (1 - share) / density
        by_step, by_delay = by_step + pull * (stretch + (first + 1) * shift), by_delay + pull * shift
        by_sd, by_share = by_sd + pull * widen / sd, by_share + (stray - chance) / density
        for kind in range(_WAITING):
            if outcome in (kind, LATE):
                row, at = _U(_PULL + kind), _U(first)
                for u in range(_U(size)):
                    work[row, at + u] += pull * work[_BELL, u]
        if outcome == LATE:
            work[_PULL + _WAITING, first + size] += pull
    for axis, slope in enumerate((by_step, by_delay, by_sd, by_share), 1):
        slopes[axis] += slope
    for n in range(len(trials)):
        each[n] = math.log(each[n])
        total += each[n]
    return total


def _log_densities(
    points_at: int,
    networks_at: int,
    cells_at: int,
    trials_at: int,
    each_at: int,
    totals_at: int,
    slopes_at: int,
    n: int,
) -> None:
    cells = carray(pointer(cells_at), (n, END + 1), np.int64)
    conditions, rows = cells[n - 1, CONDITION] + 1, cells[n - 1, END]
    points = carray(pointer(points_at), (conditions, _AXES), np.float64)
    slopes = carray(pointer(slopes_at), (conditions, _AXES), np.float64)
    totals, each = carray(pointer(totals_at), conditions, np.float64), carray(pointer(each_at), rows, np.float64)
    trials = carray(pointer(trials_at), (rows, 2), np.float64)
    shape = DEPTH + 2, max(WIDTH, OUTPUTS)
    signal, gain, pull, work = np.empty(shape), np.ones(shape), np.empty(shape), np.empty((_BELL + 1, 256))
    windows = np.empty((_DECAY + 1, 256))

    begin = 0
    for cell in range(n):
        condition, end = cells[cell, CONDITION], cells[cell, END]
        weights = carray(pointer(networks_at + 8 * _WEIGHTS * cells[cell, NETWORK]), _WEIGHTS, np.float64)
        timing, timing_slopes = points[condition, FEATURES:], slopes[condition, FEATURES:]
        if cell == 0 or cells[cell - 1, CONDITION] != condition:
            for axis in range(FEATURES):
                signal[0, axis] = points[condition, axis]
            _forward(weights, signal, gain)
            pull[DEPTH + 1] = 0
        slowest = 0.0
        for row in range(begin, end):
            slowest = max(slowest, trials[row, 0])
        needed = (slowest - timing[2] + _REACH * timing[3]) / timing[1] + 1
        if not (needed < _MOST_STEPS and timing[1] > 0 and timing[3] > 0):  # NaN too, which must not become an index
            totals[condition], each[begin:end] = np.nan, np.nan
        else:
            count, own = int(max(needed, 0)), cells[cell, DISTRACTOR] * CURVES * SPLINES
            if count >= work.shape[1]:
                work = np.empty((_BELL + 1, count + 1))
            if end - begin > windows.shape[1]:
                windows = np.empty((_DECAY + 1, end - begin))
            _stopping(signal[DEPTH + 1, own:], timing[0], count, work)
            _windows(trials[begin:end], timing, count, windows)
            totals[condition] += _times(trials[begin:end], timing, windows, work, each[begin:end], timing_slopes)
            timing_slopes[0] += _stopping_back(pull[DEPTH + 1, own:], timing[0], count, work)
        if cell == n - 1 or cells[cell + 1, CONDITION] != condition:
            _backward(weights, pull, gain)
            for axis in range(FEATURES):
                slopes[condition, axis] = pull[0, axis]
        begin = end


ENTRY = Entry(_log_densities, *[types.int64] * 8)
