"""The chance that S = Σ wₙLₙ stays below 1, by inverting its Laplace transform.

That transform is the product of the items' own. It is inverted by Euler summation (Abate and
Whitt 1995), on a window that starts where the mass of S does.
"""

import math

import numpy as np
from numpy.typing import NDArray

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
    support,
    variation,
)
from covertly.inference.native import jit
from covertly.inference.numbers import TINY, Array

_DAMPING = 8.0  # A/2; the inversion's aliasing error is exp(-A)
_AVERAGED = 16  # terms under the binomial taper
_TAPER = np.array([sum(math.comb(_AVERAGED, i) for i in range(k, _AVERAGED + 1)) for k in range(1, _AVERAGED + 1)])
_TAPER = _TAPER / 2.0**_AVERAGED
_REACH = 7.5  # SDs
_OVERSHOOT = 1.7  # windows; an item beyond this settles the answer alone
_PHASE = 11.0  # radians of the fastest term that one panel may span


@jit
def invert(item: Item, log_weights: Array, sizes: Array) -> Array:
    """Rows for no target and for a target in each group.

    The columns are P(S ≤ 1), P(S > 1), and for each the size that its error is proportional to.
    """
    groups = len(sizes)
    result = np.zeros((groups + 1, 4))
    origins, narrowest = _origins(item, log_weights, sizes)
    window, mirrored = 1 - np.sum(origins * sizes), False
    if item.square < 0:
        # Mass piles up at S's greatest value. If that is nearer, look back from it: a negative window.
        peaks = np.exp(np.minimum(log_weights + evidence(item, item.highest), 300.0))
        if np.sum(peaks * sizes) - 1 < window:
            origins, window, narrowest = peaks, 1 - np.sum(peaks * sizes), 1e-14
            mirrored = True
    inside, outside = (1, 0) if mirrored else (0, 1)
    if (-window if mirrored else window) <= narrowest:
        result[:, outside] = 1.0
        result[:, 2:] = 1.0
        return result

    terms = _terms(item, log_weights, sizes, window)
    transforms = np.zeros((groups, 2, terms), np.complex128)
    kept = np.empty((groups, 2))
    for group in range(groups):
        kept[group] = _transform(item, log_weights[group], origins[group], window, transforms[group])
    result[0, 2 + inside] = np.prod(kept[:, DISTRACTOR] ** sizes) + TINY
    result[1:, 2 + inside] = result[0, 2 + inside] * kept[:, TARGET] / (kept[:, DISTRACTOR] + TINY) + TINY

    # Row 1 + g needs every distractor but one of group g: the products before and after g give it.
    before, after = np.empty(groups + 1, np.complex128), np.empty(groups + 1, np.complex128)
    rest = np.empty(groups, np.complex128)
    for term in range(terms):
        before[0] = after[groups] = 1.0
        for group in range(groups):
            rest[group] = _power(transforms[group, DISTRACTOR, term], int(sizes[group]) - 1)
            before[group + 1] = before[group] * rest[group] * transforms[group, DISTRACTOR, term]
        for group in range(groups - 1, -1, -1):
            after[group] = after[group + 1] * rest[group] * transforms[group, DISTRACTOR, term]
        share = 0.5 if term == 0 else 1.0 if term < terms - _AVERAGED else _TAPER[term - terms + _AVERAGED]
        factor = math.exp(_DAMPING) * share * (1 - 2 * (term % 2)) / complex(_DAMPING, math.pi * term)
        for row in range(groups + 1):
            whole = before[groups]
            if row > 0:
                whole = before[row - 1] * rest[row - 1] * transforms[row - 1, TARGET, term] * after[row]
            result[row, inside] += (factor * whole).real
            result[row, outside] += (factor * (1 - whole)).real
            if term == 0:
                result[row, 2 + outside] = abs(1 - whole.real) + 1e-4
    return result


@jit
def _power(base: complex, exponent: int) -> complex:
    result = 1 + 0j
    while exponent:
        if exponent % 2:
            result *= base
        base, exponent = base * base, exponent // 2
    return result


@jit
def _origins(item: Item, log_weights: Array, sizes: Array) -> tuple[Array, float]:
    """A value to take from each item, such that S almost never falls below their total.

    Targets only raise S, so the distractors decide it. The second result is the narrowest window
    that holds any mass that the inversion could resolve.
    """
    weights = np.exp(np.minimum(log_weights, 300.0))
    least = evidence(item, support(item, _REACH)[0])
    # The log's own reach bounds the long lower tail that wL has when targets are the less noisy.
    deviation = max(-least, _REACH * variation(item)) * math.sqrt(np.sum(sizes * weights**2))
    pooled = 1 - deviation / (np.sum(sizes * weights) + TINY)
    if pooled > math.exp(least):
        return weights * pooled, deviation / 4
    return np.exp(np.minimum(log_weights + least, 300.0)), 1e-14


