"""Figure 2A of Dayan (2008) as a PyMC model, with the observer's posterior and response added."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from covertly.inference.load import fields, timing
from covertly.models.likelihood import Values
from covertly.models.load import trials as load_trials


def build(rows: pd.DataFrame, values: Values, steps: int) -> pm.Model:
    """One trial for each row. Displays are numbered as by `fields.display_number`."""
    loads = np.array([*fields.LOADS, "degraded high"])[fields.LOAD]
    kinds = zip(fields.SIGN, loads, np.array(fields.DISTRACTORS)[fields.DISTRACTOR], strict=True)
    coords = {
        "trial": np.arange(len(rows)),
        "time_step": np.arange(1, steps + 1),
        "unit": fields.UNITS,
        "display_type": [f"{sign:+}, {load}, {distractor}" for sign, load, distractor in kinds],
    }
    log_prior = fields.log_prior(values, rows["load"].to_numpy(), load_trials.knowledge(rows))
    by_step = "trial", "time_step"
    with pm.Model(coords=coords) as model:
        given = {name: pm.Data(name, value) for name, value in values.items() if name != "compatibility"}
        means, sds = fields.moments(pt, given)
        display = pm.Categorical("display", np.exp(log_prior), dims="trial")
        observations = pm.Normal("observations", means[display, None], sds[display, None], dims=(*by_step, "unit"))
        posterior = fields.posterior(pt, observations, means, sds, log_prior)
        posterior = pm.Deterministic("posterior", posterior, dims=(*by_step, "display_type"))

        positive = (posterior * (fields.SIGN > 0)).sum(axis=-1)
        impatient = pm.Bernoulli("impatient", given["early_stop"], dims=by_step)
        stops = (pt.maximum(positive, 1 - positive) >= given["threshold"]) | (impatient > 0)
        last, decided = pt.argmax(stops, axis=1), stops.any(axis=1)
        taken = pm.Deterministic("steps", decided * (last + 1), dims="trial")
        answer = decided * (1 + (positive[pt.arange(len(rows)), last] < 0.5))

        stray = pm.Bernoulli("contaminated", given["contaminant"], dims="trial")
        guess = pm.DiscreteUniform("guess", 1, 2, dims="trial")
        times = [pm.Exponential.dist(scale=timing.STRAY_MEAN), pm.Uniform.dist(0, timing.LONGEST_RT)]
        shares = [1 - timing.STRAY_FLAT, timing.STRAY_FLAT]
        stray_time = pm.Mixture("stray_time", shares, times, dims="trial", default_transform=None)
        delay = pm.Normal("delay", given["non_decision"], given["non_decision_sd"], dims="trial")
        pm.Deterministic("response", pt.switch(stray, guess, answer), dims="trial")
        pm.Deterministic("rt", pt.switch(stray, stray_time, delay + taken * given["step"]), dims="trial")
    return model
