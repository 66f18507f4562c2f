"""Rules that go by the single most probable place: localisation, and yes/no by `map`.

Items come in groups that share a log prior weight. `sizes` counts each group's items.
"""

import math

import numpy as np

from covertly.inference.kernels.evidence import (
    DISTRACTOR,
    NODES,
    TARGET,
    WEIGHTS,
    Item,
    density,
    evidence,
    mass_above,
    mass_below,
    observation,
    slope,
    support,
)
from covertly.inference.native import jit
from covertly.inference.numbers import TINY, Array

_REACH = 13.0  # SDs; keeps relative accuracy down to probabilities near 1e-30
_PANEL = 1.5  # SDs; narrow enough for the maximum of 128 items
_FINEST_PANEL = 1e-4


@jit
def log_none_above(item: Item, log_weights: Array, sizes: Array, target: int) -> float:
    """Log P(no item's weighted likelihood ratio passes 1), with the target in a group, or -1 for none."""
    total = 0.0
    for group in range(len(sizes)):
        x = observation(item, -log_weights[group])
        for role in (DISTRACTOR, TARGET):
            count = 1.0 * (group == target) if role == TARGET else sizes[group] - (group == target)
            if count > 0:
                above = mass_above(item, x, role)
                below = math.log1p(-above) if above < 0.5 else math.log(mass_below(item, x, role) + TINY)
                total += count * below
    return total


@jit
def winners(item: Item, log_weights: Array, sizes: Array) -> Array:
    """Who has the highest posterior, in a row for each group that could hold the target.

    Column h is the chance that a distractor of group h wins, and the last that the target does.
    """
    groups = len(sizes)
    wins = np.zeros((groups, groups + 1))
    low, high = support(item, _REACH)
    top = int(np.argmax(log_weights))
    floor = log_weights[top] + evidence(item, low)
    ceiling = log_weights[top] + evidence(item, high)

    # When targets are less noisy than distractors, each group's evidence has a greatest value, with
    # a singular density. From there down to the next such value, that group's own x is smooth.
    leader = top
    while leader >= 0:
        follower, bottom = -1, floor
        if high == item.highest:
            for group in range(groups):
                peak = log_weights[group] + evidence(item, high)
                if log_weights[group] < log_weights[leader] and peak > bottom:
                    follower, bottom = group, peak
        start = low if bottom == floor and leader == top else observation(item, bottom - log_weights[leader])
        if ceiling > bottom:
            _integrate(item, log_weights, sizes, leader, start, high, wins)
        leader = follower
    return wins


@jit
def _integrate(
    item: Item, log_weights: Array, sizes: Array, leader: int, start: float, stop: float, wins: Array
) -> None:
    """Add the wins whose height is that of a `leader` item between two observations."""
    groups = len(sizes)
    distractor_wins, target_wins, target_loses = np.empty(groups), np.empty(groups), np.empty(groups)
    left = start
    while left < stop:
        width = _PANEL * min(1.0, item.ratio)
        if groups > 1:  # groups of nearly equal weight have sharp features beside the vertex
            width = min(width, max(2 * (left - item.lowest), _FINEST_PANEL))
            width = min(width, max(2 * (item.highest - left) / 3, _FINEST_PANEL))
        width = min(width, stop - left)
        for node in range(len(NODES)):
            x = left + width * NODES[node]
            all_below = width * WEIGHTS[node]
            for group in range(groups):
                gap = log_weights[leader] - log_weights[group]
                own = x if gap == 0 else observation(item, evidence(item, x) + gap)
                below = mass_below(item, own, DISTRACTOR) + TINY
                stretch = 0.0 if own >= item.highest else slope(item, x) / (slope(item, own) + TINY) / below
                distractor_wins[group] = stretch * density(item, own, DISTRACTOR)
                target_wins[group] = stretch * density(item, own, TARGET)
                target_loses[group] = mass_below(item, own, TARGET) / below
                all_below *= below ** sizes[group]
            for target in range(groups):
                wins[target, groups] += all_below * target_wins[target]
                beaten = all_below * target_loses[target]
                for group in range(groups):
                    wins[target, group] += beaten * (sizes[group] - (group == target)) * distractor_wins[group]
        left = stop if width == stop - left else left + width
