"""Leave-one-out prediction, comparison, selection, and what else is worked out from a fit."""

from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.stats import norm

import covertly as cv
from covertly.fitting.formulas import Formula
from covertly.fitting.results import loo
from covertly.fitting.studies.selection import Selection

DESIGN = cv.design([1, 2, 8])


def fit(model, trials):
    return cv.fit(model, trials, seed=1, progress=False)


@pytest.fixture(scope="module")
def trials():
    truth = cv.YesNo(sigma=0.3, capacity=0.5, lapse=0.02)
    return truth.simulate(DESIGN, 500, participants=4, spread={"sigma": 0.1}, seed=1)


@pytest.fixture(scope="module")
def fits(trials):
    return {"unlimited": fit(cv.YesNo(), trials), "limited": fit(cv.YesNo(capacity="free"), trials)}


def test_loo_leaves_out_trials_and_matches_exact_integration():
    result = fit(
        cv.Localisation(sigma="Uniform(0.3, 3)", lapse=0),
        pd.DataFrame({"set_size": 2, "correct": [1, 0], "count": [23, 7]}),
    )
    right = norm.cdf(1 / np.linspace(0.3, 3, 5000) / np.sqrt(2))
    evidence = [np.log(np.sum(right**hits * (1 - right) ** errors)) for hits, errors in [(23, 7), (22, 7), (23, 6)]]
    np.testing.assert_allclose(result.loo()["elpd"], evidence[0] - np.array(evidence[1:]), atol=0.02)


def test_loo_matches_arviz_on_every_trial_but_computes_each_kind_once(fits, monkeypatch):
    result, sizes, every = fits["limited"], [], loo.log_chances
    monkeypatch.setattr(
        loo, "log_chances", lambda problem, rows, draws: sizes.append(len(rows)) or every(problem, rows, draws)
    )
    ours = loo.pointwise(result.problem, result.draws)[:100]
    assert sizes[0] == sum(sizes) <= 4 * len(DESIGN) * 2
    each = every(result.problem, np.arange(100), result.draws.some(4000)).T.reshape(4, -1, 100)
    theirs = az.loo(az.from_dict({"posterior": {"x": each[..., 0]}, "log_likelihood": {"y": each}}), reff=1.0)
    np.testing.assert_allclose(ours["elpd"], theirs.elpd_i, atol=1e-9)
    np.testing.assert_allclose(ours["pareto_k"], theirs.pareto_k, atol=1e-9)


def test_compare_prefers_the_true_model_however_the_trials_are_listed(fits, trials):
    result = cv.compare(fits)
    assert result.table["model"].tolist() == ["limited", "unlimited"]
    difference = fits["unlimited"].loo()["elpd"] - fits["limited"].loo()["elpd"]
    worse = result.table.iloc[1]
    assert (worse["elpd_diff"], worse["dse"]) == pytest.approx(
        (difference.sum(), difference.std(ddof=0) * np.sqrt(len(trials)))
    )
    assert "limited predicts these participants better" in result.verdict
    assert result.by_participant.groupby("model")["elpd_diff"].sum()["unlimited"] == pytest.approx(worse["elpd_diff"])

    counted = trials.groupby(["response", "participant", "set_size", "target_present"]).size().reset_index(name="count")
    again = cv.compare(fits | {"unlimited": fit(cv.YesNo(), counted)})
    pd.testing.assert_frame_equal(again.table, result.table, rtol=1e-6)


def test_fits_to_different_trials_are_refused(fits, trials):
    changed = trials.drop(columns="correct").assign(response=np.r_[1 - trials["response"][:1], trials["response"][1:]])
    with pytest.raises(cv.InputError, match=r"different trials .*1,999 match"):
        cv.compare([fits["limited"], fit(cv.YesNo(), changed)])
    for given, message in [([fits["limited"]], "at least two"), (fits["limited"], "as a list")]:
        with pytest.raises(cv.InputError, match=message):
            cv.compare(given)


def test_an_unreliable_score_is_flagged(fits, trials, monkeypatch):
    with pytest.warns(cv.FitWarning):
        brief = cv.fit(cv.YesNo(), trials, seed=1, draws=60, progress=False)
    monkeypatch.setattr("covertly.fitting.studies.comparison.HIGHEST_K", 0.05)
    with pytest.warns(cv.FitWarning) as caught:
        cv.compare({"brief": brief, "limited": fits["limited"]})
    said = " ".join(str(warning.message) for warning in caught)
    assert "brief is not to be trusted" in said
    assert "Pareto k above" in said


