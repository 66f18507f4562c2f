"""Every guard on models, designs and trial tables."""

import numpy as np
import pandas as pd
import pytest

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.fitting.results.labelling import labels, levels

YES_NO = {"set_size": 4, "target_present": [1, 0, 1], "response": [1, 0, 0]}
PLACES = {"set_size": 4, "target_location": [1, 2, 4], "response": [1, 3, 4]}
CUED = PLACES | {"cue_location": 1, "cue_validity": 0.7}
PRIORS = PLACES | {"prior_1": 0.4, "prior_2": 0.3, "prior_3": 0.2, "prior_4": 0.1}


def table(base, **changes):
    return pd.DataFrame(
        {name: values for name, values in (base | changes).items() if values is not None}, index=range(3)
    )


@pytest.mark.parametrize(
    ("model", "trials", "message"),
    [
        (
            cv.YesNo,
            table(YES_NO, response=[1, 2, 2]),
            r"row 1, response is 2, but must be 1 \(yes\) or 0 \(no\).*2 rows",
        ),
        (cv.YesNo, table(YES_NO, response=[0, -999, "None"]), "values such as -999, 'None'"),
        (cv.YesNo, table(YES_NO, response=[-1, 1, 1]), "response is -1.*--values 'response:THEIRS=OURS"),
        (cv.YesNo, table(YES_NO, signal=[1, -999, 2]), "signal is -999, but that looks like a code"),
        (cv.YesNo, table(YES_NO, signal=["1", "1_2", "2"]), "signal is '1_2'"),
        (cv.YesNo, table(YES_NO, target_present=None, target_location=[0, "absent", 3]), "Count from 1"),
        (cv.Localisation, table(CUED, cue_location=[0, 1, 3]), "cue_location is 0.*Count from 1"),
        (cv.Localisation, table(CUED, cue_valid=[1, "neutral", 0]), "cue_location gives a cue"),
        (cv.Localisation, table({"set_size": 2, "correct": [0.75, 0.9, 1], "count": 20}), "correct is 0.75"),
        (cv.YesNo, table(YES_NO, response=[0.75, 1, 1]), "response is 0.75"),
        (cv.YesNo, table(YES_NO, response=None), "needs a column 'response' or 'correct'"),
        (cv.YesNo, table(YES_NO, response=np.nan), "No trial in the table has an answer"),
        (
            cv.YesNo,
            table(YES_NO, correct=[1, 1, 1]),
            "row 2, correct is 1, but response and the target say the opposite",
        ),
        (cv.YesNo, table(YES_NO, response=[1, None, 0], correct=[1, 1, 0]), "response is empty, but correct is 1"),
        (cv.YesNo, table(YES_NO, set_size=None), "no column 'set_size'"),
        (cv.YesNo, table(YES_NO, set_size=[4, 129, 4]), "from 1 to 128"),
        (cv.YesNo, table(YES_NO, set_size=[4, None, 4]), "set_size is empty"),
        (cv.YesNo, table(YES_NO, target_present=None), "needs a column 'target_present'"),
        (cv.YesNo, table(YES_NO, target_location=[0, 0, 1]), "target_location is 0, but target_present is 1"),
        (cv.YesNo, table(YES_NO, target_location=[1, 1, 1]), "target_present is 0"),
        (cv.YesNo, table(YES_NO, target_present=None, target_location=[0, None, 3]), "Count from 1"),
        (cv.YesNo, table(YES_NO, prevalence=50), "write 80% as 0.8"),
        (cv.YesNo, table(YES_NO, prevalance=0.2), "'prevalance' but none called 'prevalence'"),
        (cv.YesNo, table(YES_NO, signal=[1, np.inf, 1]), "signal is inf"),
        (cv.YesNo, table(YES_NO, count=[1, 0.75, 2]), "count is 0.75"),
        (cv.YesNo, table(YES_NO, cue_validity=0.8), "a cued trial needs it"),
        (cv.YesNo, table(YES_NO, cue_valid=1), "needs the cue's validity"),
        (cv.YesNo, table(YES_NO, set_size=1, cue_valid=0, cue_validity=0.8), "one item cannot be invalidly cued"),
        (cv.YesNo, table(YES_NO, set_size=2, prior_1=0.8, prior_2=0.2), "needs the target's place"),
        (cv.YesNo, table(YES_NO, participant=["a", None, "b"]), "row 1, participant is empty"),
        (cv.YesNo, table(YES_NO, participant=["a", "group", "b"]), "stands for the typical participant"),
        (cv.YesNo, table(YES_NO, participant=["s1", "S1", "s2"]), "another letter case"),
        (cv.YesNo, table(YES_NO, Subject=[1, 1, 2]), "--column participant=subject"),
        (cv.YesNo, table(YES_NO, Response=1), "2 columns called 'response'"),
        (cv.YesNo, table(YES_NO)[:0], "has 0 rows"),
        (cv.YesNo, [1, 2], "Expected a table"),
        (cv.Localisation, table(PLACES, response=[0, 1, 3]), "places count from 1"),
        (cv.Localisation, table(PLACES, target_location=[0, 1, 3]), "every trial has a target"),
        (cv.Localisation, table(PLACES, target_present=[1, 0, 1]), "every trial of this task has a target"),
        (cv.Localisation, table(PLACES, target_location=None), "needed to score response"),
        (cv.Localisation, table({"set_size": 1, "correct": [1, 0, 1]}), "the only place cannot be the wrong one"),
        (cv.Localisation, table(CUED, cue_validity=80), "cue_validity is 80"),
        (cv.Localisation, table(CUED, cue_location=5), "cue_location is 5"),
        (cv.Localisation, table(CUED, cue_valid=1), "row 1, cue_valid is 1, but cue_location and target_location say"),
        (cv.Localisation, table(CUED, cue_location=0, cue_valid=1), "cue_valid is 1"),
        (cv.Localisation, table(PRIORS, prior_4=0.3), "must add up to 1"),
        (cv.Localisation, table(PRIORS, prior_2=None), "without a gap"),
        (cv.Localisation, table(PRIORS, prior_2=np.nan), "each place needs a prior"),
        (cv.Localisation, table(PRIORS, prior_4=None), "priors for only 3 places"),
        (cv.Localisation, table(PRIORS, prior_5=0.1), "beyond set_size"),
        (cv.Localisation, table(PRIORS, cue_validity=0.7), "one or the other"),
        (cv.Localisation, table(PRIORS, cue_valid=1), "needs cue_location"),
    ],
)
def test_bad_trials_are_refused(model, trials, message):
    with pytest.raises(cv.InputError, match=message):
        Problem(model(), trials)


