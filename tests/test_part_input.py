"""Combinations that make no sense, and the columns that the parts read."""

import numpy as np
import pandas as pd
import pytest

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.inference.general import grids
from covertly.models.search import scene_cells

PLAIN = pd.DataFrame({"set_size": 2, "target_location": [1, 2, 1], "response": [1, 1, 1]})
SHOWN = PLAIN.assign(target_value=0.5, distractor_sd=1, stimulus_1=[0.5, -0.3, 0.5], stimulus_2=[0.9, 0.5, -1])
CUED = PLAIN.assign(cue_validity=0.8, cue_location=1)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (cv.Localisation, {"rule": "linear"}, "rule=linear cannot be combined with a task that asks where"),
        (cv.AbsentOrWhere, {"rule": "differences"}, "rule=differences cannot be combined with a task that asks where"),
        (cv.Identification, {"rule": "differences"}, "rule=differences cannot be combined with identification"),
        (cv.Identification, {"target": "conjunction"}, "target=conjunction cannot be combined with identification"),
        (cv.YesNo, {"target": "oddity", "rule": "serial"}, "rule=serial cannot be combined with target=oddity"),
        (cv.YesNo, {"target": "oddity", "noise": "von Mises"}, "noise=von_mises cannot be combined with target=oddity"),
        (cv.YesNo, {"period": 180}, "period=180 cannot be combined with noise=normal"),
        (cv.YesNo, {"resources": "fixed"}, "resources=fixed cannot be combined with an unset enhancement"),
        (cv.YesNo, {"learns": "validity", "rule": "max"}, "learns=validity cannot be combined with rule=max"),
        (cv.Localisation, {"learns": "prevalence"}, "learns=prevalence cannot be combined with localisation"),
        (cv.YesNo, {"target": "oddity", "sigma_ratio": 2}, "sigma_ratio has no effect"),
        (cv.YesNo, {"falloff_power": 2}, "It needs falloff"),
        (cv.YesNo, {"degrees_of_freedom": 3}, "It needs noise=student_t"),
        (cv.YesNo, {"noise_2": 3}, "several features"),
        (cv.YesNo, {"noise_3": 3, "target": "conjunction"}, "three features"),
        (cv.TwoInterval, {"prevalence_slope": 1}, "may be absent"),
        (cv.Localisation, {"payoff_slope": 1}, "with a criterion"),
        (cv.YesNo, {"rule": "matching", "decision_noise": 2}, "matching is decision_noise=1"),
        (cv.YesNo, {"inspected": 2}, "It needs rule=serial"),
        (cv.YesNo, {"memory": 2}, "It needs learns="),
        (cv.YesNo, {"rule": "max", "b": "free"}, "which max does not"),
        (cv.Ratings, {"levels": 4, "gap_4": 1}, "It needs levels=5"),
        (cv.Ratings, {}, "how many ratings"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_by_name(model, arguments, message):
    with pytest.raises(cv.InputError, match=message):
        model(**arguments)


CIRCULAR = cv.YesNo(noise="von_mises")
CLUSTERED = pd.concat([SHOWN.drop(columns="distractor_sd")] * 20, ignore_index=True)
GAP = SHOWN.rename(columns={"stimulus_2": "stimulus_3"}).assign(stimulus_2=np.nan, target_location=[1, 3, 1])


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (cv.YesNo(), SHOWN.drop(columns="distractor_sd"), "not all at their mean"),
        (CIRCULAR, CLUSTERED, "not all at their mean"),
        (CIRCULAR, SHOWN.assign(stimulus_2=[90, 0.5, -1]), "set period=360"),
        (cv.YesNo(), SHOWN.assign(target_value=2), "that is the target's"),
        (cv.YesNo(), SHOWN.assign(set_size=3), "another number of stimuli"),
        (cv.YesNo(), SHOWN.assign(stimulus_2="face.png"), "stimuli=ignored"),
        (cv.YesNo(), SHOWN.rename(columns={"stimulus_2": "stimulus_3"}), "without a gap"),
        (cv.YesNo(), SHOWN.drop(columns="target_location").assign(target_present=1, target_sd=1), "which item was"),
        (cv.Localisation(), GAP.assign(response=2), "that place had no stimulus"),
        (cv.Localisation(), GAP.assign(reliability_1=1, reliability_2=1), "needs reliability_1 to reliability_3"),
        (cv.Identification(), SHOWN.assign(signal=0.5), "needed with stimuli"),
        (cv.TwoInterval(), SHOWN.assign(target_interval=1), "cannot be combined with oddity"),
        (cv.YesNo(), PLAIN.assign(distractor_sd="uniform"), "set noise=von_mises"),
        (cv.YesNo(), PLAIN.assign(distractor_sd=-1), "an SD, 0 or more"),
        (cv.YesNo(), PLAIN.assign(distractor_correlation=0.5), "must vary to be correlated"),
        (CIRCULAR, PLAIN.assign(distractor_sd=1, distractor_correlation=0.5), "need noise=normal"),
        (cv.YesNo(target="oddity"), PLAIN.assign(target_sd=1), "all alike"),
        (cv.YesNo(target="oddity"), PLAIN.assign(set_size=1, target_location=1), "two items or more"),
        (cv.YesNo(), PLAIN.assign(reliability=0), "above 0"),
        (cv.YesNo(), PLAIN.assign(reliability_1=1), "for only 1 places"),
        (cv.YesNo(), PLAIN.assign(reliability_1=1, reliability_2=[1, None, 1]), "each item needs one"),
        (
            cv.YesNo(),
            PLAIN[["set_size", "response"]].assign(target_present=1, reliability_1=1, reliability_2=2),
            "the target's is needed",
        ),
        (
            cv.YesNo(),
            PLAIN.assign(cue_validity=0.8, cue_valid=1, reliability_1=1, reliability_2=2),
            "the cue's is needed",
        ),
        (cv.YesNo(falloff="free"), PLAIN, "needs eccentricities"),
        (cv.YesNo(falloff="free"), PLAIN.assign(target_eccentricity=[1, 2, 3]), "give that place another"),
        (cv.YesNo(falloff="free"), PLAIN.assign(target_eccentricity=1, target_location=1), "not every place"),
        (cv.YesNo(), PLAIN.assign(payoff_false_alarm=2), "a cost is negative"),
        (cv.YesNo(learns="validity"), CUED.assign(count=2), "each trial in its own row"),
        (cv.YesNo(learns="validity"), CUED.assign(trial=[3, 1, 2]), "Sort the table"),
        (cv.TwoInterval(learns="prevalence"), PLAIN.drop(columns="response").assign(correct=1), "a learner needs it"),
        (cv.TwoInterval(), PLAIN, "target_interval is empty, but it is needed to score"),
        (cv.TwoInterval(), PLAIN.assign(target_interval=[0, 1, 0]), "must be 1 or 2"),
        (cv.TwoInterval(criterion="free"), PLAIN.drop(columns="response").assign(correct=1), "A bias between"),
        (cv.Ratings(levels=4), PLAIN.assign(response=[0, 1, 3]), "a rating from 1"),
        (cv.Ratings(levels=4), PLAIN.drop(columns="response").assign(correct=1), "with the ratings"),
        (cv.AbsentOrWhere(), PLAIN.drop(columns="response").assign(correct=1), "the place chosen, or 0"),
        (cv.AbsentOrWhere(), PLAIN.assign(response=np.nan, correct=1), "'response' is empty"),
        (cv.AbsentOrWhere(), PLAIN.drop(columns="target_location").assign(target_present=1), "needed to score"),
        (cv.AbsentOrWhere(), PLAIN.assign(cue_validity=0.8, cue_valid=0), "what response means"),
        (
            cv.YesNo(
                noise="student_t",
                **dict.fromkeys(["degrees_of_freedom", "sigma_ratio", "enhancement", "decision_noise"], "free"),
            ),
            CUED,
            "Fix some of those parameters",
        ),
    ],
)
def test_a_table_that_the_parts_cannot_use_is_refused(model, table, message):
    with pytest.raises(cv.InputError, match=message):
        _ = Problem(model, table).likelihood


