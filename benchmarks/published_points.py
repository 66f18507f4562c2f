"""The 162 points that Figures 6 to 8 of Vincent (2015) plot: by covertly, and by vectorised NumPy simulation."""

import itertools

import numpy as np
from measuring import timed

import covertly as cv

TRIALS = 10**6

# Set sizes, validities and values of d′.
AREAS = [([2, 4, 8, 16], [None], [0.5, 1, 2])]
EFFECTS = [
    ([2], np.linspace(0.1, 0.9, 9), [1, 2]),
    ([2, 4], [0.7], np.linspace(0.1, 5, 31)),
    (range(2, 10), [0.5, 0.7], [1]),
]
ACCURACIES = [([2, 4], np.linspace(0, 1, 9), [0.5, 1, 2])]


def exact():
    measures = [
        (AREAS, cv.YesNo(sigma=1).auc, "auc"),
        (EFFECTS, cv.YesNo(sigma=1, rule="map").performance, "cueing_effect"),
        (ACCURACIES, cv.Localisation(sigma=1).performance, "proportion_correct"),
    ]
    return np.concatenate(
        [
            measure(cv.design(sizes, validities, signal=d_primes))[name]
            for panels, measure, name in measures
            for sizes, validities, d_primes in panels
        ]
    )


def log_weights(size, validity, d_prime, target, rng):
    """Places by trials. The cue is at place 0, and a target of -1 is none."""
    observations = rng.standard_normal((size, len(target))) + d_prime * (np.arange(size)[:, None] == target)
    prior = np.full(size, 1 / size) if validity is None else np.r_[validity, [(1 - validity) / (size - 1)] * (size - 1)]
    return d_prime * observations - d_prime**2 / 2 + np.log(prior + 1e-300)[:, None]


def area(size, validity, d_prime, rng):
    target = np.repeat([-1, 0], TRIALS // 2)
    absent, present = np.sort(np.exp(log_weights(size, validity, d_prime, target, rng)).sum(axis=0).reshape(2, -1))
    return np.searchsorted(absent, present).mean() / len(absent)


def effect(size, validity, d_prime, rng):
    yes = log_weights(size, validity, d_prime, np.repeat([0, 1], TRIALS // 2), rng).max(axis=0) > 0
    return np.subtract(*yes.reshape(2, -1).mean(axis=1))


def accuracy(size, validity, d_prime, rng):
    target = 1 * (rng.random(TRIALS) > validity)
    return np.mean(log_weights(size, validity, d_prime, target, rng).argmax(axis=0) == target)


def simulated():
    rng = np.random.default_rng(1)
    return np.array(
        [
            measure(*point, rng)
            for panels, measure in ((AREAS, area), (EFFECTS, effect), (ACCURACIES, accuracy))
            for panel in panels
            for point in itertools.product(*panel)
        ]
    )


def compare():
    """Seconds for each. Ours keeps no results between calls, so the first only loads its code."""
    exact()
    (ours, found), (theirs, expected) = timed(exact), timed(simulated)
    np.testing.assert_allclose(found, expected, atol=0.004)
    return ours, theirs
