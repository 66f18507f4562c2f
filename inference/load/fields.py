"""Dayan's (2008) displays, the eight units that see them, and the posterior over them.

A display is four inputs: non-target, target, non-target, distractor (Table 1). A value in `values` is a number or
has an entry for each *case*, and `xp` is `numpy` or `pytensor.tensor`.
"""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

LOADS = ("low", "high", "degraded")
DISTRACTORS = ("compatible", "neutral", "incompatible")
LOW, HIGH, DEGRADED = range(3)
COMPATIBLE, NEUTRAL, INCOMPATIBLE = range(3)
UNITS = tuple(f"{size} {place}" for size in ("small", "large") for place in ("n1", "t", "n2", "d"))
LARGEST_WEIGHT = 0.3
RULED_OUT = -1e30

# The 24 hidden displays. The first twelve have a positive target, and load 3 is degraded high load (footnote 2).
SIGN, LOAD, DISTRACTOR = np.array(list(itertools.product((1, -1), range(4), range(3)))).T
_CROWDED, _FAINT, _FLANKER = LOAD % 2, LOAD // 2, SIGN * (1 - DISTRACTOR)


class Knowledge(NamedTuple):
    """Which displays the observer allows for, besides those of the load that is shown."""

    crowding: Any
    """Non-targets may or may not be there."""
    fading: Any
    """The target may or may not be degraded."""
    neutral: Any
    """The distractor may be neutral."""


def display_number(load: Any, distractor: Any, positive: Any = True) -> Any:
    return 12 * (1 - positive) + 3 * load + distractor


def _by_case(xp: Any, value: Any) -> Any:
    return (np.asarray(value) if xp is np else xp.as_tensor(value))[..., None]


def weights(xp: Any, values: Mapping[str, Any]) -> Any:
    """Cases by units by inputs (Figure 2A)."""
    near = np.equal.outer(np.arange(4) == 3, np.arange(4) == 3)
    fixed, far = np.vstack([np.eye(4), LARGEST_WEIGHT * near]), np.vstack([np.zeros((4, 4)), ~near])
    return fixed + far * _by_case(xp, values["distractor_weight"])[..., None]


def moments(xp: Any, values: Mapping[str, Any]) -> tuple[Any, Any]:
    """The mean and SD of each unit's sample (Figure 2B): cases by displays by units."""
    sigma, ratio, contrast, g, k = (
        _by_case(xp, values[name]) for name in ("sigma", "large_noise", "contrast", "load_noise", "distractor_noise")
    )
    target = (SIGN * (1 + _FAINT * (contrast - 1)))[..., None]
    inputs = np.stack([_CROWDED, 0 * SIGN, -_CROWDED, _FLANKER], axis=1) + target * np.eye(4)[1]
    large = (ratio * (1 + g * _CROWDED + k * abs(_FLANKER)))[..., None]
    return inputs @ weights(xp, values).mT, sigma[..., None] * (1 + (np.arange(8) >= 4) * (large - 1))


def log_prior(values: Mapping[str, Any], load: Any, knowledge: Knowledge) -> np.ndarray:
    """Cases by displays. Loads and signs are equally likely, and a third of distractors are neutral if any are."""
    load, crowding, fading, neutral, share = (
        _by_case(np, each) for each in (load, *knowledge, values["compatibility"])
    )
    possible = (crowding | (load % 2 == _CROWDED)) & (fading | (load // 2 == _FAINT))
    weight = possible * np.choose(DISTRACTOR, [2 * share, neutral, 2 * (1 - share)])
    return np.log(weight / weight.sum(axis=-1, keepdims=True), where=weight > 0, out=np.full(weight.shape, RULED_OUT))


def posterior(xp: Any, samples: Any, means: Any, sds: Any, log_prior: Any) -> Any:
    """The belief in each display after each step: cases by steps by displays, from cases by steps by units."""
    means, sds = means[..., None, :, :], sds[..., None, :, :]
    each_step = (-0.5 * ((samples[..., None, :] - means) / sds) ** 2 - xp.log(sds)).sum(axis=-1)
    log_joint = log_prior[..., None, :] + xp.cumsum(each_step, axis=-2)
    joint = xp.exp(log_joint - log_joint.max(axis=-1, keepdims=True))
    return joint / joint.sum(axis=-1, keepdims=True)
