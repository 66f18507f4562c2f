"""Families of observation noise. `xp` is `numpy` or `pytensor.tensor`.

`sigma` is the observer's own noise. `external` is the SD of the stimuli about their mean, which the
design states, so it is never a tensor.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from covertly.inference.search.observer import evidence_polynomial, log_sum_exp

Values = Mapping[str, Any]

_LOG_PRECISIONS = np.arange(-24.0, 24.5, 0.5) / 2  # in units that narrow as a t nears the normal
_SMALLEST_EXTERNAL = 1e-3  # radians


@dataclass(frozen=True)
class Noise(ABC):
    circular: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, xp: Any, deviation: Any, sigma: Any, external: Any, values: Values) -> Any: ...

    @abstractmethod
    def _deviations(self, steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Map even steps from -1 to 1 onto the deviations that hold nearly all the mass."""

    def evidence(self, xp: Any, x: Any, signal: Any, sigma: Any, external: tuple[Any, Any], values: Values) -> Any:
        """The log likelihood ratio of target to distractor. `external` is for a distractor, then a target."""
        target = self.log_density(xp, x - signal, sigma * values["sigma_ratio"], external[1], values)
        return target - self.log_density(xp, x, sigma, external[0], values)

    def distance(self, xp: Any, deviation: Any) -> Any:
        return xp.abs(deviation)

    def segments(self, sigma: np.ndarray, external: float, values: Values, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each sigma, the edges of so many segments of the deviation's range, and the mass of each."""
        sigma = sigma[:, None]
        edges = self._deviations(np.linspace(-1, 1, count + 1), np.hypot(sigma, external))
        log_density = self.log_density(np, (edges[:, 1:] + edges[:, :-1]) / 2, sigma, external, values)
        masses = np.exp(log_density - log_density.max(axis=1, keepdims=True)) * np.diff(edges)
        return edges, masses / masses.sum(axis=1, keepdims=True)

    def from_normals(self, normals: np.ndarray, sigma: np.ndarray, external: float, values: Values) -> np.ndarray:
        """The deviations that have the same quantiles as some standard normals, in a row for each sigma."""
        levels, level = np.unique(sigma, return_inverse=True)
        edges, masses = self.segments(levels, external, values, 1024)
        below = np.pad(masses.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.array([np.interp(special.ndtr(z), below[k], edges[k]) for z, k in zip(normals, level, strict=True)])


class Normal(Noise):
    def log_density(self, xp: Any, deviation: Any, sigma: Any, external: Any, values: Values) -> Any:
        return _log_normal(xp, deviation, sigma**2 + external**2)

    def evidence(self, xp: Any, x: Any, signal: Any, sigma: Any, external: tuple[Any, Any], values: Values) -> Any:
        sd = xp.sqrt(sigma**2 + external[0] ** 2)
        log_ratio = xp.log(xp.sqrt((sigma * values["sigma_ratio"]) ** 2 + external[1] ** 2) / sd)
        constant, linear, square = evidence_polynomial(signal / sd, log_ratio)
        return constant + x * (linear / sd + x * (square / sd**2))

    def _deviations(self, steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return scale * 3 * np.sinh(1.5 * steps)

    def from_normals(self, normals: np.ndarray, sigma: np.ndarray, external: float, values: Values) -> np.ndarray:
        return normals * np.hypot(sigma, external)[:, None]


class StudentT(Noise):
    """`sigma` is the scale. External noise is normal."""

    def log_density(self, xp: Any, deviation: Any, sigma: Any, external: Any, values: Values) -> Any:
        freedom, gammaln = values["degrees_of_freedom"], (special if xp is np else xp).gammaln
        if not np.any(external):
            height = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - xp.log(math.pi * freedom * sigma**2) / 2
            return height - (freedom + 1) / 2 * xp.log1p((deviation / sigma) ** 2 / freedom)
        # A t is a normal whose precision has a gamma distribution. The sum with a normal has no closed form.
        shape = (-1, *[1] * deviation.ndim)
        log_precision = _LOG_PRECISIONS.reshape(shape) * xp.sqrt(2 / freedom)
        log_weight = freedom / 2 * (log_precision - xp.exp(log_precision))
        parts = _log_normal(xp, deviation, sigma**2 * xp.exp(-log_precision) + external**2)
        return log_sum_exp(xp, log_weight + parts) - log_sum_exp(xp, log_weight)

    def _deviations(self, steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return scale * 2 * np.sinh(2 * steps + 6 * steps**3)


class VonMises(Noise):
    """In radians, with a concentration of 1 / sigma². External noise is von Mises too, and uniform if infinite."""

    circular = True

    def log_density(self, xp: Any, deviation: Any, sigma: Any, external: Any, values: Values) -> Any:
        own, theirs = sigma**-2.0, np.maximum(external, _SMALLEST_EXTERNAL) ** -2.0
        if not np.any(theirs):
            return xp.zeros_like(deviation) - math.log(2 * math.pi)
        constant = _log_bessel(xp, own) + math.log(2 * math.pi)
        if not np.any(external):
            return own * xp.cos(deviation) - constant
        resultant = xp.sqrt((own - theirs) ** 2 + 2 * own * theirs * (1 + xp.cos(deviation)))
        return _log_bessel(xp, resultant) - constant - _log_bessel(np, theirs)

    def distance(self, xp: Any, deviation: Any) -> Any:
        return xp.abs((deviation + math.pi) % (2 * math.pi) - math.pi)

    def _deviations(self, steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return steps * np.minimum(7 * scale, math.pi)


def _log_normal(xp: Any, deviation: Any, variance: Any) -> Any:
    return -(deviation**2 / variance + xp.log(2 * math.pi * variance)) / 2


def _log_bessel(xp: Any, value: Any) -> Any:
    return value + xp.log(special.i0e(value) if xp is np else xp.ive(0, value))