@jit
def _terms(item: Item, log_weights: Array, sizes: Array, window: float) -> int:
    """Enough terms to resolve the sharpest feature that the density of S has in the window."""
    width = variation(item) * math.sqrt(np.sum(sizes * np.exp(2 * log_weights)))
    terms = 14 + int(min(abs(window) / (width + TINY), 30.0))
    if reaches_peak(item):
        # The density of S has a cusp wherever one item is at its peak and the others are near zero.
        nearest = np.min(np.abs(log_weights + evidence(item, item.highest)))
        cusp = 4.0 if item.ratio < 0.7 else 0.0
        terms = 60 + int(cusp / (nearest + 0.005))
    return terms + _AVERAGED


@jit
def _transform(item: Item, log_weight: float, origin: float, window: float, out: NDArray[np.complex128]) -> Array:
    """Fill `out` with E exp(−s·(wL − origin)/window) for both roles, at each term's s.

    Items far beyond the window are left out. Return the mass that is kept, for each role.
    """
    terms = out.shape[1]
    low, high = support(item, _REACH)
    edge = origin + _OVERSHOOT * window
    cut = observation(item, math.log(edge) - log_weight) if edge > 0 else low
    start, stop = (low, min(high, cut)) if window > 0 else (max(low, cut), high)
    positions, masses = _nodes(item, log_weight, abs(window) * _PHASE / (math.pi * terms), start, stop)

    real, imaginary = np.empty(len(positions)), np.empty(len(positions))
    turn_real, turn_imaginary = np.empty(len(positions)), np.empty(len(positions))
    for node in range(len(positions)):
        offset = (positions[node] - origin) / window
        real[node], imaginary[node] = math.exp(-_DAMPING * offset), 0.0
        turn_real[node], turn_imaginary[node] = math.cos(math.pi * offset), -math.sin(math.pi * offset)

    # Scaling the nodes' mass to the known total keeps 1 − transform accurate when it is tiny.
    for role in (DISTRACTOR, TARGET):
        beyond = mass_above(item, stop, role) if window > 0 else mass_below(item, start, role)
        if beyond < 0.5:
            masses[role] *= (1 - beyond) / np.sum(masses[role])

    distractor, target = masses[DISTRACTOR], masses[TARGET]
    for term in range(terms):
        distractor_real = distractor_imaginary = target_real = target_imaginary = 0.0
        for node in range(len(positions)):
            a, b = real[node], imaginary[node]
            distractor_real += distractor[node] * a
            distractor_imaginary += distractor[node] * b
            target_real += target[node] * a
            target_imaginary += target[node] * b
            real[node] = a * turn_real[node] - b * turn_imaginary[node]
            imaginary[node] = a * turn_imaginary[node] + b * turn_real[node]
        out[DISTRACTOR, term] = complex(distractor_real, distractor_imaginary)
        out[TARGET, term] = complex(target_real, target_imaginary)
    return np.array([np.sum(distractor), np.sum(target)])


@jit
def _nodes(item: Item, log_weight: float, step: float, start: float, stop: float) -> tuple[Array, Array]:
    """Values of wL, and their mass in each role, on panels over which wL moves by at most `step`."""
    edges = [start]
    while edges[-1] < stop:
        left = edges[-1]
        level = log_weight + evidence(item, left)
        # Where wL is far below a step its own growth does not matter, until it nears one.
        allowed = min(math.log(math.exp(level) + step), max(level + 3.0, math.log(step) - 14.0))
        reach = observation(item, allowed - log_weight)
        edges.append(min(stop, left + 2.5 * min(1.0, item.ratio), max(reach, left + 1e-9)))

    positions = np.empty((len(edges) - 1) * len(NODES))
    masses = np.empty((2, len(positions)))
    for index in range(len(positions)):
        panel, node = divmod(index, len(NODES))
        width = edges[panel + 1] - edges[panel]
        x = edges[panel] + width * NODES[node]
        positions[index] = math.exp(log_weight + evidence(item, x))
        for role in (DISTRACTOR, TARGET):
            masses[role, index] = width * WEIGHTS[node] * density(item, x, role)
    return positions, masses