def test_selection_matches_the_closed_forms():
    decisive = Selection(pd.DataFrame({"a": [0] * 9 + [-50] * 3, "b": [-50] * 9 + [0] * 3}))
    assert decisive.table["frequency"].tolist() == pytest.approx([10 / 14, 4 / 14])
    exceedance = np.mean(np.random.default_rng(0).beta(10, 4, 10**6) > 0.5)
    risk = 1 / (1 + 2**12 / (13 * 220))  # the evidence of 9 in 12 under any frequency is 1 / (13 · C(12, 9))
    assert decisive.omnibus_risk == pytest.approx(risk)
    assert decisive.table["protected_exceedance"][0] == pytest.approx(exceedance * (1 - risk) + risk / 2, abs=1e-3)
    even = Selection(pd.DataFrame(np.zeros((10, 3)), columns=list("abc")))
    assert even.table["protected_exceedance"].tolist() == pytest.approx([1 / 3] * 3)


def test_select_fits_each_person_alone(fits, trials):
    with ThreadPoolExecutor(1) as executor:
        result = cv.select(fits, seed=1, executor=executor, progress=False)
    assert result.table["model"][0] == "limited"
    alone = fit(fits["limited"].model, trials.query("participant == 's02'")).loo()["elpd"].sum()
    assert result.scores.loc["s02", "limited"] == pytest.approx(alone, abs=0.5)


def test_one_person_keeps_only_the_terms_that_vary_for_them():
    table = pd.DataFrame({"group": list("aabb"), "n": [1, 2, 1, 2]})
    within = [
        Formula("sigma", text, table, np.array([0, 0, 1, 1])).within(np.array([0, 1]))
        for text in ("group * log(n)", "group")
    ]
    assert within == ["log(n)", None]


def test_derived_quantities_follow_from_the_draws(fits):
    result = fits["limited"]
    derived = result.derived().query("participant == 's03' and condition == 'set_size=8'").set_index("quantity")
    own = result.idata.posterior.sel(participant="s03")
    assert derived.loc["d_prime", "median"] == pytest.approx(
        float((1 / own["sigma"] / 8 ** own["capacity"]).median()), rel=0.01
    )
    typical = cv.YesNo(**{name: float(own[name].median()) for name in ("sigma", "capacity", "criterion", "lapse")})
    threshold = derived.loc["threshold"]
    assert threshold["median"] == pytest.approx(typical.threshold(cv.design(8))["threshold"].item(), rel=0.03)
    assert (
        threshold["lower"]
        < cv.YesNo(sigma=0.3, capacity=0.5, lapse=0.02).threshold(cv.design(8))["threshold"].item()
        < 1.3 * threshold["upper"]
    )


def test_predictions_for_a_design_that_was_not_run(fits):
    design = cv.design(16, signal=2)
    predicted = fits["limited"].predict(design, draws=100)
    truth = cv.YesNo(sigma=0.3, capacity=0.5, lapse=0.02).predict(design)["p_yes"]
    assert truth.between(predicted["p_yes_lower"], predicted["p_yes_upper"]).all()
    assert (predicted["p_yes_upper"] - predicted["p_yes_lower"]).between(0.01, 0.35).all()
    with pytest.raises(cv.InputError, match="no participant"):
        fits["limited"].predict(design, "nobody")


def test_contrasts_and_conditions_of_a_formula():
    rows = pd.DataFrame(
        {"set_size": 2, "mask": ["on", "on", "off", "off"], "correct": [1, 0, 1, 0], "count": [7000, 3000, 9000, 1000]}
    )
    result = fit(cv.Localisation(sigma="~ mask", lapse=0), rows)
    contrast = result.contrasts().iloc[0]
    assert contrast["contrast"] == "mask=off minus mask=on"
    assert contrast["median"] == pytest.approx((1 / norm.ppf(0.9) - 1 / norm.ppf(0.7)) / np.sqrt(2), abs=0.01)
    assert contrast["p_positive"] == 0
    design = cv.design(2, mask=["on", "off"])
    assert result.predict(design, draws=40)["p_correct"].tolist() == pytest.approx([0.7, 0.9], abs=0.005)
    for bad, message in [
        (design.drop(columns="mask"), "needs a column 'mask'"),
        (design.assign(mask="half"), "knows only values"),
    ]:
        with pytest.raises(cv.InputError, match=message):
            result.predict(bad)
    with pytest.raises(cv.InputError, match="no ROC curve"):
        result.plot_roc()


