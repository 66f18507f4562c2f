"""Measurements on one simulated experiment, each of which `targets` runs in a new process.

It is cued yes/no with 2 and 4 items, four validities and 960 trials a participant. sigma, b, criterion and lapse
are free.
"""

import os
import resource
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
from measuring import sampling_times, timed
from numba.core.event import install_recorder

import covertly as cv

DESIGN = {"set_size": [2, 4], "cue_validity": [0.3, 0.5, 0.7, 0.9]}


def simulate(people, seed, path):
    observer, spread = cv.YesNo(sigma=0.7, b=0.5, lapse=0.02), {"sigma": 0.2, "b": 0.5, "criterion": 0.2, "lapse": 0.7}
    trials = observer.simulate(cv.design(**DESIGN), 960, participants=people, spread=spread, seed=seed)
    trials.to_csv(path, index=False)


def write_design(path):
    cv.design(**DESIGN).to_csv(path, index=False)


def baseline(path, seed):
    """Participants are shared out among the cores, which is the only way in which this method can use them."""
    from baseline import point_estimate

    people, cores = [own for _, own in pd.read_csv(path).groupby("participant")], len(os.sched_getaffinity(0))
    with ProcessPoolExecutor(cores) as pool:
        list(pool.map(time.sleep, [0.1] * cores))
        return timed(lambda: list(pool.map(point_estimate, people, range(seed, seed + len(people)))))[0]


def fit(path, seed):
    result = cv.fit(cv.YesNo(b="free"), path, seed=seed, progress=False)
    if not result.diagnostics.trustworthy:
        raise SystemExit(result.diagnostics.verdict)


def sampling(path, seed):
    """Seconds in the sampler, over all attempts: with empty tables, and again with full ones."""
    totals = []
    for _ in range(2):
        with sampling_times(timed) as seconds:
            fit(path, seed)
        totals.append(sum(seconds))
    return totals


def compilations(first, second):
    fit(first, 1)
    with install_recorder("numba:compile") as recorder:
        fit(second, 1)
    return len(recorder.buffer) // 2


def scaling(path, start_up):
    """Seconds a gradient, and the megabytes that a whole fit adds to those of a brief one."""
    from covertly.fitting.problem import Problem
    from covertly.fitting.sampling.sampler import Sampler

    cv.fit(cv.YesNo(b="free"), start_up, draws=400, chains=2, seed=1, progress=False)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    fit(path, 1)
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    sampler = Sampler(Problem(cv.YesNo(b="free"), pd.read_csv(path)), print)
    return min(timeit.repeat(lambda: sampler.density(sampler.coordinates.centre), number=200)) / 200, added
