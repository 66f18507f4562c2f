import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import covertly as cv

CUED = cv.design(set_size=[2, 4], cue_validity=[0.9, 0.2, 0.5])


def drawn(explorer, title):
    """The solid lines of one panel, by their labels."""
    (ax,) = [ax for ax in explorer._plot._figure.axes if ax.get_title() == title]
    return {line.get_label(): line.get_xydata() for line in ax.lines if line.get_linestyle() == "-"}


def test_moving_a_slider_draws_the_predictions_of_the_changed_observer():
    explorer = cv.YesNo(sigma=0.63, b=0.5).explore(CUED, sigma=(0.2, 1))
    assert list(explorer.sliders) == ["sigma", "b", "criterion", "lapse"]
    assert explorer.model.fixed["sigma"] == 0.63
    before = bytes(explorer.picture.value)
    explorer.sliders["sigma"].value = 0.4

    expected = cv.YesNo(sigma=0.4, b=0.5).performance(CUED).sort_values("cue_validity")
    for size, rows in expected.groupby("set_size"):
        line = drawn(explorer, "cueing effect")[f"set_size={size}"]
        np.testing.assert_allclose(line, rows[["cue_validity", "cueing_effect"]])
    assert bytes(explorer.picture.value) != before
    assert "sigma=0.4," in explorer.caption.value
    assert explorer._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "design"),
    [
        (cv.YesNo(b="free", capacity=0), cv.design([1, 2], [None, 1.0], signal=20)),
        (cv.Localisation(sigma=1), cv.design(prior=[[0.5, 0.5], [0.8, 0.2]])),
        (cv.Ratings(levels=3), cv.design(2, prevalence=[0.2, 0.5])),
        (cv.Identification(enhancement=2), cv.design(2, 0.8)),
        (cv.Flanker(), cv.Flanker().design().assign(deadline=1.5)),
    ],
    ids=["yesno", "localisation", "ratings", "identification", "flanker"],
)
def test_both_ends_of_every_slider_can_be_drawn(model, design):
    explorer = model.explore(design)
    for name, slider in explorer.sliders.items():
        start = slider.index
        for end in (0, len(slider.options) - 1):
            slider.index = end
            assert explorer.model.fixed[name] == slider.value
        slider.index = start


def test_an_unset_sigma_starts_in_the_units_of_the_signal():
    assert cv.YesNo().explore(cv.design(2, signal=30)).model.fixed["sigma"] == 20


def test_a_range_for_b_replaces_the_other_account_of_belief():
    explorer = cv.YesNo(sigma=1).explore(CUED, b=(0, 2))
    assert list(explorer.sliders) == ["sigma", "b", "criterion", "lapse"]
    assert explorer.model.fixed["b"] == 2


def test_the_simulated_curves_agree_with_predict():
    explorer = cv.Flanker().explore()
    exact = cv.Flanker().predict().drop_duplicates("distractor")
    both = pd.merge(explorer.table, exact, on="distractor", suffixes=("", "_exact"))
    assert len(both) == 3
    np.testing.assert_allclose(both["mean_rt"], both["mean_rt_exact"], atol=0.004)
    np.testing.assert_allclose(both["error_rate"], 1 - both["p_correct"], atol=0.008)


def test_values_that_are_refused_hide_the_picture(monkeypatch):
    explorer = cv.YesNo(sigma=1).explore(cv.design(2))

    def refuse(*_):
        raise cv.InputError("sigma < nothing")

    with monkeypatch.context() as patch:
        patch.setattr(cv.YesNo, "performance", refuse)
        explorer.sliders["sigma"].index += 1
    assert (explorer.picture.layout.visibility, explorer.caption.value) == ("hidden", "sigma &lt; nothing")
    explorer.sliders["sigma"].index += 1
    assert explorer.picture.layout.visibility == "visible"


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        (CUED, {"sigam": (0.1, 1)}, "Did you mean 'sigma'"),
        (CUED, {"sigma": 0.5}, "two rising numbers"),
        (CUED, {"sigma": (2, 1)}, "two rising numbers"),
        (CUED, {"lapse": (0, 2)}, "must be from 0 to 1"),
        (CUED, {"noise_2": (1, 2)}, "has no effect"),
        (CUED, {"x": "mask"}, "no condition 'mask'"),
        (cv.design(range(1, 14), signal=[1, 2]), {"x": "signal"}, "13 lines"),
    ],
)
def test_bad_arguments_are_refused(design, options, message):
    with pytest.raises(cv.InputError, match=message):
        cv.YesNo(sigma=1).explore(design, **options)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.delitem(sys.modules, "covertly.explore", raising=False)
    with pytest.raises(ImportError, match="pip install ipywidgets"):
        importlib.import_module("covertly.explore")