def test_spellings_are_understood():
    typed = pd.DataFrame(
        {"Set Size": ["4", "4.0", " 4"], "target_present": ["Present", "absent", True], "RESPONSE": ["Yes", "no", "N "]}
        | {"cue_valid": ["valid", "", "INVALID"], "cue_validity": ["70%", 0.1 * 7, 0.7], "notes": None}
    )
    clean = table(YES_NO, cue_valid=[1, None, 0], cue_validity=0.7)
    assert Problem(cv.YesNo(), typed).conditions().equals(Problem(cv.YesNo(), clean).conditions())


@pytest.mark.parametrize(("age", "message"), [(-999, "a code for no value"), ("?", "other rows hold numbers")])
def test_a_covariate_has_no_codes_for_missing_values(age, message):
    trials = pd.DataFrame({"set_size": 2, "correct": 1, "age": [20, 31, 45, age]})
    with pytest.raises(cv.InputError, match=f"In row 3, age is .*{message}"):
        Problem(cv.Localisation(sigma="~ age"), trials)


def test_decimal_conditions_are_one_and_can_be_looked_up():
    trials = table(YES_NO, level=[0.7, 0.1 * 7, 1])
    assert labels(levels(Problem(cv.YesNo(sigma="~ C(level)"), trials).covariates())) == ["level=0.7", "level=1"]


