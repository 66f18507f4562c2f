"""Make a kernel cheap and differentiable by cubic interpolation on a lattice that fills as it is used.

Each box of the lattice is checked against the kernel the first time that a point falls in it. A box
that fails is never interpolated: there, and off the lattice, the kernel itself gives the value, and
finite differences the gradient. So a result never depends on what was asked before.
"""

import math
from typing import Any

import numpy as np
from numba import carray

from covertly.inference.native import call, fence, inline, jit, pointer
from covertly.inference.numbers import Array

TOLERANCE = 1e-4
"""The largest error in a probability that a box may show at its test points."""

UNSEEN, SMOOTH, ROUGH = 0, 1, 2
_STEP = 1e-6

# Where a box is tested, along its even and odd axes. The error peaks mid-box, and the second point catches errors
# of two axes that cancel there. A steep box gets the rest too. A cliff can hide between any test points.
_TEST_POINTS = np.array([(0.5, 0.5), (0.5, 0.05), *((a, b) for a in (0.05, 0.25, 0.75, 0.95) for b in (0.2, 0.5, 0.8))])
_STEEP, _CLIFF = 5.0, 13.0  # in log odds, across a stencil

# Columns of a table's description, which has a row for each axis.
CENTRE, HALF_WIDTH, NODES, PINNED = range(4)


@inline
def to_lattice(value: float, centre: float, half_width: float, nodes: float) -> tuple[float, float]:
    """A coordinate's position in node numbers, and the derivative of that."""
    scaled = (value - centre) / half_width
    shrink = 1 / math.sqrt(1 + scaled * scaled)
    return 0.5 * (nodes * (1 + scaled * shrink) - 1), 0.5 * nodes * shrink**3 / half_width


@inline
def from_lattice(position: float, centre: float, half_width: float, nodes: float) -> float:
    bounded = (2 * position + 1) / nodes - 1
    return centre + half_width * bounded / math.sqrt(1 - bounded * bounded)


@inline
def set_weights(weights: Array, axis: int, t: float, stretch: float) -> None:
    """Lagrange weights of the nodes at -1, 0, 1 and 2 for a point t, then those of the derivative."""
    a, b, c = t + 1, t - 1, t - 2
    weights[axis, 0], weights[axis, 1] = -t * b * c / 6, a * b * c / 2
    weights[axis, 2], weights[axis, 3] = -a * t * c / 2, a * t * b / 6
    weights[axis, 4] = -stretch * (t * b + t * c + b * c) / 6
    weights[axis, 5] = stretch * (a * b + a * c + b * c) / 2
    weights[axis, 6] = -stretch * (a * t + a * c + t * c) / 2
    weights[axis, 7] = stretch * (a * t + a * b + t * b) / 6


@inline
def interpolate(values: Any, corner: int, lines: Any, weights: Any, dimensions: int, work: Any) -> None:
    """Leave a value in `work[0]` and its derivatives after it, by summing over one axis at a time.

    `lines` holds the offsets of the stencil's runs of four along the first axis. `weights` has eight
    numbers for each axis.
    """
    count = 1 << (2 * dimensions - 2)
    for line in range(count):
        at = corner + lines[line]
        a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
        work[8 * line] = weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d
        work[8 * line + 1] = weights[4] * a + weights[5] * b + weights[6] * c + weights[7] * d
    for axis in range(1, dimensions):
        count >>= 2
        w = 8 * axis
        for line in range(count):
            for part in range(axis, -1, -1):
                at = 32 * line + part
                a, b, c, d = work[at], work[at + 8], work[at + 16], work[at + 24]
                work[8 * line + part] = weights[w] * a + weights[w + 1] * b + weights[w + 2] * c + weights[w + 3] * d
            work[8 * line + axis + 1] = (
                weights[w + 4] * a + weights[w + 5] * b + weights[w + 6] * c + weights[w + 7] * d
            )


@jit
def differentiate(kernel: int, point: Array, layout: int, free: Any, out: Array) -> None:
    """Fill the first row of `out` with the kernel's values, and one more row for each free axis."""
    call(kernel, (point, layout, out[0]))
    for row in range(len(free)):
        middle = point[free[row]]
        step = _STEP * max(1.0, abs(middle))
        point[free[row]] = middle + step
        call(kernel, (point, layout, out[row + 1]))
        point[free[row]] = middle
        for output in range(out.shape[1]):
            out[row + 1, output] = (out[row + 1, output] - out[0, output]) / step


@jit
def fill_and_check(
    kernel: int, layout: int, axes: Array, free: Any, lines: Any, memory: int, size: int, outputs: int, corner: int
) -> int:
    """Compute the nodes around the box whose stencil starts at `corner`, and say whether it is smooth.

    Two threads may do this at once: they write the same numbers.
    """
    values = carray(pointer(memory), (outputs, size), np.float32)
    filled = carray(pointer(memory + (4 * outputs + 1) * size), size, np.uint8)
    point, exact = axes[:, PINNED].copy(), np.empty(outputs)
    for line in range(1 << (2 * len(free) - 2)):
        for node in range(corner + lines[line], corner + lines[line] + 4):
            if not filled[node]:
                _place(point, axes, free, node, 0.0, 0.0)
                call(kernel, (point, layout, exact))
                for output in range(outputs):
                    values[output, node] = exact[output]
                fence()
                filled[node] = 1
    fence()

    rise = _steepest(values, lines, len(free), corner)
    if rise > _CLIFF:
        return ROUGH
    weights, work = np.empty((len(free), 8)), np.empty(8 << (2 * len(free) - 2))
    for test in range(len(_TEST_POINTS) if rise > _STEEP else 2):
        even, odd = _TEST_POINTS[test, 0], _TEST_POINTS[test, 1]
        for row in range(len(free)):
            set_weights(weights, row, odd if row % 2 else even, 0.0)
        _place(point, axes, free, corner, 1 + even, 1 + odd)
        call(kernel, (point, layout, exact))
        for output in range(outputs):
            interpolate(values[output], corner, lines, weights.ravel(), len(free), work)
            if not abs(work[0] - exact[output]) <= _allowed_error(
                exact[output], carray(pointer(layout), 1, np.float64)[0]
            ):
                return ROUGH
    return SMOOTH


@jit
def _steepest(values: Any, lines: Any, dimensions: int, corner: int) -> float:
    """The widest range of any output over a stencil, among those that reach probabilities that matter."""
    rise = 0.0
    for output in range(len(values)):
        low, high = math.inf, -math.inf
        for line in range(1 << (2 * dimensions - 2)):
            for node in range(corner + lines[line], corner + lines[line] + 4):
                low, high = min(low, values[output, node]), max(high, values[output, node])
        if high > -9 and low < 9:
            rise = max(rise, high - low)
    return rise


@jit
def _place(point: Array, axes: Array, free: Any, node: int, even_shift: float, odd_shift: float) -> None:
    for row in range(len(free)):
        axis = axes[free[row]]
        node, position = divmod(node, int(axis[NODES]))
        shift = odd_shift if row % 2 else even_shift
        point[free[row]] = from_lattice(position + shift, axis[CENTRE], axis[HALF_WIDTH], axis[NODES])


@jit
def _allowed_error(log_odds: float, floor: float) -> float:
    """In log odds: the tolerance, and 1% of a small probability until that nears 1e-4 or the floor."""
    variance = 1 / (2 + 2 * math.cosh(min(abs(log_odds), 50.0)))
    relative = 0.01 + 0.1 * max(abs(log_odds) - 9, 0.0) + min(10 * floor / variance, 2.0)
    return min(TOLERANCE / variance, relative)
