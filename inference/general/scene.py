"""What the general integrals take and give.

They give the chance that the height passes each threshold and that each *option* is chosen, as
thresholds by displays by options. A task that asks for a place has the target and then each group's
distractors as its options. Any other has one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from covertly.inference.numbers import Array
from covertly.inference.search.decisions import Observer
from covertly.inference.search.noise import Values
from covertly.inference.search.percepts import Known


class Scene(NamedTuple):
    """Some displays, and an observer with one setting of its parameters. Places come in groups that are alike."""

    observer: Observer
    values: Values
    known: Known
    """Its priors and noises have an entry for each group."""
    sizes: NDArray[np.int64]
    target: NDArray[np.int64]
    """For each display, the target's group, or -1."""
    second: NDArray[np.bool_]
    """For each display, whether the target is in the second interval, or has the second identity."""
    stimuli: Array | None = None
    """Groups (of one place each) by displays. Without them, they are integrated out."""

    @property
    def temperature(self) -> float:
        return self.values.get("decision_noise", 0.0)

    def displays(self, chosen: slice | NDArray[np.int64]) -> "Scene":
        stimuli = None if self.stimuli is None else self.stimuli[:, chosen]
        return self._replace(target=self.target[chosen], second=self.second[chosen], stimuli=stimuli)


class Fineness(NamedTuple):
    levels: int
    """Of the score, in quadrature."""
    segments: int
    """Of each item's observation, in quadrature."""
    draws: int
    exact: bool = False
    """Whether far thresholds matter too."""


def passing(levels: Array, masses: Array, thresholds: Array, temperature: float) -> Array:
    """From the masses between some levels of the height, on the last axis, to those above each threshold.

    Decision noise is logistic, with `temperature` as its scale.
    """
    widths = np.diff(levels)
    if temperature:
        blur = np.hypot(temperature, widths / (2 * np.pi))  # adds each bin's own variance
        return np.moveaxis(masses @ expit(((levels[:-1] + widths / 2) - thresholds[:, None]) / blur).T, -1, 0)
    bins = (np.searchsorted(levels, thresholds) - 1).clip(0, len(widths) - 1)
    below = ((thresholds - levels[bins]) / widths[bins]).clip(0, 1)
    tails = masses[..., ::-1].cumsum(axis=-1)[..., ::-1]
    return np.moveaxis(tails[..., bins] - below * masses[..., bins], -1, 0)
