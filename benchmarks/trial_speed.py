"""One simulated participant's posterior against PyIBS + PyBADS, where every trial is its own condition.

Each timed fit is to new data, after one that loads the compiled code, and starts with empty tables.
"""

import argparse

import numpy as np
import pandas as pd
from baseline import CRITERION, LAPSE, LOG_SIGMA, maximise
from measuring import timed
from scipy.signal import lfilter
from scipy.special import i0e

import covertly as cv
from covertly.inference.kernels import tables
from covertly.models.search import stages

TRIALS = 960


def lapsing(answers, lapse, guesses, rng):
    return np.where(rng.random(len(answers)) < lapse, guesses, answers)


def orientations(seed, model):
    design = cv.design(set_size=[2, 3, 4, 6], target_value=0.0, distractor_sd="uniform")
    trials = model(noise="von_mises", sigma=0.5, lapse=0.03).simulate(design, TRIALS, seed=seed)
    return model(noise="von_mises"), trials, trials.filter(like="stimulus_").to_numpy()


def stimuli_yes_no(seed):
    def simulate(parameters, rows, rng):
        kappa, shown = np.exp(-2 * parameters[0]), ~np.isnan(rows)
        ratios = np.zeros(rows.shape)
        ratios[shown] = np.exp(kappa * (np.cos(rng.vonmises(rows[shown], kappa)) - 1)) / i0e(kappa)
        yes = ratios.sum(axis=1) / shown.sum(axis=1) > np.exp(parameters[1])
        return lapsing(yes, parameters[2], rng.integers(2, size=len(rows)), rng)

    return *orientations(seed, cv.YesNo), simulate, [LOG_SIGMA, CRITERION, LAPSE], np.log(2)


def stimuli_localisation(seed):
    def simulate(parameters, rows, rng):
        shown, closeness = ~np.isnan(rows), np.full(rows.shape, -2.0)
        closeness[shown] = np.cos(rng.vonmises(rows[shown], np.exp(-2 * parameters[0])))
        return 1 + lapsing(closeness.argmax(axis=1), parameters[1], rng.integers(shown.sum(axis=1)), rng)

    return *orientations(seed, cv.Localisation), simulate, [LOG_SIGMA, LAPSE], np.log(4)


def signals(seed, **columns):
    """As a Bayesian staircase gives: no two are the same."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"signal": rng.lognormal(0.3, 0.35, TRIALS)} | {n: rng.choice(v, TRIALS) for n, v in columns.items()}
    )


def staircase_yes_no(seed):
    def simulate(parameters, rows, rng):
        d_prime = rows[:, 0] / np.exp(parameters[0])
        x = rng.standard_normal((4, len(rows)))
        x[0] += d_prime * rows[:, 1]
        yes = np.exp(d_prime * x - d_prime**2 / 2).mean(axis=0) > np.exp(parameters[1])
        return lapsing(yes, parameters[2], rng.integers(2, size=len(rows)), rng)

    trials = cv.YesNo(sigma=0.7, lapse=0.03).simulate(signals(seed, set_size=[4], target_present=[0, 1]), seed=seed)
    return (
        cv.YesNo(),
        trials,
        trials[["signal", "target_present"]].to_numpy(),
        simulate,
        [LOG_SIGMA, CRITERION, LAPSE],
        np.log(2),
    )


def staircase_identification(seed):
    def simulate(parameters, rows, rng):
        d_prime = rows[:, 0] / np.exp(parameters[0])
        x = rng.standard_normal((8, len(rows)))
        x[0] += d_prime * (3 - 2 * rows[:, 1])
        return 1 + lapsing(np.sinh(d_prime * x).sum(axis=0) < 0, parameters[1], rng.integers(2, size=len(rows)), rng)

    trials = cv.Identification(sigma=0.7, lapse=0.03).simulate(signals(seed, set_size=[8]), seed=seed)
    return (
        cv.Identification(),
        trials,
        trials[["signal", "target_identity"]].to_numpy(),
        simulate,
        [LOG_SIGMA, LAPSE],
        np.log(2),
    )


def learning(seed):
    observer = cv.Localisation(sigma=0.8, learns="validity", prior_weight=3, memory=8, lapse=0.03)
    trials = observer.simulate(cv.design(4, 0.7), TRIALS, seed=seed)
    valid = (trials["cue_location"] == trials["target_location"]).to_numpy(float)

    def simulate(parameters, rows, rng):
        d_prime, weight, memory = np.exp([-parameters[0], *parameters[1:3]])
        hits, misses = lfilter([0, 1], [1, -np.exp(-1 / memory)], [valid, 1 - valid])
        (trial, cue, target), every = rows.T.astype(int), np.arange(len(rows))
        scores = d_prime * rng.standard_normal((len(rows), 4))
        scores[every, target] += d_prime**2
        scores[every, cue] += np.log(3 * (weight / 4 + hits) / (3 * weight / 4 + misses))[trial]
        return 1 + lapsing(scores.argmax(axis=1), parameters[3], rng.integers(4, size=len(rows)), rng)

    rows = np.column_stack([np.arange(TRIALS), trials[["cue_location", "target_location"]] - 1]).astype(float)
    bounds = [LOG_SIGMA, (-2, 0, 3, 6), (-1, 0.5, 4, 7), LAPSE]
    return cv.Localisation(learns="validity", memory="free"), trials, rows, simulate, bounds, np.log(4)


def measure(case, seeds):
    cv.fit(*case(0)[:2], seed=0, draws=400, progress=False)
    for seed in range(1, seeds + 1):
        model, trials, rows, simulate, bounds, chance = case(seed)
        for held in (tables._memories, stages._grids, stages._recent):
            held.clear()
        ours, fit = timed(cv.fit, model, trials, seed=seed, progress=False)
        theirs, estimate = timed(maximise, simulate, trials["response"].to_numpy(), rows, bounds, chance, seed)
        yield {
            "case": case.__name__,
            "baseline": theirs,
            "ours": ours,
            "their_sigma": np.exp(estimate[0]),
            "our_sigma": fit.summary()["median"].iloc[0],
            "converged": fit.diagnostics.trustworthy,
        }


if __name__ == "__main__":
    cases = {
        case.__name__: case
        for case in (stimuli_yes_no, stimuli_localisation, staircase_yes_no, staircase_identification, learning)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="data sets of each kind")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    options = parser.parse_args()
    runs = pd.DataFrame([run for name in options.cases for run in measure(cases[name], options.seeds)])
    means = runs.groupby("case", sort=False).mean()
    print(means.assign(ratio=means["baseline"] / means["ours"]).sort_values("ratio").round(2).to_string())
