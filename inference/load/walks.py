"""The exact simulator of Dayan's (2008) observer.

Measured from the display that is shown, every display's log-likelihood is linear in six running sums of the noise.
So a step needs six random numbers, and all the trials of a case advance together in vector instructions.
"""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

from covertly.inference.load import fields

MOST_STEPS = 20_000
RIGHT, WRONG, LEANS_RIGHT, LEANS_WRONG = range(4)

_SUMS, _DRIFT, _PRIOR = 6, 6, 7
_LANES = 1024
_F = np.float32

# Nothing here calls compiled code in another file, so numba's own watch on this one keeps its cache fresh.
_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


def tables(values: Mapping[str, Any], load: Any, distractor: Any, knowledge: fields.Knowledge) -> np.ndarray:
    """Cases by displays by coefficients: of the six sums, of the number of steps, and of 1. The target is positive."""
    shape = len(load), len(fields.SIGN), len(fields.UNITS)
    means, sds = (np.broadcast_to(each, shape) for each in fields.moments(np, values))
    shown = np.arange(len(load)), fields.display_number(load, distractor)
    gap, ratio = (means - means[shown][:, None]) / sds, sds[shown][:, None] / sds
    slope = gap * ratio
    columns = [
        *((slope[..., 0] - slope[..., 2]) / np.sqrt(2), slope[..., 1], slope[..., 3]),
        *(slope[..., 4] * np.sqrt(3), slope[..., 7], (1 - ratio[..., 7] ** 2) / 2),
        4 * np.log(ratio[..., 7]) - np.vecdot(gap, gap) / 2,
        fields.log_prior(values, load, knowledge),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=-1).astype(_F)


@_compiled
def _exp(x: Any) -> Any:
    """Good to single precision. A call to the C library's would keep a loop from being vectorised."""
    x = min(max(x, _F(-60)), _F(60))
    whole = np.floor(x * _F(1.442695041) + _F(0.5))
    f = x - whole * _F(0.6931471806)
    series = _F(1) + f * (
        _F(1) + f * (_F(1 / 2) + f * (_F(1 / 6) + f * (_F(1 / 24) + f * (_F(1 / 120) + f * _F(1 / 720)))))
    )
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)


@_compiled
def _advance(table: Any, sums: Any, noise: Any, starts: Any, alive: int, step: int, odds: Any, against: Any) -> None:
    """Take a step, and leave each trial's posterior odds of the right answer in `odds`.

    From each of `starts`, `noise` has a number for each trial: five normal runs, then an exponential one.
    """
    for row in range(_SUMS - 1):
        total, run = sums[row], noise[starts[row] :]
        for i in range(alive):
            total[i] += run[i]
    s0, s1, s2, s3, s4, squares = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    near, far, rest = noise[starts[3] :], noise[starts[4] :], noise[starts[5] :]
    for i in range(alive):  # the large units' other two dimensions add a chi-square, which is twice an exponential
        squares[i] += near[i] * near[i] + far[i] * far[i] + _F(2) * rest[i]
        odds[i] = against[i] = 0
    for display in range(len(table)):
        row = table[display]
        if row[_PRIOR] > -1e20:
            total, base = odds if 2 * display < len(table) else against, row[_PRIOR] + _F(step) * row[_DRIFT]
            c0, c1, c2, c3, c4, c5 = row[0], row[1], row[2], row[3], row[4], row[5]
            for i in range(alive):
                total[i] += _exp(
                    base + c0 * s0[i] + c1 * s1[i] + c2 * s2[i] + c3 * s3[i] + c4 * s4[i] + c5 * squares[i]
                )
    for i in range(alive):
        odds[i] /= against[i]


