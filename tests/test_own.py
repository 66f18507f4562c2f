"""An observer of the user's own, and the new tasks through a whole fit."""

import gc

import numpy as np
import pytest
from matplotlib import pyplot

import covertly as cv
from covertly.inference.search.percepts import Seen


def sharpened(xp, seen, values):
    return seen.log_prior + values["gain"] * seen.evidence


class Sharp(cv.YesNo):
    name = "sharp"
    own_rules = (cv.Rule("sharp", sharpened, parameters=[cv.Parameter.positive("gain", "weight of evidence", 1)]),)


class Averager(cv.YesNo):
    name = "averager"
    own_rules = (
        cv.Rule(
            "mean", lambda xp, seen, _: seen.outputs, lambda xp, scores, _: xp.mean(scores, axis=0), in_log_odds=False
        ),
    )


def test_an_own_rule_is_integrated_like_any_other():
    design = cv.design([2, 4], 0.7)
    np.testing.assert_allclose(
        Sharp(sigma=0.8).predict(design)["p_yes"], cv.YesNo(sigma=0.8).predict(design)["p_yes"], atol=0.002
    )


def test_an_own_rule_never_sees_the_places_that_a_smaller_display_lacks():
    design = cv.design([1, 4])
    expected = Averager(sigma=0.5).predict(design)["p_yes"]
    np.testing.assert_allclose(expected, [0.1587, 0.8413, 0.3085, 0.6915], atol=0.002)
    trials = Averager(sigma=0.5).simulate(design, repeats=5000, seed=1)
    np.testing.assert_allclose(trials["response"].to_numpy().reshape(4, -1).mean(axis=1), expected, atol=0.025)


def test_a_mistake_in_an_own_rule_is_raised_before_sampling():
    class Broken(cv.YesNo):
        name = "broken"
        own_rules = (cv.Rule("broken", lambda xp, seen, values: values["gian"]),)

    with pytest.raises(KeyError, match="gian"):
        cv.fit(Broken(), cv.YesNo(sigma=1).simulate(cv.design(2), 50, seed=1), progress=False)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"name": "yesno"}, "covertly has a model called"),
        ({"own_rules": (cv.Rule("mine"),)}, "a name of its own"),
        ({"name": "mine", "own_rules": (cv.Rule("max"),)}, "a name of its own"),
        (
            {"name": "mine", "own_rules": (cv.Rule("mine", parameters=[cv.Parameter.real("lapse", "", 0)]),)},
            "a name of its own",
        ),
    ],
)
def test_an_own_observer_cannot_take_a_name_that_is_in_use(contents, message):
    with pytest.raises(cv.InputError, match=message):
        type("Mine", (cv.YesNo,), contents | {"__module__": __name__})


@pytest.mark.parametrize("make", [lambda: cv.Parameter.positive("x", "", 0), lambda: cv.Parameter.real("x", "", 0, -1)])
def test_a_parameter_needs_a_usable_prior(make):
    with pytest.raises(cv.InputError, match="above 0"):
        make()


def test_ratings_through_the_commands_give_an_roc_with_a_point_for_each_criterion(run, tmp_path):
    cv.design(2).to_csv(tmp_path / "design.csv", index=False)
    model = "--model=ratings", "--set=levels=4"
    _, trials, _ = run(
        "simulate", tmp_path / "design.csv", *model, "--set=sigma=0.6", "--set=gap_3=1.5", "--trials=4000", "--seed=1"
    )
    trials.to_csv(tmp_path / "trials.csv", index=False)
    assert (
        run("fit", tmp_path / "trials.csv", *model, "--set=lapse=0.001", "--seed=1", "--out", tmp_path / "fit")[0] == 0
    )
    fit = cv.load(tmp_path / "fit")
    assert fit.diagnostics.trustworthy
    np.testing.assert_allclose(fit.summary()["median"], [0.6, 0, 0.75, 1.5], atol=0.1)
    assert len(fit.plot_roc().axes[0].lines[1].get_xdata()) == 3
    pyplot.close("all")


class SharpIdentifier(cv.Identification):
    name = "sharp identifier"
    own_rules = Sharp.own_rules


@pytest.mark.parametrize("target", ["feature", "conjunction"])
def test_pooling_alike_distractors_changes_nothing(target):
    """An own rule sees every item, while the optimal one has each group's distractors pooled beforehand."""
    own, builtin = (SharpIdentifier, cv.Identification) if target == "feature" else (Sharp, cv.YesNo)
    design, settings = cv.design(24, [0.6, 1]), {"sigma": 0.5, "target": target, "enhancement": 1.5}
    expected = own(**settings).predict(design).filter(regex="^p_")
    np.testing.assert_allclose(builtin(**settings).predict(design).filter(regex="^p_"), expected, atol=0.003)


@pytest.mark.parametrize("model", [cv.Identification, cv.TwoInterval])
def test_the_integrals_leave_no_arrays_for_the_garbage_collector(model):
    gc.collect()
    gc.disable()
    try:
        model(sigma=1, rule="linear").predict(cv.design(2))
        assert not any(type(each) is Seen for each in gc.get_objects())
    finally:
        gc.enable()
