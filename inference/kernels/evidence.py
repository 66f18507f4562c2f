"""The distribution of one item's log likelihood ratio under Gaussian noise.

With unequal noise the ratio is a parabola in the observation x. Folding x about the vertex leaves
one branch on which the ratio rises, so every integral runs over x on that branch.
"""

import math
from typing import NamedTuple

import numpy as np

from covertly.inference.native import jit
from covertly.inference.search.observer import evidence_polynomial

DISTRACTOR, TARGET = 0, 1

_nodes, _weights = np.polynomial.legendre.leggauss(8)
NODES, WEIGHTS = (_nodes + 1) / 2, _weights / 2
"""The Gauss-Legendre rule for one panel from 0 to 1."""

_polynomial = jit(evidence_polynomial)


class Item(NamedTuple):
    d_prime: float
    ratio: float
    constant: float
    linear: float
    square: float
    lowest: float
    highest: float


@jit
def make_item(d_prime: float, log_ratio: float) -> Item:
    constant, linear, square = _polynomial(d_prime, log_ratio)
    lowest = -linear / (2 * square) if square > 0 else -math.inf
    highest = -linear / (2 * square) if square < 0 else math.inf
    return Item(d_prime, math.exp(log_ratio), constant, linear, square, lowest, highest)


@jit
def evidence(item: Item, x: float) -> float:
    return item.constant + x * (item.linear + x * item.square)


@jit
def slope(item: Item, x: float) -> float:
    return item.linear + 2 * item.square * x


@jit
def observation(item: Item, log_likelihood_ratio: float) -> float:
    """The x that gives this evidence, or the vertex if none does."""
    excess = log_likelihood_ratio - item.constant
    discriminant = item.linear**2 + 4 * item.square * excess
    if discriminant <= 0:
        return item.lowest if item.square > 0 else item.highest
    return 2 * excess / (item.linear + math.sqrt(discriminant))


@jit
def support(item: Item, deviations: float) -> tuple[float, float]:
    """The span of x that holds targets and distractors out to so many SDs."""
    reach = max(deviations, item.d_prime + deviations * item.ratio)
    return max(item.lowest, -deviations), min(item.highest, reach)


@jit
def _standardised(item: Item, x: float, role: int) -> tuple[float, float]:
    """The z-scores of x and of its mirror image in the vertex."""
    mirror = -math.inf if item.square == 0 else -item.linear / item.square - x
    if role == DISTRACTOR:
        return x, mirror
    return (x - item.d_prime) / item.ratio, (mirror - item.d_prime) / item.ratio


@jit
def _normal_below(z: float) -> float:
    return 0.0 if z < -39 else 0.5 * math.erfc(-z / math.sqrt(2))


@jit
def density(item: Item, x: float, role: int) -> float:
    z, mirror = _standardised(item, x, role)
    height = math.exp(-0.5 * z * z) + (math.exp(-0.5 * mirror * mirror) if abs(mirror) < 39 else 0.0)
    return height / (math.sqrt(2 * math.pi) * (item.ratio if role == TARGET else 1.0))


@jit
def mass_below(item: Item, x: float, role: int) -> float:
    """P(evidence ≤ the evidence at x)."""
    if x <= item.lowest or x >= item.highest:
        return 0.0 if x <= item.lowest else 1.0
    z, mirror = _standardised(item, x, role)
    if item.square < 0:
        return _normal_below(z) + _normal_below(-mirror)
    return max(_normal_below(z) - _normal_below(mirror), 0.0)


@jit
def mass_above(item: Item, x: float, role: int) -> float:
    """1 − `mass_below`, without losing small values."""
    if x <= item.lowest or x >= item.highest:
        return 1.0 if x <= item.lowest else 0.0
    z, mirror = _standardised(item, x, role)
    if item.square < 0:
        return max(_normal_below(-z) - _normal_below(-mirror), 0.0)
    return _normal_below(-z) + _normal_below(mirror)


@jit
def variation(item: Item) -> float:
    """The SD of a distractor's likelihood ratio, whose mean is 1. It can be infinite, so it is capped."""
    room = max(2 - item.ratio**2, 1e-9)
    log_second_moment = item.d_prime**2 / room - 0.5 * math.log1p(-min((item.ratio**2 - 1) ** 2, 1 - 1e-15))
    return math.sqrt(math.expm1(min(log_second_moment, 50.0)))


@jit
def reaches_peak(item: Item) -> bool:
    """Whether evidence has a greatest value that items often come near. Its density is singular there."""
    return item.square < 0 and density(item, item.highest, TARGET) > 1e-5
