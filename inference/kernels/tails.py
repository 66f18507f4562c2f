"""Probabilities of the optimal yes/no rule that are too small for the Laplace inversion to resolve.

They come from the saddlepoint approximation (Barndorff-Nielsen's r*), which gives their order of
magnitude. That keeps a log-likelihood finite and sloping the right way.
"""

import math

import numpy as np

from covertly.inference.kernels.evidence import (
    DISTRACTOR,
    TARGET,
    Item,
    density,
    evidence,
    observation,
    support,
    variation,
)
from covertly.inference.kernels.maximum import log_none_above
from covertly.inference.native import jit
from covertly.inference.numbers import TINY, Array

_REACH = 30.0  # SDs
_POINTS = 160


@jit
def tail(item: Item, log_weights: Array, sizes: Array, target: int, upper: bool) -> float:
    """P(S > 1) if `upper`, else P(S ≤ 1), with the target in a group, or -1 for none."""
    log_bounds = np.zeros(len(sizes))
    if upper:  # one item is enough if it fills the room that the others usually leave
        weights = np.exp(np.minimum(log_weights, 300.0))
        total = np.sum(sizes * weights) + TINY
        usual = 1 / math.sqrt(1 + variation(item) ** 2 * np.sum(sizes * (weights / total) ** 2))
        log_bounds = np.log(np.maximum(1 - usual * (total - weights), 1e-9))
    log_none = log_none_above(item, log_weights - log_bounds, sizes, target)
    # Given that no item settles the answer alone, each is bounded, so it can be tilted either way.
    together = 0.0
    if log_none > math.log(TINY):
        together = math.exp(log_none) * _bounded_tail(item, log_weights, log_bounds, sizes, target, upper)
    return together - math.expm1(log_none) if upper else together


@jit
def _bounded_tail(item: Item, log_weights: Array, log_bounds: Array, sizes: Array, target: int, upper: bool) -> float:
    kinds = len(sizes) + 1  # each group's distractors, then the target
    counts = np.zeros(kinds)
    values, log_masses = np.zeros((kinds, _POINTS)), np.zeros((kinds, _POINTS))
    low, high = support(item, _REACH)
    least = most = 0.0
    for kind in range(kinds):
        role, group = (DISTRACTOR, kind) if kind < len(sizes) else (TARGET, target)
        counts[kind] = sizes[group] - (group == target) if role == DISTRACTOR else 1.0 * (target >= 0)
        if counts[kind] == 0:
            continue
        stop = min(high, observation(item, log_bounds[group] - log_weights[group]))
        if stop <= low:
            return 1.0 if upper else 0.0
        for point in range(_POINTS):
            # Points crowd towards both ends, where the far tails are decided.
            angle = math.pi * (point + 0.5) / _POINTS
            x = low + (stop - low) * (1 - math.cos(angle)) / 2
            values[kind, point] = math.exp(log_weights[group] + evidence(item, x))
            log_masses[kind, point] = math.log(density(item, x, role) * math.sin(angle) + TINY)
        log_masses[kind] -= math.log(np.sum(np.exp(log_masses[kind])))
        least += counts[kind] * values[kind, 0]
        most += counts[kind] * values[kind, -1]
    if least >= 1 or most <= 1:
        return 1.0 * ((least >= 1) == upper)

    tilt = _saddlepoint(values, log_masses, counts)
    cumulant, _, variance = _cumulants(values, log_masses, counts, tilt)
    distance = math.copysign(math.sqrt(max(2 * (tilt - cumulant), 1e-12)), tilt)
    z = distance + math.log(max(tilt * math.sqrt(variance) / distance, 1e-3)) / distance
    return 0.5 * math.erfc((z if upper else -z) / math.sqrt(2))


@jit
def _saddlepoint(values: Array, log_masses: Array, counts: Array) -> float:
    """The tilt that moves the mean of S to 1: Newton's method, kept inside a bracket."""
    below, above, tilt = -math.inf, math.inf, 0.0
    for _ in range(100):
        _, mean, variance = _cumulants(values, log_masses, counts, tilt)
        if abs(mean - 1) < 1e-5 * math.sqrt(variance):
            break
        below, above = (tilt, above) if mean < 1 else (below, tilt)
        limit = 10 + 4 * abs(tilt)
        tilt += max(-limit, min(limit, -math.log(mean + TINY) * (mean + TINY) / (variance + TINY)))
        if not below < tilt < above:
            tilt = (below + above) / 2
    return tilt


@jit
def _cumulants(values: Array, log_masses: Array, counts: Array, tilt: float) -> tuple[float, float, float]:
    """log E exp(tilt·S), and the mean and variance of S under that tilt."""
    cumulant = mean = variance = 0.0
    for kind in range(len(counts)):
        if counts[kind] == 0:
            continue
        top, centre = -math.inf, 0.0
        for point in range(_POINTS):
            height = log_masses[kind, point] + tilt * values[kind, point]
            if height > top:
                top, centre = height, values[kind, point]
        total = first = second = 0.0
        for point in range(_POINTS):
            mass = math.exp(max(log_masses[kind, point] + tilt * values[kind, point] - top, -700.0))
            offset = values[kind, point] - centre
            total, first, second = total + mass, first + mass * offset, second + mass * offset**2
        cumulant += counts[kind] * (top + math.log(total))
        mean += counts[kind] * (centre + first / total)
        variance += counts[kind] * max(second / total - (first / total) ** 2, 0.0)
    return cumulant, mean, variance
