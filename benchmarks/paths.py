"""Every model through every step, on simulated inputs. `speed` runs each case in a new process."""

import resource
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import timed

import covertly as cv
from covertly.models.base import MODELS


def search_input(size, may_be_absent):
    """A design, the trials for each participant, and how many of those there are."""
    if size == "staircase":
        rng = np.random.default_rng(0)
        present = rng.integers(2, size=250) | (not may_be_absent)
        return pd.DataFrame({"set_size": 8, "signal": rng.lognormal(0.5, 0.4, 250), "target_present": present}), None, 4
    return {
        "small": (pd.concat([cv.design(1 if may_be_absent else 2), cv.design(5, 0.8)]), 300, 1),
        "wide": (cv.design([3, 24, 128], 0.6, signal=1.7), 600, 3),
        "many": (cv.design(6, 0.75, signal=[0.8, 2]), 120, 200),
    }[size]


def case(name, size):
    """The true values, and the rest as `search_input` gives it."""
    if name in ("load", "flanker"):
        return {"sigma": 3.5}, MODELS[name]().design(), 360, 1 if size == "small" else 8
    return {"sigma": 0.65, "lapse": 0.02}, *search_input(size, MODELS[name].task.may_be_absent)


def steps(name, size, folder):
    """Time each step once the libraries and compiled code are loaded, and leave the commands' inputs in a folder."""
    from covertly.fitting.problem import Problem
    from covertly.fitting.sampling.compiling import Density
    from covertly.fitting.sampling.coordinates import Coordinates
    from covertly.fitting.sampling.population import Population

    for module in ("pymc", "covertly.report", "covertly.studies", "covertly.fitting.sampling.sampler"):
        import_module(module)
    warnings.simplefilter("ignore", cv.FitWarning)
    (truth, design, count, people), folder, found = case(name, size), Path(folder), {}
    options = {"levels": 5} if name == "ratings" else {}
    observer, model = MODELS[name](**truth, **options), MODELS[name](**options)

    def step(label, function, *arguments, **keywords):
        seconds, result = timed(function, *arguments, **keywords)
        found[label] = seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return result

    observer.predict(design.head(2))
    step("predict", observer.predict, design)
    trials = step("simulate", observer.simulate, design, count, participants=people, spread={"sigma": 0.2}, seed=1)
    Density(Coordinates(Population(Problem(model, trials))), print)
    fit = step("fit", cv.fit, model, trials, seed=1, progress=False)
    step("ppc", fit.ppc)
    step("report", fit.report, folder / "report.html")
    (folder / "python").mkdir()
    fit.save(folder / "python/fit.nc")
    step("compare", cv.compare, {"first": fit, "second": cv.load(folder / "python")})
    design.to_csv(folder / "design.csv", index=False)
    trials.to_csv(folder / "trials.csv", index=False)
    simulating = [f"--participants={people}", *[f"--trials={count}"] * bool(count)]
    settings = [[f"--set={name}={value}" for name, value in each.items()] for each in (options, truth)]
    return found, *settings, simulating, fit.diagnostics.trustworthy