def test_sensitivity_tells_the_prior_from_the_data():
    rows = pd.DataFrame(
        {"set_size": 2, "cue_validity": 0.5, "target_present": [1, 1, 0, 0], "cue_valid": 1, "response": [1, 0, 1, 0]}
    )
    table = fit(cv.YesNo(b="free"), rows.assign(count=[350, 150, 160, 340])).sensitivity().set_index("parameter")
    assert table.loc[["criterion", "b"], "finding"].tolist() == ["", "the prior decides"]


def test_checks_show_the_optimal_observer_and_the_roc(fits):
    result = fits["limited"]
    means = result.idata.posterior.sel(participant="s01")
    ideal = cv.YesNo(sigma=float(np.exp(np.log(means["sigma"]).mean())), capacity=float(means["capacity"].mean()))
    optimal = result.ppc().query("participant == 's01'")["optimal"]
    np.testing.assert_allclose(optimal, ideal.predict(DESIGN)["p_yes"], atol=3e-4)

    curve, point = result.plot_roc("s01").axes[0].lines[4:6]
    own = result.trials.query("participant == 's01' and set_size == 8").groupby("target_present")["response"].mean()
    assert point.get_xydata()[0] == pytest.approx(own.to_numpy())
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(
        ideal.auc(cv.design(8))["auc"].item(), abs=0.02
    )
    with pytest.raises(cv.InputError, match="no varying column 'signal'"):
        result.plot_ppc(x="signal")
    pyplot.close("all")


def test_prior_predictive_intervals_are_those_of_the_prior():
    model = cv.Localisation(sigma="LogNormal(0, 0.3)", lapse=0)
    check = cv.prior_predictive(model, cv.design(2), trials=20_000, seed=1)
    expected = norm.cdf(np.exp(0.3 * norm.ppf([0.025, 0.5, 0.975])) / np.sqrt(2))
    np.testing.assert_allclose(check.table[["lower", "median", "upper"]].iloc[0], expected, atol=0.015)
    assert check.table["observed"].isna().all()


def test_commands_on_saved_fits(fits, run, tmp_path):
    for name, result in fits.items():
        result.save(tmp_path / name / "fit.nc")
    folder = tmp_path / "limited"
    _, table, said = run("compare", tmp_path / "unlimited", folder)
    assert table.columns[:4].tolist() == ["model", "elpd", "elpd_diff", "dse"]
    assert table["model"].tolist() == ["limited", "unlimited"]
    assert "leaving out one trial at a time" in said
    assert len(run("compare", tmp_path / "unlimited", folder, "--by-participant")[1]) == 8
    assert set(run("derive", folder)[1]["quantity"]) == {"d_prime", "threshold"}
    assert "capacity" in run("sensitivity", folder)[1]["parameter"].tolist()
    assert run("ppc", tmp_path / "unlimited", "--plot", tmp_path / "check.pdf")[1]["missed"].any()
    assert (tmp_path / "check.pdf").read_bytes().startswith(b"%PDF")
    assert not run("ppc", folder, "--prior")[1]["missed"].any()
    assert [run("ppc", folder, *bad)[0] for bad in (["--roc"], ["--plot", tmp_path / "check.doc"])] == [2, 2]
    run("report", folder)
    page = (folder / "report.html").read_text()
    assert "(Vincent, 2015; rule = optimal) to 2,000 trials from 4 participants" in page
    pyplot.close("all")


@pytest.mark.parametrize(
    ("search", "verdict"), [("2v5", "limited predicts these participants better"), ("orientation", "little to choose")]
)
def test_palmer_needs_limited_capacity_only_for_2_versus_5(shared, search, verdict):
    trials = cv.read_trials(shared / "data/palmer2011_search.csv", where=f"search == '{search}'")
    result = cv.compare({"limited": fit(cv.YesNo(capacity="free"), trials), "fixed": fit(cv.YesNo(), trials)})
    assert verdict in result.verdict
