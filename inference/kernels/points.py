"""The coordinates in which each task's answers change smoothly, and lattices fine enough for them.

A *point* holds all that the parameters decide. A *layout* holds what the design decides: groups of
items that are equally likely to be the target. It lists the number of groups, whether the first
is the cued item, each group's size, and each item's log share of the prior that the cue leaves.
"""

import math
from typing import Any

import numpy as np

from covertly.inference.kernels.tables import Axis, Table
from covertly.inference.numbers import Array

CERTAIN = 1e30
"""Log odds of a cue that is always right, in any unit."""

_LOG_D_PRIME = Axis(centre=0.5, half_width=4.0, nodes=72)


def layout(log_shares: Array, counts: Any, cued: bool) -> Array:
    """Describe groups of uncued items, after a cued item if there is one."""
    if cued:
        log_shares, counts = np.r_[0.0, log_shares], np.r_[1, counts]
    return np.r_[len(counts), cued, counts, log_shares]


def sizes(items: Array) -> Array:
    """How many items each group of a layout has."""
    return items[2 : 2 + int(items[0])]


def spread(d_prime: Any, log_ratio: Any) -> Any:
    """Roughly the SD of an item's evidence, which is the natural unit for log odds."""
    return np.sqrt(d_prime**2 + 2 * log_ratio**2)


def detection_point(log_d_prime: Any, log_ratio: Any, cue_log_odds: Any, threshold: Any) -> list[Any]:
    """For a yes/no observer who needs a log likelihood ratio above `threshold`."""
    return [log_d_prime, threshold / spread(np.exp(log_d_prime), log_ratio), cue_log_odds, log_ratio]


def detection_table(items: Array, cue_log_odds: float, log_ratio: float) -> Table:
    """Either coordinate is `FREE` if a parameter moves it."""
    groups = int(items[0])
    # A sum over many items is narrow, and unequal noise puts a bound on it.
    sharpness = max(1.0, math.sqrt(sizes(items).sum() / 4)) * (1 if log_ratio == 0 else 2)
    threshold = Axis(0.0, 6.0, round(72 * sharpness))
    axes = (_LOG_D_PRIME, threshold, Axis(0.5, 10.0, 68, cue_log_odds), Axis(0.0, 1.0, 40, log_ratio))
    return Table(items, axes, groups + 1)


def localisation_point(log_d_prime: Any, log_ratio: Any, cue_advantage: Any) -> list[Any]:
    """For an observer whose log prior for the cued place exceeds that of an average other by so much."""
    return [log_d_prime, cue_advantage / spread(np.exp(log_d_prime), log_ratio), log_ratio]


def localisation_table(items: Array, cue_advantage: float, log_ratio: float) -> Table:
    """Either coordinate is `FREE` if a parameter moves it. An advantage can be fixed only at 0 or ±`CERTAIN`."""
    groups = int(items[0])
    advantage = Axis(0.0, 16.0, 320 if log_ratio == 0 else 960, cue_advantage)
    return Table(items, (_LOG_D_PRIME, advantage, Axis(0.0, 1.0, 80, log_ratio)), groups * (groups + 2))
