"""The posterior: its density, its sampling, and what it recovers."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.stats import norm

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.fitting.sampling.sampler import Sampler


def fit(model, trials, **options):
    return cv.fit(model, trials, seed=1, progress=False, **options)


def estimate(result, parameter, participant="group"):
    return result.summary().query("parameter == @parameter and participant == @participant").iloc[0]


def expected_counts(observer, design, trials):
    """Data with no sampling noise."""
    rows = observer.predict(design)
    answers = {1: rows["p_yes"], 0: 1 - rows["p_yes"]} if "p_yes" in rows else {n: rows[f"p_{n}"] for n in (1, 2, 3, 4)}
    counts = pd.concat(rows.assign(response=n, count=(trials * rows["weight"] * p).round()) for n, p in answers.items())
    return counts[counts["count"] > 0]


@pytest.mark.parametrize("model", [cv.YesNo, cv.Localisation])
def test_sigma_and_b_are_recovered_exactly_from_noiseless_data(model, cueing):
    result = fit(model(b="free"), expected_counts(model(sigma=0.6, b=0.5, lapse=0.03), cueing, 2e7))
    for name, value in {"sigma": 0.6, "b": 0.5, "lapse": 0.03}.items():
        assert estimate(result, name)["median"] == pytest.approx(value, rel=0.01)


@pytest.mark.parametrize("model", [cv.YesNo, cv.Localisation])
def test_sigma_and_b_are_recovered_from_a_simulated_group(model, cueing):
    spread = {"sigma": 0.25, "b": 0.5, "lapse": 1.0}
    trials = model(sigma=0.7, b=0.3, lapse=0.02).simulate(cueing, 2000, participants=16, spread=spread, seed=3)
    result, truth = fit(model(b="free"), trials), trials.groupby("participant").first()
    for name, value in {"sigma": 0.7, "b": 0.3}.items():
        group = estimate(result, name)
        assert group["lower"] < value < group["upper"] < {"sigma": 1.5, "b": 5}[name] * group["lower"]
        own = result.summary().query("parameter == @name").set_index("participant").loc[truth.index]
        assert truth[f"true_{name}"].between(own["lower"], own["upper"]).sum() >= 13
    assert np.corrcoef(result.idata.posterior["sigma"].median(["chain", "draw"]), truth["true_sigma"])[0, 1] > 0.9


def test_the_posterior_matches_quadrature_of_the_closed_form():
    trials = pd.DataFrame({"set_size": 2, "correct": [1, 0], "count": [23, 7]})
    result = fit(cv.Localisation(sigma="Uniform(0.3, 3)", lapse=0), trials, draws=10_000)
    sigma = np.linspace(0.3, 3, 5000)
    mass = np.cumsum(norm.cdf(1 / sigma / np.sqrt(2)) ** 23 * norm.sf(1 / sigma / np.sqrt(2)) ** 7)
    expected = np.interp([0.5, 0.025, 0.975], mass / mass[-1], sigma)
    np.testing.assert_allclose(
        estimate(result, "sigma")[["median", "lower", "upper"]].astype(float), expected, rtol=0.03
    )


@pytest.fixture(scope="module")
def awkward():
    """Formulas within and between people, a prior that is not normal on the link scale, and unequal noise."""
    design = cv.design([2, 4], 0.75, mask=["on", "off"])
    trials = cv.YesNo(sigma=0.6, lapse=0.05).simulate(design, 300, participants=4, spread={"sigma": 0.2}, seed=1)
    model = cv.YesNo(sigma="Gamma(4, 5) ~ mask + age", sigma_ratio="free", lapse="Beta(1, 20)")
    return model, trials.assign(age=trials["participant"].map({"s01": 20, "s02": 31, "s03": 45, "s04": 62}))


def test_the_sampler_sees_the_pymc_model_through_a_change_of_variables(awkward):
    model, trials = awkward
    sampler, graph = Sampler(Problem(model, trials), print), model.to_pymc(trials)
    coordinates, density = sampler.coordinates, sampler.density
    plain = pm.model.transform.conditioning.remove_value_transforms(graph)
    pymc_density, names = plain.compile_logp(mode="FAST_COMPILE"), [variable.name for variable in plain.free_RVs]

    def variables(position):
        return {name: coordinates.variables(np, density.data, position)[0][name] for name in names}

    def slopes(function, position):
        return (
            np.array([function(position + step) - function(position - step) for step in 1e-5 * np.eye(len(position))])
            / 2e-5
        )

    gaps = []
    for position in coordinates.centre + 0.3 * np.random.default_rng(1).normal(size=(3, len(coordinates.centre))):
        jacobian = slopes(lambda at: np.concatenate([np.ravel(each) for each in variables(at).values()]), position)
        value, gradient = density(position)
        gaps.append(value - pymc_density(variables(position)) - np.linalg.slogdet(jacobian)[1])
        np.testing.assert_allclose(gradient, slopes(lambda at: density(at)[0], position), rtol=1e-3, atol=2e-3)
    assert np.ptp(gaps) < 1e-5


def test_the_pymc_model_supports_the_usual_tools(awkward):
    model, trials = awkward
    with model.to_pymc(trials):
        prior = pm.sample_prior_predictive(20, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"})
    assert prior["prior"]["sigma"].dims == ("chain", "draw", "participant", "sigma_condition")
    assert (prior["prior_predictive"]["responses"].sum(["cell", "answer"]) == len(trials)).all()


def test_formulas_are_reported_by_condition(awkward):
    with pytest.warns(cv.FitWarning):  # labels need few draws, and a free sigma_ratio is slow to sample
        result = fit(*awkward, draws=30, tune=30)
    rows = result.summary().query("parameter == 'sigma' and participant == 's02'")
    assert rows["condition"].tolist() == ["mask=off, age=31", "mask=on, age=31"]
    labelled = result.idata.posterior["sigma"].sel(participant="s02", sigma_condition="mask=on")
    assert labelled.median() == pytest.approx(rows["median"].iloc[1])
    assert result.effects()["term"].tolist() == ["Intercept", "mask[on]", "age"]


def test_likelihoods_of_single_trials_are_the_predictions(cueing):
    truth = cv.Localisation(sigma=0.8, cue_bias=0.4, lapse=0.1)
    trials = truth.simulate(cueing, 300, seed=1)
    predicted = truth.predict(trials).filter(regex=r"^p_\d").to_numpy()[np.arange(300), trials["response"] - 1]
    problem = Problem(truth.replace(sigma="free", cue_slope=1), trials)
    np.testing.assert_allclose(
        np.exp(problem.likelihood.log_chances(problem.condition_values(np.log([[0.8]])))), predicted, rtol=2e-3
    )


def test_default_priors_follow_the_units_of_a_staircase():
    design = cv.design([2, 8], signal=np.geomspace(0.5, 4, 150))
    trials = cv.YesNo(sigma=0.9).simulate(design, 600, seed=1)
    plain, scaled = fit(cv.YesNo(), trials), fit(cv.YesNo(), trials.assign(signal=trials["signal"] * 5000))
    sigma = estimate(plain, "sigma", "s01")
    assert sigma["lower"] < 0.9 < sigma["upper"]
    assert estimate(scaled, "sigma", "s01")["median"] == pytest.approx(5000 * sigma["median"], rel=0.01)
    assert plain.ppc()["signal"].nunique() == 5


def people(**counts):
    """Hits, misses, false alarms and correct rejections for each person."""
    rows = pd.DataFrame({"set_size": 4, "target_present": [1, 1, 0, 0], "response": [1, 0, 1, 0]})
    return pd.concat(rows.assign(participant=name, count=each) for name, each in counts.items())


EXTREMES = {
    "ceiling": [20, 0, 0, 20],
    "chance": [101, 99, 100, 100],
    "brief": [1, 1, 0, 1],
    "always_yes": [50, 0, 50, 0],
}


@pytest.mark.parametrize(
    ("names", "notes"),
    [
        (["ceiling"], ["ceiling: no errors"]),
        (["chance"], ["chance: no better than chance"]),
        (["brief"], ["brief: fewer than 20 trials", "next to nothing about lapse"]),
        (["always_yes"], ["no better than chance"]),
        (list(EXTREMES)[:3], ["no errors", "no better than chance", "fewer than 20"]),
    ],
)
def test_ceiling_and_chance_converge_and_are_pointed_out(names, notes):
    result = fit(cv.YesNo(), people(**{name: EXTREMES[name] for name in names}))
    assert result.diagnostics.trustworthy
    for note in notes:
        assert note in str(result.diagnostics)


@pytest.mark.parametrize("extreme", [[101, 99, 100, 100], [140, 60, 141, 59]], ids=["chance", "biased guessing"])
def test_an_ordinary_group_with_extreme_people_converges(extreme):
    ordinary = {f"s{n}": [140 + 5 * n, 60 - 5 * n, 50 - 3 * n, 150 + 3 * n] for n in range(6)}
    result = fit(cv.YesNo(), people(ceiling=EXTREMES["ceiling"], extreme=extreme, **ordinary))
    assert result.diagnostics.trustworthy


def test_lapses_beyond_the_ceiling_are_pointed_out_and_a_wider_prior_finds_them():
    trials = expected_counts(cv.YesNo(sigma=0.7, lapse=0.35), cv.design(4, signal=[0.5, 1, 2, 6]), 20_000)
    assert "lapse is near the ceiling of its prior, 0.2" in str(fit(cv.YesNo(), trials).diagnostics)
    assert estimate(fit(cv.YesNo(lapse="Uniform(0, 0.6)"), trials), "lapse")["median"] == pytest.approx(0.35, abs=0.01)


def test_too_few_draws_are_not_trusted():
    with pytest.warns(cv.FitWarning, match="Do not trust this fit.*too few effective draws"):
        assert not fit(cv.YesNo(), people(a=[80, 20, 30, 70]), draws=20).diagnostics.trustworthy


def test_an_impossible_trial_is_pointed_to():
    trials = pd.DataFrame(
        {
            "set_size": 2,
            "cue_validity": [1, 1, 0.5, 0.5],
            "cue_valid": 1,
            "correct": [1, 0, 1, 0],
            "count": [50, 1, 40, 10],
        }
    )
    with pytest.warns(cv.FitWarning, match="one-in-a-million chance to the response in row 1"):
        fit(cv.Localisation(lapse=0, cue_bias=0), trials)


def test_one_error_from_a_nearly_perfect_observer_has_a_finite_likelihood():
    trials = pd.DataFrame({"set_size": 1, "target_present": 1, "response": [1, 0], "count": [19, 1]})
    problem = Problem(cv.YesNo(sigma=0.05, lapse=0), trials)
    log_chances = problem.likelihood.log_chances(problem.condition_values(np.zeros((1, 1))))
    assert log_chances[1] == pytest.approx(norm.logsf(10), rel=1e-3)


def test_three_very_different_people_leave_sigma_positive():
    trials = people(a=[99, 1, 1, 99], b=[70, 30, 30, 70], c=[56, 44, 44, 56])
    posterior = fit(cv.YesNo(sigma="~ (1 | participant)"), trials).idata.posterior
    assert min(posterior["sigma"].min(), posterior["sigma_group"].min()) > 0
    assert (np.diff(posterior["sigma"].median(["chain", "draw"])) > 0).all()


def test_b_says_nothing_when_every_cue_is_even():
    trials = cv.YesNo(sigma=0.7).simulate(cv.design(2, 0.5), 500, seed=1)
    notes = str(fit(cv.YesNo(b="free"), trials).diagnostics)
    assert "next to nothing about b" in notes
    assert "about sigma" not in notes


def test_people_beyond_the_reach_of_b_are_named():
    design, beliefs = cv.design(4, 0.7), {"trusting": 1.5, "fitting": -0.4, "ignoring": -2}
    trials = pd.concat(
        cv.Localisation(sigma=0.8, cue_bias=bias).simulate(design, 1000, seed=1).assign(participant=name)
        for name, bias in beliefs.items()
    )
    result = fit(cv.Localisation(b="free"), trials)
    assert "Participants ignoring, trusting: clearly beyond" in str(result.diagnostics)
    assert result.range_checks[0].table.loc["trusting", "estimate"] == pytest.approx(0.913, abs=0.03)
    missed = result.ppc().query("measure == 'cueing effect' and p < 0.01")
    assert "ignoring" in set(missed["participant"])


def test_a_seed_gives_the_same_draws_whatever_the_row_order_and_cores():
    trials = people(a=[80, 20, 30, 70], b=[70, 30, 30, 70], c=[90, 10, 20, 80])
    assert fit(cv.YesNo(), trials, cores=1).summary().equals(fit(cv.YesNo(), trials[::-1], cores=2).summary())


def test_new_data_need_no_compiling(capsys):
    fit(cv.YesNo(), people(a=[80, 20, 30, 70], b=[70, 30, 30, 70]))
    cv.fit(cv.YesNo(), people(c=[8, 2, 3, 7], d=[7, 3, 3, 7], e=[9, 2, 3, 9]).assign(signal=3, set_size=6), seed=1)
    said = capsys.readouterr().err
    assert "Freed by default: sigma, criterion, lapse" in said
    assert "Compiling" not in said