def test_what_has_no_answer_is_refused():
    with pytest.raises(cv.InputError, match="depends on the trials before"):
        cv.YesNo(sigma=1, learns="prevalence").performance(cv.design(2))
    with pytest.raises(cv.InputError, match="For several features"):
        cv.YesNo(sigma=1, target="conjunction").posterior(PLAIN.head(1), [[0, 1]])
    with pytest.raises(cv.InputError, match="the only unknown"):
        cv.YesNo(sigma=1).posterior(PLAIN.head(1).assign(distractor_sd=1), [[0, 1]], "mcmc")


def test_places_keep_their_own_numbers(run, tmp_path):
    GAP.assign(response=[3, 3, 1]).to_csv(tmp_path / "t.csv", index=False)
    status, table, _ = run("check", tmp_path / "t.csv", "--model", "localisation")
    assert status == 0
    assert sorted(map(tuple, table[["target_location", "response", "stimulus_3"]].to_numpy())) == [
        (1, 1, -1),
        (1, 3, 0.9),
        (3, 3, 0.5),
    ]
    trials = cv.Localisation(sigma=5).simulate(GAP, repeats=50, seed=1)
    assert set(trials["response"]) == set(trials["target_location"]) == {1, 3}
    assert trials["stimulus_2"].isna().all()


