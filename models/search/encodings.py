"""How noisily items are observed. `xp` is `numpy` or `pytensor.tensor`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covertly.inference.numbers import TINY
from covertly.inference.search import noise
from covertly.inference.search.observer import SMALLEST_D_PRIME
from covertly.inference.search.percepts import Known
from covertly.models.columns import Floats, optional
from covertly.models.parameters import IDENTITY, LOG, Parameter, Priors

NOISES = {"normal": noise.Normal(), "von_mises": noise.VonMises(), "student_t": noise.StudentT()}
PERIODS = {"2pi": 2 * math.pi, "pi": math.pi, "360": 360.0, "180": 180.0}

_REFERENCE_ECCENTRICITY = 10.0  # degrees

SCALE = (
    Parameter(
        "sigma",
        "SD of a distractor's observation, in the units of signal",
        LOG,
        default=None,
        limits=(1e-12, 1e12),
        priors=Priors(centre=-math.log(1.5), width=1.0, effect=0.5, spread=0.35),
    ),
    Parameter(
        "sigma_ratio",
        "SD of the target's observation over that of a distractor",
        LOG,
        default=1.0,
        limits=(0.05, 20),
        priors=Priors(centre=0.0, width=0.35, effect=0.25, spread=0.15),
    ),
    Parameter(
        "capacity",
        "noise grows as set_size to this power: 0 is unlimited capacity, 0.5 a fixed pool of samples",
        IDENTITY,
        default=0.0,
        limits=(-3, 3),
        priors=Priors(centre=0.0, width=0.5, effect=0.25, spread=0.15),
    ),
)
SHAPE = (
    Parameter.positive("enhancement", "how many times less noisy the cued place is than the others", 1.0, width=0.5),
    Parameter.positive("reliability_power", "noise is divided by reliability to this power", 0.5, width=0.5),
    Parameter(
        "falloff",
        "extra noise at an eccentricity of 10 degrees, as a multiple of sigma",
        LOG,
        default=0.0,
        limits=(0, 1000),
        priors=Priors(centre=0.0, width=1.5, effect=0.5, spread=0.4),
    ),
    Parameter.positive("falloff_power", "extra noise grows as eccentricity to this power", 2.0, width=0.6),
    Parameter(
        "degrees_of_freedom",
        "of Student's t noise: few give heavy tails",
        LOG,
        default=4.0,
        limits=(0.5, 1e6),
        priors=Priors(centre=math.log(4), width=0.75, effect=0.4, spread=0.3),
    ),
    Parameter.positive("noise_2", "noise of the second feature, as a multiple of sigma", 1.0, width=0.5),
    Parameter.positive("noise_3", "noise of the third feature, as a multiple of sigma", 1.0, width=0.5),
)


def unit(rows: pd.DataFrame, radian: float | None) -> Floats:
    """The scale of each row's stimuli. Only their size against the noise matters, except on a circle."""
    if radian:
        return np.full(len(rows), radian)
    return np.abs([optional(rows, name) for name in ("signal", "target_sd", "distractor_sd")]).max(axis=0)


def facts(rows: pd.DataFrame, radian: float | None = None) -> dict[str, Floats]:
    found = {"log_unit": np.log(unit(rows, radian) + TINY), "log_set_size": np.log(rows["set_size"].to_numpy())}
    return found | ({"log_reliability": np.log(rows["reliability"].to_numpy())} if "reliability" in rows else {})


def log_noise(xp: Any, values: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    """Log SD of a distractor's observation, before anything that differs between places."""
    typical = xp.log(values["sigma"]) + values["capacity"] * facts["log_set_size"]
    return typical - values["reliability_power"] * facts["log_reliability"] if "log_reliability" in facts else typical


def log_relative_noise(xp: Any, values: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    """The same in each row's `unit`, so the negative of log d′ when nothing else varies."""
    return xp.minimum(log_noise(xp, values, facts) - facts["log_unit"], -math.log(SMALLEST_D_PRIME))


def place_noise(xp: Any, values: Mapping[str, Any], places: Mapping[str, Any], set_size: Any, fixed_pool: bool) -> Any:
    """Each place's noise as a multiple of the typical. A fixed pool keeps the sum of the precisions."""
    gain = values["enhancement"] ** places["cued"]
    if fixed_pool:
        gain = gain / xp.sqrt(1 + xp.sum(gain**2 - 1, axis=0) / set_size)
    periphery = 1 + values["falloff"] * (places["eccentricity"] / _REFERENCE_ECCENTRICITY) ** values["falloff_power"]
    return periphery / (gain * places["reliability"] ** values["reliability_power"])


def known(xp: Any, log_prior: Any, sigma: Any, by_place: Any, stated: Mapping[str, Any], circular: bool) -> Known:
    """`stated` has the signal, the two external SDs and the correlation, in the units of `sigma`."""
    signal, target_sd, sd, correlation = (
        stated[name] for name in ("signal", "target_sd", "distractor_sd", "distractor_correlation")
    )
    return Known(
        log_prior,
        sigma * by_place,
        sigma,
        np.where(signal < 0, -1, 1) * xp.maximum(abs(signal), SMALLEST_D_PRIME * sigma),
        target_sd,
        sd * np.sqrt(1 - correlation),
        np.where(correlation > 0, sd, 0) * np.sqrt(correlation),
        circular | ((signal == 0) & (sd + target_sd > 0)),
    )
