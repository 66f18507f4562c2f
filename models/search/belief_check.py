"""Find the people whom `b` cannot describe, because they act on a validity outside its range."""

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit

from covertly.inference.numbers import TINY
from covertly.models.base import RangeCheck
from covertly.models.columns import Integers
from covertly.models.likelihood import Values
from covertly.models.search import beliefs
from covertly.models.search.cells import CellCounts

# Believed log odds for the strongest cue. Those for the others keep their stated proportions.
_LOG_ODDS = np.linspace(-6, 6, 61)
_NOISE_FACTORS = np.exp(np.linspace(-0.6, 0.6, 25))
_DROP = 1.92  # in log-likelihood, for a 95% profile interval


def believed_validity(
    likelihood: CellCounts, trials: pd.DataFrame, values: Values, person: Integers
) -> list[RangeCheck]:
    """Profile each person's likelihood over a belief that is free to take any value, and over sigma."""
    stated = trials["cue_validity"].clip(0.001, 0.999)
    if not (stated.dropna() != 0.5).any():
        return []
    strongest = stated.iloc[np.nanargmax(abs(logit(stated)))]
    facts = beliefs.cue_facts(
        trials.iloc[likelihood.condition_rows].assign(cue_validity=stated.iloc[likelihood.condition_rows])
    )
    relative = beliefs.stated_log_odds(facts) / logit(strongest)
    owner = person[likelihood.unit_rows]

    def log_likelihood(log_odds: float, noise: float) -> np.ndarray:
        free = {
            "b": np.inf,
            "cue_slope": 0.0,
            "cue_bias": log_odds * relative - facts["chance"] - certainty,
            "sigma": values["sigma"] * noise,
        }
        chances = likelihood.cells.chances({**values, **free})
        return np.bincount(owner, (likelihood.observed * np.log(chances + TINY)).sum(axis=1))

    certainty = beliefs.cue_facts(trials.iloc[likelihood.condition_rows])["certainty"]
    noises = [1.0] if isinstance(values["sigma"], float) else _NOISE_FACTORS
    coarse = np.array([np.max([log_likelihood(log_odds, noise) for noise in noises], axis=0) for log_odds in _LOG_ODDS])
    fine = np.linspace(_LOG_ODDS[0], _LOG_ODDS[-1], 1201)
    profile = CubicSpline(_LOG_ODDS, coarse)(fine)
    plausible = np.where(profile > profile.max(axis=0) - _DROP, fine[:, None], np.nan)
    table = pd.DataFrame(
        {
            "estimate": fine[profile.argmax(axis=0)],
            "lower": np.nanmin(plausible, axis=0),
            "upper": np.nanmax(plausible, axis=0),
        }
    )
    limits = sorted([0.5, trials["cue_validity"].iloc[np.nanargmax(abs(logit(stated)))]])
    return [
        RangeCheck(
            f"the validity acted on when {strongest:.3g} is stated",
            f"b confines belief to between {limits[0]:g} and {limits[1]:g}",
            "Leave b unset, and cue_bias can describe them.",
            (limits[0], limits[1]),
            expit(table),
        )
    ]
