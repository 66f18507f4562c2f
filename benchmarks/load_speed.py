"""The load model against vectorised NumPy, and against PyIBS + PyBADS on that simulator: CPU time on one core.

The participant is simulated: 900 trials of the paper's design. Compiled code is made ready before timing.
"""

import argparse
import resource
import time
import warnings
from contextlib import suppress

import load_baseline
import numpy as np
from measuring import processor_timed

import covertly as cv
from covertly.inference.load.fields import DISTRACTORS, LOADS


def codes(trials):
    return (
        trials[name].map(levels.index).to_numpy(int) for name, levels in (("load", LOADS), ("distractor", DISTRACTORS))
    )


def simulators(repeats=20_000):
    """NumPy goes in batches that fit the processor's cache, which suits it best, and makes no table."""
    load, distractor = codes(cv.Load().simulate(repeats=repeats, seed=0))
    rng, batches = np.random.default_rng(0), np.array_split(np.arange(len(load)), len(load) // 5000)
    ours, theirs = [], []
    for seed in range(3):
        ours.append(processor_timed(cv.Load().simulate, repeats=repeats, seed=seed)[0])
        theirs.append(
            sum(
                processor_timed(load_baseline.simulate, load_baseline.PAPER, load[n], distractor[n], rng)[0]
                for n in batches
            )
        )
    print(
        f"{len(load):,} trials: simulate {min(ours):.3f} s, NumPy {min(theirs):.3f} s: {min(theirs) / min(ours):.1f}×"
    )


def fits(seed, repeats, give_up):
    trials = cv.Load(contaminant=0.01).simulate(repeats=50, seed=seed)
    with warnings.catch_warnings(action="ignore", category=cv.FitWarning):
        cv.fit(cv.Load(), trials, draws=10, tune=10, cores=1, progress=False)
    ours, fit = processor_timed(cv.fit, cv.Load(), trials, seed=seed, cores=1, progress=False)
    print(f"cv.fit {ours:.1f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    print(fit.diagnostics.verdict, flush=True)
    start, calls, finished = time.process_time(), [], False

    def watch():
        calls.append(time.process_time() - start)
        if calls[-1] > give_up:
            raise TimeoutError

    with suppress(TimeoutError):
        load_baseline.point_estimate(
            *codes(trials), trials.correct.to_numpy(), trials.rt.to_numpy(), seed, repeats, watch
        )
        finished = True
    theirs = time.process_time() - start
    state = "finished" if finished else "was stopped unfinished"
    print(f"PyIBS + PyBADS {state} after {theirs:.0f} s and {len(calls)} evaluations: {theirs / ours:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["simulators", "fits"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=10, help="of IBS")
    parser.add_argument("--give-up", type=float, default=np.inf, help="stop the baseline after so many seconds")
    options = parser.parse_args()
    simulators() if options.what == "simulators" else fits(options.seed, options.repeats, options.give_up)
