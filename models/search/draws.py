"""Run a search observer's graph: forwards for its responses, and backwards for its beliefs."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from covertly.models.columns import Floats
from covertly.models.errors import InputError
from covertly.models.search import items
from covertly.models.search.parts import Parts


def _set(model: pm.Model, nodes: dict[str, Any]) -> pm.Model:
    return pm.do(model, nodes, make_interventions_shared=False)


def _draw(nodes: Any, rng: np.random.Generator | None = None) -> Any:
    # Whole-array NumPy is quick enough here, and starts seconds sooner than compiled code.
    with np.errstate(over="ignore"):
        return pm.draw(nodes, random_seed=rng, mode="FAST_COMPILE")


def responses(parts: Parts, model: pm.Model, displays: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Show the observer each row's display, and draw the rest of the graph. Stimuli that were drawn come back too."""
    shown = {"cue": displays["cue_location"], "display": displays["target_location"]}
    if parts.task.variant:
        shown[parts.task.variant] = displays["variant"]
    nodes, unit = {name: values.to_numpy() for name, values in shown.items()}, parts.radian or 1
    real = np.arange(displays["set_size"].max()) < displays["set_size"].to_numpy()[:, None]
    varied = "stimuli" in model.named_vars and model["stimuli"].ndim == 2
    if varied and "stimulus_1" in displays:
        nodes["stimuli"], varied = np.nan_to_num(items.stimuli(displays)[:, : real.shape[1]] / unit), False
    model = _set(model, nodes)
    response, *stimuli = _draw([model[name] for name in ["response", *["stimuli"] * varied]], rng)
    drawn = {
        f"stimulus_{n}": each for values in stimuli for n, each in enumerate(np.where(real, values * unit, np.nan).T, 1)
    }
    return pd.DataFrame(drawn | {"response": response.astype(np.int64)}, displays.index)


def enumerate_posterior(model: pm.Model, displays: pd.DataFrame, observations: Floats) -> Floats:
    """Trials by displays, by Bayes' rule over every display."""
    return _draw(_set(model, {"cue": displays["cue_location"].to_numpy(), "observations": observations})["posterior"])


def sample_posterior(
    model: pm.Model, displays: pd.DataFrame, observations: Floats, draws: int, seed: int | None
) -> Floats:
    """The same, by MCMC on the display node of the world as the observer believes it to be."""
    if {"stimuli", "common"} & model.named_vars.keys():
        raise InputError('method="mcmc" needs a display that is the only unknown. Use method="enumeration".')
    cued = _set(model, {"cue": displays["cue_location"].to_numpy()})
    later = [variable for variable in cued.free_RVs if variable.name not in ("display", "observations")]
    believed = _set(
        cued, dict(zip(["prior", *(each.name for each in later)], _draw([cued["belief"], *later]), strict=True))
    )
    with pm.observe(believed, {"observations": observations}) as seen:
        # Not "proportional": in PyMC 6.5 that proposal's acceptance ratio gives the wrong distribution.
        step = pm.CategoricalGibbsMetropolis([seen["display"]], proposal="uniform")
        trace = pm.sample(
            draws,
            tune=100,
            chains=1,
            step=step,
            var_names=["display"],
            random_seed=seed,
            quiet=True,
            compute_convergence_checks=False,
        )
    sampled = trace.posterior["display"].to_numpy()[0]
    return np.array([np.bincount(trial, minlength=observations.shape[1] + 1) for trial in sampled.T]) / draws
