"""What a parameter is, and the ways in which a user can set one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from covertly.models.errors import InputError
from covertly.models.priors import Prior


def sigmoid(xp: Any, value: Any) -> Any:
    return expit(value) if xp is np else xp.sigmoid(value)


@dataclass(frozen=True)
class Link:
    """The scale on which formulas act and participants differ. `xp` is `numpy` or `pytensor.tensor`."""

    name: str
    normal_family: str
    """The distribution that is normal on this scale."""
    bounds: tuple[float, float]
    forward: Callable[[Any, Any], Any]
    inverse: Callable[[Any, Any], Any]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """The three common links are known by their identity, which must survive the trip to a worker."""
        shared = [name for name in ("IDENTITY", "LOG", "LOGIT") if globals()[name] is self]
        return shared[0] if shared else super().__reduce_ex__(protocol)


IDENTITY = Link("natural", "Normal", (-math.inf, math.inf), lambda _, value: value, lambda _, value: value)
LOG = Link("log", "LogNormal", (0, math.inf), lambda xp, value: xp.log(value), lambda xp, value: xp.exp(value))


def logit_link(ceiling: float) -> Link:
    """For a share that stays below `ceiling`."""
    name, family = ("logit", "LogitNormal") if ceiling == 1 else (f"logit of share / {ceiling:g}", "")
    return Link(
        name,
        family,
        (0, ceiling),
        lambda xp, p: xp.log(p / (ceiling - p)),
        lambda xp, value: ceiling * sigmoid(xp, value),
    )


LOGIT = logit_link(1)


def bounded_link(lower: float, upper: float) -> Link:
    """For a value that stays within a range."""
    return Link(
        f"logit between {lower:g} and {upper:g}",
        "",
        (lower, upper),
        lambda xp, value: xp.log((value - lower) / (upper - value)),
        lambda xp, value: lower + (upper - lower) * sigmoid(xp, value),
    )


@dataclass(frozen=True)
class Free:
    """A parameter to be estimated. Without a prior it gets the model's default."""

    prior: Prior | None = None
    formula: str | None = None

    def __str__(self) -> str:
        parts = [str(self.prior)] * bool(self.prior) + [f"~ {self.formula}"] * bool(self.formula)
        return " ".join(parts) or "free"


Setting = float | Free


class Priors(NamedTuple):
    """A parameter's default priors, on its link scale."""

    centre: float
    width: float
    """Mean and SD of the normal prior for the typical participant. For a `bounded_link`, on the natural scale."""
    effect: float
    """SD of the normal prior on how far a formula's term moves a condition from the mean."""
    spread: float
    spread_shape: float = 2.0
    """Mean and shape of the gamma prior on the SD between participants, who always differ a little."""
    ceiling: float | None = None
    """For a share: its prior is instead normal on the natural scale, and cut off at 0 and here."""


@dataclass(frozen=True)
class Parameter:
    """One of a model's parameters."""

    name: str
    meaning: str
    link: Link
    default: float | None
    """Its value when it is neither set nor freed. None if it has to be given."""
    limits: tuple[float, float]
    """The least and greatest values at which it can be fixed."""
    priors: Priors

    @classmethod
    def positive(cls, name: str, meaning: str, default: float, width: float = 0.75) -> "Parameter":
        """One above 0. Its prior is log-normal about `default`, with `width` as the SD of the log."""
        if not 0 < default < math.inf or not 0 < width < math.inf:
            raise InputError(f"The default and width of {name} must be above 0.")
        priors = Priors(math.log(default), width, effect=width / 2, spread=width / 2)
        return cls(name, meaning, LOG, float(default), (default / 1000, default * 1000), priors)

    @classmethod
    def real(cls, name: str, meaning: str, default: float, width: float = 1.0) -> "Parameter":
        """One of either sign. Its prior is normal about `default`, with `width` as the SD."""
        if not math.isfinite(default) or not 0 < width < math.inf:
            raise InputError(f"The default of {name} must be a number, and its width above 0.")
        priors = Priors(default, width, effect=width / 2, spread=width / 2)
        return cls(name, meaning, IDENTITY, float(default), (default - 1000 * width, default + 1000 * width), priors)

    def prior(self, shift: float = 0.0) -> Prior:
        """The default prior, moved along the link scale."""
        if self.priors.ceiling or not self.link.normal_family:
            lower, upper = self.link.bounds
            normal = ("mu", self.priors.centre), ("sigma", self.priors.width)
            return Prior("TruncatedNormal", (*normal, ("lower", float(lower)), ("upper", self.priors.ceiling or upper)))
        return Prior(
            self.link.normal_family, (("mu", round(float(self.priors.centre + shift), 3)), ("sigma", self.priors.width))
        )

    def link_under(self, prior: Prior) -> Link:
        """The ceiling of a share's prior holds for every participant and condition."""
        return logit_link(prior.support[1]) if self.link is LOGIT else self.link

    def parse(self, value: object) -> Setting:
        """Read a number, "free", a prior, a formula, or a prior followed by a formula."""
        if isinstance(value, Free):
            return value
        if isinstance(value, Real) and not isinstance(value, bool):
            return self._fixed(float(value))
        if not isinstance(value, str):
            raise InputError(f"{self.name} is {value!r}, but must be a number, 'free', a prior or a formula.")
        try:
            number = float(value)
        except ValueError:
            return self._free(value)
        return self._fixed(number)

    def _fixed(self, value: float) -> float:
        least, most = self.limits
        if not least <= value <= most:
            raise InputError(f"{self.name} is {value:g}, but must be from {least:g} to {most:g}.")
        return value

    def _free(self, text: str) -> Free:
        before, tilde, formula = (part.strip() for part in text.partition("~"))
        if tilde and not formula:
            raise InputError(f"The formula for {self.name} is empty. Write it like '~ condition'.")
        plain = before.lower() == "free" or (tilde and before in ("", self.name))
        try:
            prior = None if plain else Prior.parse(before)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        least, most = self.link.bounds
        if prior and (prior.support[0] < least or prior.support[1] > most):
            raise InputError(
                f"The prior {prior} allows values that {self.name} cannot take. Choose one that stays "
                f"between {least:g} and {most:g}, such as {self.prior()}."
            )
        return Free(prior, formula or None)
