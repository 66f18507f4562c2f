"""Section 3 of Vincent (2015), from the numbers behind our figures."""

import numpy as np
import pytest

from covertly.figures import phenomena


def curves(numbers):
    """Each curve's heights, by the first words of its name."""
    return {name.partition(" (")[0]: own.iloc[:, -1].to_numpy() for name, own in numbers.groupby("curve")}


def slopes(numbers):
    return {name.partition(" (")[0]: phenomena.slope(own) for name, own in numbers.groupby("curve")}


def test_threshold_slopes_are_near_peoples():
    found = slopes(phenomena.set_size()[1])
    assert found["yes/no"] == pytest.approx(0.25, abs=0.015)
    assert found["two intervals"] == pytest.approx(0.31, abs=0.015)
    assert found["yes/no, fixed capacity"] == pytest.approx(found["yes/no"] + 0.5, abs=1e-3)


def test_relevant_and_displayed_set_size_have_the_same_effect():
    shown, marked = curves(phenomena.relevant_set_size()[1]).values()
    np.testing.assert_allclose(marked, shown, atol=1e-4)
    assert shown[0] - shown[-1] > 0.1


def test_oddity_has_a_shallow_slope():
    found = slopes(phenomena.oddity()[1])
    assert abs(found["odd one out"]) < 0.1 < 0.25 < found["known target"]


def test_heterogeneity_harms_or_helps_by_the_overlap():
    numbers = phenomena.heterogeneity()[1].query("distractor_sd <= 3")
    for signal, direction in {3: -1, 0: 1}.items():
        for accuracy in curves(numbers[numbers["signal"] == signal]).values():
            assert (direction * np.diff(accuracy) > 0).all()
            assert abs(accuracy[-1] - accuracy[0]) > 0.05


def test_a_noisy_target_among_clear_distractors_is_the_easier():
    found = curves(phenomena.asymmetry()[1])
    gap = found["noisy among clear"] - found["clear among noisy"]
    assert gap[0] == pytest.approx(0, abs=1e-4)
    assert (np.diff(gap) > 0.03).all()


def test_a_conjunction_is_harder_than_either_of_its_features():
    for _, numbers in phenomena.conjunction()[1].groupby("rule"):
        found = curves(numbers)
        ranked = [
            found[name] for name in ("conjunction", "feature 2", "feature 1", "triple conjunction", "disjunction")
        ]
        assert (np.diff(ranked, axis=0) > 0.005).all()


def test_a_cue_that_is_always_wrong_is_as_good_as_one_item_fewer():
    found = curves(phenomena.invalid_cue()[1])
    assert found["optimal"][0] == pytest.approx(found["3 items, no cue"][0], abs=1e-6)
    assert found["optimal"].argmin() == 2, "the worst cue is the one that says nothing"
    assert found["drawn to the cue"][0] < found["optimal"][2]


def test_prevalence_moves_the_criterion_but_not_the_roc():
    numbers = phenomena.prevalence()[1]
    np.testing.assert_allclose(numbers["auc"], numbers["auc"][0], atol=1e-4)
    assert (np.diff(numbers[["hit_rate", "false_alarm_rate"]], axis=0) > 0.005).all()