def test_columns_that_only_look_like_ours_are_left_alone():
    extra = PLAIN.assign(target_id=7, distractor_id="k", target_value=[10, 50, 10], target_eccentricity=[1, 2, 3])
    assert cv.YesNo(sigma=1).predict(extra)["p_yes"].equals(cv.YesNo(sigma=1).predict(PLAIN)["p_yes"])
    pictures = PLAIN.assign(stimulus_1="a.png", stimulus_2="b.png")
    assert (
        cv.YesNo(sigma=1, stimuli="ignored")
        .predict(pictures)["p_yes"]
        .equals(cv.YesNo(sigma=1).predict(PLAIN)["p_yes"])
    )


def test_the_targets_place_and_the_places_eccentricities_can_be_worked_out():
    unplaced = SHOWN.drop(columns="target_location").assign(target_present=1)
    observer = cv.YesNo(sigma=1, sigma_ratio=2)
    assert observer.predict(unplaced)["p_yes"].equals(observer.predict(SHOWN)["p_yes"])
    observer = cv.YesNo(sigma=1, falloff=2)
    stated, implied = PLAIN.assign(eccentricity_1=2, eccentricity_2=9), PLAIN.assign(target_eccentricity=[2, 9, 2])
    assert observer.predict(implied)["p_yes"].equals(observer.predict(stated)["p_yes"])


def test_surprising_stimuli_and_several_things_to_learn_are_pointed_out():
    def cautions(model, table):
        trials = Problem(model, table).trials
        return " ".join(model.cautions(trials.rows, trials.participant))

    trials = cv.YesNo(sigma=1).simulate(cv.design(4, distractor_sd=2), 100, seed=1)
    assert "times as far" not in cautions(cv.YesNo(), trials)
    assert "times as far from their mean as distractor_sd" in cautions(cv.YesNo(), trials.assign(distractor_sd=4))
    assert "about each value separately" in cautions(
        cv.YesNo(learns="validity"), CUED.assign(cue_validity=[0.8, 0.8, 0.2])
    )


@pytest.fixture
def tabulated():
    likelihood = Problem(cv.YesNo(lapse=0, criterion=0), SHOWN).likelihood
    return likelihood, cv.YesNo(sigma=0.7).values()


def test_the_audit_distrusts_a_table_that_is_off(tabulated, monkeypatch):
    likelihood, values = tabulated
    assert likelihood.cells.audit(values, np.ones(3)) == ([], [])
    exact = scene_cells.SceneCells._integrate
    for error, found in {0.003: [0, 1], 0.01: [1, 0]}.items():
        monkeypatch.setattr(scene_cells.SceneCells, "_integrate", lambda *given, error=error: exact(*given) + error)
        assert list(map(len, likelihood.cells.audit(values, np.ones(3)))) == found


def test_a_grid_never_clamps_or_follows_a_stale_address(tabulated, monkeypatch):
    likelihood, values = tabulated
    assert np.isnan(likelihood.cells.chances(values | {"sigma": 1e-30})).all()
    monkeypatch.setattr(grids, "MOST_BYTES", 0)
    with pytest.raises(MemoryError, match="tables of probabilities"):
        likelihood.cells.chances(values | {"sigma": 40.0})
    likelihood.cells.data["grids"][:, 0] += 1  # as if from another process
    assert np.isnan(likelihood.cells.chances(values)).all()
