"""What an observer makes of the items of one display (Vincent 2015, equation 1 and section 3.1).

Arrays have places on their first axis and trials on the rest. `xp` is `numpy` or `pytensor.tensor`,
so that the PyMC graph and the integrals share these lines.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covertly.inference.search.noise import Noise, Values
from covertly.inference.search.observer import log_sum_exp


class Target(NamedTuple):
    """How the target differs from the distractors."""

    shared: tuple[tuple[int, ...], ...]
    """For each equally likely kind of distractor, which of the target's features it has too."""
    odd: bool = False
    """Whether the distractors' value is unknown, with the target above or below it."""

    @property
    def features(self) -> int:
        return len(self.shared[0])


TARGETS = {
    "feature": Target(((0,),)),
    "oddity": Target(((0,),), odd=True),
    "conjunction": Target(((1, 0), (0, 1))),
    "disjunction": Target(((0, 0),)),
    "triple_conjunction": Target(((1, 0, 0), (0, 1, 0), (0, 0, 1))),
    "hard_triple_conjunction": Target(((1, 1, 0), (1, 0, 1), (0, 1, 1))),
}


class Known(NamedTuple):
    """What the observer knows before looking. The distractors' mean is 0."""

    log_prior: Any
    sigma: Any
    """Each place's noise."""
    typical_sigma: Any
    """The noise before anything that differs between places."""
    signal: Any
    target_sd: Any
    distractor_sd: Any
    """Of the part that each distractor has to itself."""
    common_sd: Any
    """Of the part that they share."""
    centred: Any
    """Whether the distractors surround the target's value, so that no direction is the target's."""


def feature_noise(target: Target, values: Values) -> list[Any]:
    """Each feature's noise, as a multiple of the first's."""
    return [1.0, *(values[f"noise_{feature}"] for feature in range(2, target.features + 1))]


@dataclass
class Seen:
    """One display, as a decision rule gets it."""

    xp: Any
    noise: Noise
    target: Target
    known: Known
    values: Values
    features: list[Any]
    """The observations of each feature."""
    luck: Any = None
    """Uniform random numbers, for a rule that asks for them: one for each place, and one more."""
    rival: "Seen | None" = None
    """The other interval, or the same display taken to hold the other target."""
    asks_place: bool = False

    @property
    def log_prior(self) -> Any:
        """The believed log chance that a target is at each place."""
        return self.known.log_prior

    @cached_property
    def evidence(self) -> Any:
        """Each place's log likelihood ratio: a target there, against no target."""
        xp, known = self.xp, self.known
        if self.target.odd:
            residual, variance = self._against_the_rest
            pull = xp.abs(known.signal * residual / variance)
            return pull + xp.log1p(xp.expm1(-2 * pull) / 2) - known.signal**2 / (2 * variance)
        external = known.distractor_sd, known.target_sd
        each = [
            self.noise.evidence(xp, x, known.signal, known.sigma * scale, external, self.values)
            for x, scale in zip(self.features, feature_noise(self.target, self.values), strict=True)
        ]
        against = [
            _add([evidence for evidence, has in zip(each, kind, strict=True) if not has]) for kind in self.target.shared
        ]
        if len(against) > 1:
            return math.log(len(against)) - log_sum_exp(xp, -xp.stack(against))
        return against[0] + self._from_correlation() if np.any(known.common_sd) else against[0]

    @cached_property
    def outputs(self) -> Any:
        """How far each observation is towards the target's value, in SDs of the noise."""
        xp, known = self.xp, self.known
        if self.target.odd:
            return xp.abs(self._against_the_rest[0]) / known.typical_sigma
        towards = [x * xp.sign(known.signal) for x in self.features]
        if np.any(known.centred):
            near = [-self.noise.distance(xp, x - known.signal) for x in self.features]
            towards = [xp.where(known.centred, *pair) for pair in zip(near, towards, strict=True)]
        # The features' best linear combination, as in Eckstein (1998).
        precisions = [scale**-2.0 for scale in feature_noise(self.target, self.values)]
        total = _add([each * precision for each, precision in zip(towards, precisions, strict=True)])
        return total / (known.typical_sigma * sum(precisions) ** 0.5)

    @cached_property
    def _against_the_rest(self) -> tuple[Any, Any]:
        """Each observation less the best estimate of the others' value, and the variance of that difference."""
        x, precision = self.features[0], self.known.sigma**-2.0
        rest = self.xp.sum(precision, axis=0) - precision
        return x - (self.xp.sum(precision * x, axis=0) - precision * x) / rest, 1 / precision + 1 / rest

    def _from_correlation(self) -> Any:
        """What a target at each place does to the others' likelihood, with their shared part integrated out."""
        xp, known = self.xp, self.known
        precision = 1 / (known.sigma**2 + known.distractor_sd**2)
        weighted = precision * self.features[0]

        def gain(precision: Any, weighted: Any) -> Any:
            growth = 1 + known.common_sd**2 * precision
            return weighted**2 * (known.common_sd**2 / (2 * growth)) - xp.log(growth) / 2

        totals = xp.sum(precision, axis=0), xp.sum(weighted, axis=0)
        return gain(totals[0] - precision, totals[1] - weighted) - gain(*totals)


def _add(terms: list[Any]) -> Any:
    return sum(terms[1:], terms[0])
