"""Response probabilities of any search observer, by quadrature where that applies and otherwise by draws."""

import numpy as np
from scipy.special import expit

from covertly.inference.general import quadrature, quasirandom
from covertly.inference.general.scene import Fineness, Scene
from covertly.inference.numbers import Array
from covertly.inference.search.observer import NEVER

_DISPLAYS_AT_ONCE = 256
_CANDIDATES = 2 * np.sinh(np.linspace(-4, 4, 3001))
_WEAKEST = 0.05  # below this d′, the best threshold is lost in the integrals' error


def fineness(stimuli: bool, axes: int | None = None) -> Fineness:
    """For a grid with so many axes, or with None for a direct answer.

    With stimuli there are thousands of displays, whose errors are unrelated, so each may be coarser.
    """
    if axes is None:
        return Fineness(640, 256, 2**15, exact=True) if stimuli else Fineness(1024, 1024, 2**18, exact=True)
    return Fineness(256, 128, 2**13) if stimuli else Fineness(512 * (1 + (axes < 3)), 384, 2 ** max(18 - axes, 15))


def above(scene: Scene, thresholds: Array, fineness: Fineness) -> Array:
    """Rising thresholds by displays by options."""
    if scene.stimuli is None and scene.second.any():  # the second of two answers mirrors the first
        targets, display = np.unique(scene.target, return_inverse=True)
        both, position = np.unique([thresholds, -thresholds], return_inverse=True)
        first = above(scene._replace(target=targets, second=targets < -1), both, fineness)[:, display]
        return np.where(scene.second[:, None], 1 - first[position[1]], first[position[0]])
    method = quadrature if quadrature.applies(scene) else quasirandom
    options = 1 + len(scene.sizes) * (scene.observer.choice == "place")
    chances = np.empty((len(thresholds), len(scene.target), options))
    with np.errstate(all="ignore"):
        for start in range(0, len(scene.target), _DISPLAYS_AT_ONCE):
            some = slice(start, start + _DISPLAYS_AT_ONCE)
            chances[:, some] = method.above(scene.displays(some), thresholds, fineness)
    return chances


def best_threshold(scene: Scene, log_odds: float) -> float:
    """The threshold that gains the most, where an answer above it is worth these prior log odds."""
    known, paired = scene.known, scene.observer.choice in ("interval", "identity")
    if paired and log_odds == 0:
        return 0.0
    if not known.centred and abs(known.signal) < _WEAKEST * known.typical_sigma:
        known = known._replace(signal=_WEAKEST * known.typical_sigma)
    groups = np.flatnonzero(known.log_prior > NEVER / 2)
    chance = np.exp(known.log_prior[groups]) * scene.sizes[groups]
    target = np.r_[groups, groups if paired else -1]
    second = paired & (np.arange(len(target)) >= len(groups))
    world = Scene(scene.observer, {**scene.values, "decision_noise": 0.0}, known, scene.sizes, target, second)
    passed = above(world, _CANDIDATES, fineness(False, axes=0))  # the finest: a minimum magnifies errors
    right = passed[:, : len(groups), 0] @ chance
    wrong = passed[:, len(groups) :].sum(axis=-1) @ (chance if paired else np.ones(1))
    errors = (expit(log_odds) * (1 - right) + expit(-log_odds) * wrong).clip(1e-7)
    # A soft minimum moves smoothly with the parameters, and finds the middle of a flat stretch.
    gain = (min(errors[0], errors[-1]) - errors).clip(1e-9)
    merit = np.log(gain) - np.log(errors)
    weights = np.exp((1000 if quadrature.applies(world) else 40) * (merit - merit.max())) * np.gradient(_CANDIDATES)
    return float(weights @ _CANDIDATES / weights.sum())
