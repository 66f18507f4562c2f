"""Arithmetic that every observer shares. `xp` is `numpy` or `pytensor.tensor`."""

from typing import Any

import numpy as np

NEVER = -1e9
"""Stands for the log of zero. It outweighs any evidence, and unlike -inf it can be differentiated."""

SMALLEST_D_PRIME = 1e-6
"""A signal of zero is taken as the limit of a small one, which breaks ties between places fairly."""


def evidence_polynomial(d_prime: Any, log_ratio: Any) -> tuple[Any, Any, Any]:
    """Constant, linear and square terms of log N(x; d′, ratio²) − log N(x; 0, 1).

    This is an item's log likelihood ratio, for an observation x in units of the distractors' SD.
    """
    extra_precision = np.expm1(-2 * log_ratio)
    linear = d_prime * (1 + extra_precision)
    return -log_ratio - 0.5 * d_prime * linear, linear, -0.5 * extra_precision


def with_lapses(attentive: Any, lapse: Any, guesses: Any) -> Any:
    """The chance of an answer, from those of an observer who attends and of one who guesses."""
    return attentive + lapse * (guesses - attentive)


def log_sum_exp(xp: Any, values: Any) -> Any:
    """Over the first axis."""
    top = xp.max(values, axis=0)
    return top + xp.log(xp.sum(xp.exp(values - top), axis=0))
