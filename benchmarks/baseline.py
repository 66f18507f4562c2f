"""The field's method on the cued yes/no task: PyIBS to estimate the likelihood, PyBADS to maximise it."""

import numpy as np
from pybads import BADS
from pyibs import IBS

# Lower, plausibly lower, plausibly upper, upper.
LOG_SIGMA, CRITERION, LAPSE = (-3, -1.2, 0.7, 2), (-3, -1, 1, 3), (0.001, 0.005, 0.1, 0.3)
BOUNDS = [LOG_SIGMA, (0, 0.1, 0.9, 1), CRITERION, LAPSE]  # the second is the weight 10b / (2 + 10b)


def simulate(parameters, rows, rng):
    """One answer for each row of (set size, validity, target's place), with the cue at place 1."""
    log_sigma, weight, criterion, lapse = parameters
    set_size, validity, target = rows.T
    d_prime = np.exp(-log_sigma)
    places = np.arange(1, int(set_size.max()) + 1)[:, None]
    observations = rng.standard_normal((len(places), len(rows))) + d_prime * (places == target)
    ratios = np.exp(d_prime * observations - d_prime**2 / 2) * (places <= set_size)
    believed = 0.5 + weight * (validity - 0.5)
    odds = believed * ratios[0] + (1 - believed) / (set_size - 1) * ratios[1:].sum(axis=0)
    chance = rng.random(len(rows))
    return np.where(chance < lapse, chance < lapse / 2, odds > np.exp(criterion)).astype(int)


def point_estimate(trials, seed):
    """Maximum likelihood for one participant."""
    target = np.where(trials.target_present == 0, 0, np.where(trials.cue_valid == 1, 1, 2))
    rows = np.column_stack([trials.set_size, trials.cue_validity, target]).astype(float)
    return maximise(simulate, trials.response.to_numpy(int), rows, BOUNDS, np.log(2), seed)


def maximise(simulate, responses, rows, bounds, chance, seed):
    """From one start, with 10 IBS repeats. IBS gives up on a setting that does worse than `chance` nats a trial."""
    lower, plausible_lower, plausible_upper, upper = np.array(bounds, float).T
    ibs = IBS(simulate, responses, rows, vectorized=True, neg_logl_threshold=len(rows) * chance, random_seed=seed)
    search = BADS(
        lambda parameters: ibs(parameters, num_reps=10, additional_output="std"),
        (plausible_lower + plausible_upper) / 2,
        lower,
        upper,
        plausible_lower,
        plausible_upper,
        options={"uncertainty_handling": True, "specify_target_noise": True, "display": "off", "random_seed": seed},
    )
    return search.optimize()["x"]