@_compiled
def decide(tables: Any, threshold: Any, early_stop: Any, counts: Any, rng: Any) -> tuple[Any, Any]:
    """The steps that each trial took, and whether it was right. Case `n` gives the next `counts[n]` trials.

    A trial that is undecided after `MOST_STEPS` is given 0 steps.
    """
    steps, right = np.zeros(counts.sum(), np.int64), np.zeros(counts.sum(), np.bool_)
    sums, noise = np.empty((_SUMS, _LANES), _F), np.empty(_SUMS * _LANES, _F)
    odds, scratch, starts = np.empty(_LANES, _F), np.empty(_LANES, _F), np.arange(_SUMS) * _LANES
    trial, patience, done = np.empty(_LANES, np.int64), np.empty(_LANES), 0
    for case in range(len(tables)):
        bound, rate = threshold[case] / (1 - threshold[case]), max(-np.log1p(-early_stop[case]), 1e-30)
        for first in range(0, counts[case], _LANES):
            alive = min(_LANES, counts[case] - first)
            for i in range(alive):
                trial[i], patience[i], sums[:, i] = done + i, rng.standard_exponential() / rate, 0
            done += alive
            for step in range(1, MOST_STEPS + 1):
                for i in range(alive):
                    for row in range(_SUMS - 1):
                        noise[row * _LANES + i] = rng.standard_normal()
                    noise[(_SUMS - 1) * _LANES + i] = rng.standard_exponential()
                _advance(tables[case], sums, noise, starts, alive, step, odds, scratch)
                for i in range(alive - 1, -1, -1):
                    if odds[i] >= bound or odds[i] * bound <= 1 or patience[i] <= step:
                        steps[trial[i]], right[trial[i]] = step, odds[i] > 1 or (odds[i] == 1 and rng.random() < 0.5)
                        alive -= 1
                        trial[i], patience[i] = trial[alive], patience[alive]
                        for row in range(_SUMS):
                            sums[row, i] = sums[row, alive]
                if not alive:
                    break
            if alive:
                return steps, right
    return steps, right


@_compiled
def tally(tables: Any, thresholds: Any, bin_of_step: Any, pool: Any, rng: Any) -> Any:
    """What undecided trials did at each step, without early stops: cases by thresholds by bins of steps by events.

    Each case runs 1,024 trials under all its thresholds at once. For speed, noise is read from random places in
    `pool`, whose first half is normal and second half exponential. Slow trials are thinned, which leaves hazards alone.
    """
    counts = np.zeros((len(tables), thresholds.shape[1], bin_of_step[-1] + 1, 4), np.uint16)
    sums, peak, starts = np.empty((_SUMS, _LANES), _F), np.empty(_LANES, _F), np.empty(_SUMS, np.int64)
    odds, size, half = np.empty(_LANES, _F), np.empty(_LANES, _F), len(pool) // 2
    for case in range(len(tables)):
        bounds = (thresholds[case] / (1 - thresholds[case])).astype(_F)
        alive, highest, sums[:], peak[:] = _LANES, bounds.max(), 0, 0
        for step in range(1, len(bin_of_step) + 1):
            for row in range(_SUMS):
                starts[row] = int(rng.random() * (half - _LANES)) + half * (row == _SUMS - 1)
            padded = (alive + 63) // 64 * 64  # whole vectors are faster than a remainder
            _advance(tables[case], sums, pool, starts, padded, step, odds, size)
            peak[alive:padded] = 1e30
            for i in range(padded):
                size[i] = max(odds[i], _F(1) / odds[i])
            for level in range(len(bounds)):
                bound, waiting, ahead, crossed, right = bounds[level], _F(0), _F(0), _F(0), _F(0)
                for i in range(padded):
                    live = _F(1) if peak[i] < bound else _F(0)
                    over, side = live if size[i] >= bound else _F(0), _F(1) if odds[i] > _F(1) else _F(0)
                    waiting, ahead, crossed, right = (
                        waiting + live,
                        ahead + live * side,
                        crossed + over,
                        right + over * side,
                    )
                events = counts[case, level, bin_of_step[step - 1]]
                events[RIGHT] += int(right)
                events[WRONG] += int(crossed - right)
                events[LEANS_RIGHT] += int(ahead - right)
                events[LEANS_WRONG] += int(waiting - ahead - crossed + right)
            for i in range(padded):
                peak[i] = max(peak[i], size[i])
            if step % 4 == 0:
                for i in range(alive - 1, -1, -1):
                    if peak[i] >= highest:
                        alive -= 1
                        peak[i] = peak[alive]
                        for row in range(_SUMS):
                            sums[row, i] = sums[row, alive]
                alive = min(alive, _LANES * 16 // step)
                if not alive:
                    break
    return counts
