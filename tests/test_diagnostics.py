import numpy as np
import pandas as pd
import pytest

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.fitting.results.diagnostics import convergence, uninformed
from covertly.fitting.results.estimates import Draws

GOOD = {"parameter": ["sigma"], "participant": "s01", "condition": "", "r_hat": 1.01, "ess": 400.0, "ess_tail": 400.0}


@pytest.mark.parametrize(
    ("change", "divergences", "message"),
    [
        ({}, 0, "The sampler converged"),
        ({"r_hat": 1.02}, 0, "Do not trust this fit. The chains disagree about sigma (s01)"),
        ({"ess_tail": 399.0}, 0, "too few effective draws"),
        ({}, 1, "divergences), so it may have missed"),
        ({"r_hat": np.nan}, 0, "never moved"),
    ],
)
def test_verdicts(change, divergences, message):
    assert message in convergence(pd.DataFrame(GOOD | change), divergences).verdict


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (cv.YesNo(), {"response": lambda trials: 1 - trials["response"]}, "far below chance"),
        (cv.YesNo(), {"cue_validity": 0.5}, "expect a cue_validity of 0.5, but 8"),
        (cv.YesNo(), {"prevalence": 0.1}, "expect a prevalence of 0.1"),
        (cv.YesNo(capacity="free"), {}, "cannot tell sigma from capacity"),
        (cv.YesNo(cue_slope="free"), {}, "cannot tell cue_bias from cue_slope"),
        (cv.YesNo(), {}, None),
    ],
)
def test_cautions(model, change, message):
    trials = cv.YesNo(sigma=0.5).simulate(cv.design(2, 0.85), 1000, seed=1).drop(columns="correct")
    problem = Problem(model, trials.assign(**change))
    notes = problem.model.cautions(problem.trials.rows, problem.trials.participant)
    assert [message in note for note in notes] == [True] * bool(message)


@pytest.mark.parametrize(("sigma", "lapse", "far"), [(0, -2, []), (9, -2, ["sigma"]), (0, -20, []), (0, 20, ["lapse"])])
def test_an_estimate_far_from_its_prior_is_noted_unless_it_is_a_share_near_zero(sigma, lapse, far):
    trials = pd.DataFrame({"set_size": 2, "target_present": [0, 1], "response": [0, 1]})
    problem = Problem(cv.YesNo(criterion=0), trials)
    group = np.random.default_rng(0).normal([sigma, lapse], 0.1, (2, 50, 2))
    notes = uninformed(problem, Draws(group, group[:, :, None], group[..., :0], []))
    assert [note.split()[3] for note in notes if "far from" in note] == far