def test_unanswered_trials_are_counted_and_labels_kept():
    trials = Problem(
        cv.YesNo(), table(YES_NO, response=[1, None, 0], participant=[10, "007", "007"], count=[1, 4, 2])
    ).trials
    assert trials.participants == ["10", "007"]
    assert trials.describe() == [
        "Read 3 answered trials from 2 participants.",
        "Left out 4 unanswered trials (007: 4).",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sigam": 1}, "Did you mean 'sigma'"),
        ({"sigma": -1}, "must be from"),
        ({"sigma": np.nan}, "must be from"),
        ({"sigma": [1]}, "must be a number, 'free'"),
        ({"sigma": "0,5"}, "Cannot read"),
        ({"sigma": "__import__('os').getcwd()"}, "Cannot read"),
        ({"sigma": "LogNormal(0, print(1))"}, "Cannot read"),
        ({"sigma": "LogNorml(0, 1)"}, "Did you mean|Choose from"),
        ({"sigma": "LogNormal(0)"}, "needs these numbers"),
        ({"sigma": "LogNormal(0, -1)"}, "must be positive"),
        ({"sigma": "Uniform(2, 1)"}, "lower must be below upper"),
        ({"sigma": "Normal(1, 1)"}, "allows values that sigma cannot take"),
        ({"sigma": "~"}, "formula for sigma is empty"),
        ({"lapse": "Beta(mu=0.1, sigma=0.5)"}, "must be below"),
        ({"lapse": 5}, "from 0 to 1"),
        ({"rule": "best"}, "optimal, map"),
        ({"b": 1, "cue_bias": "free"}, "Set only one"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(cv.InputError, match=message):
        cv.YesNo(**arguments)


OBSERVER, DESIGN = cv.YesNo(sigma=1), cv.design(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.YesNo().predict(DESIGN), "sigma must be a number"),
        (lambda: cv.Localisation(criterion=0), "no localisation parameter or option 'criterion'"),
        (lambda: cv.design(), "either set_size"),
        (lambda: cv.design(2, target_present=1), "works out target_present itself"),
        (lambda: OBSERVER.simulate(DESIGN, 5, repeats=5), "not both"),
        (lambda: OBSERVER.simulate(DESIGN, 2.5), "whole number"),
        (lambda: OBSERVER.simulate(DESIGN, 10**6, participants=100), "a simulation must have"),
        (lambda: OBSERVER.simulate(DESIGN.assign(weight=0), 5), "Every weight is 0"),
        (lambda: OBSERVER.simulate(DESIGN.assign(participant="a"), participants=2), "already has a participant"),
        (lambda: OBSERVER.simulate(DESIGN, spread={"lapse": 1}), "cannot differ around it"),
        (lambda: OBSERVER.simulate(DESIGN, spread={"sigma": -1}), "0 or more"),
        (lambda: OBSERVER.simulate(DESIGN, spread={"sgma": 1}), "Did you mean"),
        (lambda: OBSERVER.simulate(DESIGN, seed=-1), "seed is -1"),
        (lambda: OBSERVER.posterior(DESIGN, [1, 2]), "2 trials by 2 places"),
        (lambda: OBSERVER.posterior(DESIGN, np.ones((2, 2)), "gibbs"), "enumeration, mcmc"),
        (lambda: OBSERVER.threshold(DESIGN, 75), "between 0 and 1"),
        (lambda: OBSERVER.roc(cv.design(2, prevalence=1)), "prevalence cannot be"),
        (lambda: cv.fit(cv.YesNo(sigma=1, criterion=0, lapse=0), table(YES_NO)), "nothing to fit"),
        (lambda: cv.fit("yesno", table(YES_NO)), "Expected a model"),
        (lambda: cv.fit(cv.YesNo(), table(YES_NO), chains=1), "chains is 1"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(cv.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("covertly.models.search.cells.MOST_CONDITIONS", "distinct conditions"),
        ("covertly.models.search.arrangements.MOST_ARRANGEMENTS", "distinct spatial priors"),
        ("covertly.models.columns.MOST_ROWS", "has 3 rows"),
        ("covertly.fitting.trials.MOST_PARTICIPANTS", "has 3 participants"),
    ],
)
def test_limits(monkeypatch, limit, message):
    monkeypatch.setattr(limit, 2)
    with pytest.raises(cv.InputError, match=message):
        _ = Problem(cv.YesNo(), table(YES_NO, set_size=[2, 3, 4], participant=list("abc"))).likelihood


def test_models_do_not_change():
    with pytest.raises(AttributeError, match="replace"):
        OBSERVER.sigma = 2
    assert OBSERVER.replace(b="free") == cv.YesNo(b="free", sigma="1") != OBSERVER
