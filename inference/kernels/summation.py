"""The optimal yes/no rule: the answer is yes when S = Σ wₙLₙ passes 1."""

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
    reaches_peak,
)
from covertly.inference.kernels.laplace import invert
from covertly.inference.kernels.maximum import log_none_above
from covertly.inference.kernels.tails import tail
from covertly.inference.native import jit
from covertly.inference.numbers import TINY, Array

NO, YES, SCALE = 0, 1, 2

_RESOLVED = 1e-6  # the inversion is trusted for probabilities above this share of their scale
_REACH = 9.0  # SDs


@jit
def answer_chances(item: Item, log_weights: Array, sizes: Array, floor: float) -> Array:
    """P(no) and P(yes), in rows for no target and for a target in each group. Far below `floor` they may be 0."""
    live = np.sum(sizes * (log_weights > -1e6))
    if live <= 1:
        return _one_item(item, log_weights, sizes)
    if live == 2 and np.sum(sizes) == 2 and reaches_peak(item):
        return _two_items(item, log_weights)

    if floor >= _RESOLVED:
        # S passes 1 only if some item's ratio passes 1 / Σw, and stays under only if some item's does.
        top, items = np.max(log_weights), np.sum(sizes)
        x = observation(item, -top - math.log(np.sum(sizes * np.exp(log_weights - top))))
        for sure, doubt in ((NO, mass_above(item, x, TARGET)), (YES, mass_below(item, x, DISTRACTOR))):
            if items * doubt < floor / 1000:
                result = np.zeros((len(sizes) + 1, 2))
                result[:, sure] = 1
                return result

    result = invert(item, log_weights, sizes)
    for row in range(len(result)):
        rare = YES if result[row, YES] < result[row, NO] else NO
        chance, limit = max(result[row, rare], TINY), _RESOLVED * result[row, SCALE + rare]
        # Over the decade below its limit, the inversion hands over to the saddlepoint.
        trust = min(1.0, 1 + math.log10(max(chance / limit, 0.1)))
        if trust < 1 and floor < _RESOLVED:
            approximate = min(tail(item, log_weights, sizes, row - 1, rare == YES), max(chance, limit / 10))
            chance = chance**trust * approximate ** (1 - trust)
        result[row, rare], result[row, 1 - rare] = chance, 1 - chance
    return result


@jit
def _one_item(item: Item, log_weights: Array, sizes: Array) -> Array:
    """The sum of one item is its maximum, which has a closed form."""
    result = np.empty((len(sizes) + 1, 2))
    for row in range(len(result)):
        log_no = log_none_above(item, log_weights, sizes, row - 1)
        result[row, NO], result[row, YES] = math.exp(log_no), -math.expm1(log_no)
    return result


@jit
def _two_items(item: Item, log_weights: Array) -> Array:
    """Integrate over the lighter item directly: two singular densities would make the inversion ring."""
    light = 0 if log_weights[0] <= log_weights[-1] else 1
    heavy = len(log_weights) - 1 - light
    # Below `start` even the heavy item's peak leaves S under 1. Above `stop` the light one passes it alone.
    room = -math.expm1(min(log_weights[heavy] + evidence(item, item.highest), 0.0))
    stop = observation(item, -log_weights[light])
    start = observation(item, math.log(room) - log_weights[light]) if room > 0 else -_REACH
    start = min(stop, max(start, -_REACH))

    result = np.empty((len(log_weights) + 1, 2))
    for row in range(len(result)):
        role = TARGET if row == light + 1 else DISTRACTOR
        result[row, NO], result[row, YES] = mass_below(item, start, role), mass_above(item, stop, role)
    panels = 4 + int((stop - start) / (2 * item.ratio))
    for index in range(panels * len(NODES)):
        panel, node = divmod(index, len(NODES))
        angle = math.pi * (panel + NODES[node]) / panels  # crowds the nodes at both singular ends
        x = start + (stop - start) * (1 - math.cos(angle)) / 2
        width = (stop - start) * math.sin(angle) * math.pi / 2 * WEIGHTS[node] / panels
        room = max(-math.expm1(min(log_weights[light] + evidence(item, x), 0.0)), TINY)
        other = observation(item, math.log(room) - log_weights[heavy])
        for row in range(len(result)):
            mass = width * density(item, x, TARGET if row == light + 1 else DISTRACTOR)
            role = TARGET if row not in (0, light + 1) else DISTRACTOR
            result[row, NO] += mass * mass_below(item, other, role)
            result[row, YES] += mass * mass_above(item, other, role)
    return result
