"""The general integrals against closed forms, and against Bayes' rule written out from SciPy's densities."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp

import covertly as cv
from covertly.models.search.kernel_cells import KernelCells
from covertly.models.search.scene_cells import SceneCells

Phi = stats.norm.cdf
DRAWS = 2**18
EXACT, DRAWN = 3e-4, 2e-3


def one(observer, column, **display):
    return observer.predict(pd.DataFrame([display]))[column].item()


def uniforms(dimensions):
    return stats.qmc.Sobol(dimensions, rng=1).random(DRAWS).clip(1e-9, 1 - 1e-9)


def quantiles(distribution, shares):
    """SciPy's own inverse is very slow for the von Mises."""
    x = np.sinh(np.linspace(-7, 7, 8001)) / 2
    return np.interp(shares, distribution.cdf(x), x)


def normals(dimensions):
    return stats.norm.ppf(uniforms(dimensions))


@pytest.mark.parametrize("model", [cv.YesNo, cv.Localisation])
@pytest.mark.parametrize("rule", ["optimal", "map"])
@pytest.mark.parametrize(("ratio", "tolerance"), [(1, EXACT), (1.6, DRAWN), (0.7, DRAWN)])
def test_the_general_integrals_agree_with_the_kernels(model, rule, ratio, tolerance):
    observer = model(sigma=1, sigma_ratio=ratio, rule=rule, cue_bias=0.3)
    design = cv.design(set_size=[1, 2, 5, 128], cue_validity=[None, 0.8, 1], signal=[0.1, 1, 4], prevalence=0.4)
    rows, values = observer.read(observer.usable_design(design), responses=False), observer.values()
    general, kernel = (
        kind(observer.parts, rows, [], values, False).chances(values) for kind in (SceneCells, KernelCells)
    )
    np.testing.assert_allclose(general, kernel, atol=tolerance)


@pytest.mark.parametrize("rule", ["optimal", "map", "max", "linear", "serial", "differences"])
def test_with_one_item_every_rule_is_signal_detection_theory(rule):
    assert one(cv.TwoInterval(sigma=0.8, rule=rule), "p_correct", set_size=1) == pytest.approx(
        Phi(1.25 / 2**0.5), abs=EXACT
    )
    if rule != "differences":
        assert one(cv.Identification(sigma=0.8, rule=rule), "p_correct", set_size=1) == pytest.approx(
            Phi(1.25), abs=EXACT
        )
        hit = one(cv.YesNo(sigma=0.8, rule=rule), "p_yes", set_size=1, target_present=1)
        assert hit == pytest.approx(Phi(0.625), abs=EXACT)


@pytest.mark.parametrize(("size", "prevalence"), [(2, 0.5), (8, 0.2), (128, 0.5)])
def test_the_max_rule_counts_from_the_most_accurate_threshold(size, prevalence):
    def rates(t):
        return 1 - Phi(t) ** size, 1 - Phi(t - 2) * Phi(t) ** (size - 1)

    best = minimize_scalar(lambda t: (1 - prevalence) * rates(t)[0] - prevalence * rates(t)[1], bounds=(0, 5)).x
    predicted = cv.YesNo(sigma=0.5, rule="max", criterion=0.4).predict(cv.design(size, prevalence=prevalence))
    np.testing.assert_allclose(predicted["p_yes"], rates(best + 0.4), atol=6e-4)


def test_linear_weighting():
    weights = np.array([0.8, 0.2])
    means = np.r_[0, 2 * weights] / np.linalg.norm(weights)
    best = minimize_scalar(lambda t: Phi(-t) - weights @ Phi(means[1:] - t), bounds=(0, 3)).x
    predicted = cv.YesNo(sigma=0.5, rule="linear").predict(cv.design(2, 0.8))
    np.testing.assert_allclose(predicted["p_yes"], Phi(means - best), atol=DRAWN)


def test_the_maximum_of_differences():
    mean, size = 1.5 / 2**0.5, 4
    wins = quad(lambda d: stats.norm.pdf(d - mean) * (2 * Phi(d) - 1) ** (size - 1), 0, 12)[0]
    loses = quad(lambda d: stats.norm.pdf(-d - mean) * (2 * Phi(d) - 1) ** (size - 1), 0, 12)[0]
    found = one(cv.TwoInterval(sigma=1, rule="differences"), "p_correct", set_size=size, signal=1.5)
    assert found == pytest.approx(wins + (1 - wins - loses) / 2, abs=DRAWN)


@pytest.mark.parametrize("inspected", [1, 2.5, 8, 20])
def test_a_serial_observer_who_sees_clearly_guesses_when_it_has_not_found_the_target(inspected):
    found = min(inspected / 8, 1)
    observer = {"sigma": 0.05, "rule": "serial", "inspected": inspected}
    assert one(cv.TwoInterval(**observer), "p_correct", set_size=8) == pytest.approx((1 + found) / 2, abs=DRAWN)
    if inspected in (1, 8):  # what it has not found is among the places that it has not inspected
        assert one(cv.Localisation(**observer), "p_correct", set_size=8) == pytest.approx(
            min(found + 1 / 8, 1), abs=DRAWN
        )


@pytest.mark.parametrize(
    ("target", "gain"),
    [
        ("conjunction", 0.5**0.5),
        ("disjunction", 2**0.5),
        ("triple_conjunction", 2 / 3**0.5),
        ("hard_triple_conjunction", 3**-0.5),
    ],
)
def test_by_the_max_rule_several_features_only_rescale_d_prime(target, gain):
    several = one(cv.TwoInterval(sigma=0.6, target=target, rule="max"), "p_correct", set_size=4)
    assert several == pytest.approx(
        one(cv.TwoInterval(sigma=0.6 / gain, rule="max"), "p_correct", set_size=4), abs=DRAWN
    )


@pytest.mark.parametrize("noise", [0.3, 1, 3])
def test_decision_noise_is_a_softmax_of_the_posterior(noise):
    expected = quad(lambda x: stats.norm.pdf(x - 2) * expit((2 * x - 2) / noise), -9, 12)[0]
    assert one(cv.YesNo(sigma=0.5, decision_noise=noise), "p_yes", set_size=1, target_present=1) == pytest.approx(
        expected, abs=EXACT
    )
    weights = np.exp(2 * (normals(3) + np.array([2, 0, 0])) / noise)
    found = one(cv.Localisation(sigma=0.5, decision_noise=noise), "p_correct", set_size=3)
    assert found == pytest.approx(np.mean(weights[:, 0] / weights.sum(axis=1)), abs=EXACT)


def test_a_matching_observer_says_yes_as_often_as_there_is_a_target():
    predicted = cv.YesNo(sigma=0.7, rule="matching").predict(cv.design(4, 0.7, prevalence=0.2))
    assert predicted["p_yes"] @ predicted["weight"] == pytest.approx(0.2, abs=EXACT)


def test_ratings_are_yes_no_at_several_criteria():
    design = cv.design(3, 0.7)
    rated = cv.Ratings(levels=5, sigma=0.8, criterion=0.2, gap_2=0.4, gap_3=0.5, gap_4=1.1).predict(design)
    for rating, criterion in {2: -0.7, 3: -0.3, 4: 0.2, 5: 1.3}.items():
        expected = cv.YesNo(sigma=0.8, criterion=criterion).predict(design)["p_yes"]
        np.testing.assert_allclose(sum(rated[f"p_{n}"] for n in range(rating, 6)), expected, atol=EXACT)


def test_payoffs_and_believed_prevalence_only_move_the_criterion():
    design = cv.design(3, prevalence=0.2, payoff_hit=5, payoff_miss=-1, payoff_false_alarm=-2)
    found = cv.YesNo(sigma=0.8, prevalence_slope=0.5, payoff_slope=0.7).predict(design)["p_yes"]
    expected = cv.YesNo(sigma=0.8, criterion=0.5 * np.log(4) - 0.7 * np.log(6 / 3)).predict(cv.design(3))["p_yes"]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_learner_acts_on_a_leaky_count_of_its_own_past():
    trials = pd.DataFrame({"participant": list("ababaaba"), "cue_valid": [1, 0, 1, 0, 0, 1, 1, 1]})
    trials = trials.assign(set_size=4, cue_validity=0.8)
    counts, believed = dict.fromkeys("ab", (0.0, 0.0)), []
    for who, valid in zip(trials["participant"], trials["cue_valid"], strict=True):
        hits, seen = counts[who]
        believed.append((3 / 4 + hits) / (3 + seen))
        counts[who] = hits * np.exp(-1 / 5) + valid, seen * np.exp(-1 / 5) + 1
    found = cv.Localisation(sigma=1, learns="validity", prior_weight=3, memory=5).predict(trials)
    expected = cv.Localisation(sigma=1).predict(trials.assign(cue_validity=believed))
    np.testing.assert_allclose(found["p_correct"], expected["p_correct"], atol=1e-6)


def test_two_intervals_identification_and_absent_or_where():
    prior, display = (
        np.array([0.6, 0.2, 0.2]),
        {"set_size": 3, "cue_validity": 0.6, "cue_location": 1, "target_location": 2},
    )
    x = 0.8 * normals(6) + np.array([0, 1, 0, 0, 0, 0])

    def ratios(x, value):
        return prior * stats.norm.pdf(x, value, 0.8) / stats.norm.pdf(x, 0, 0.8)

    first, second, mirrored = ratios(x[:, :3], 1), ratios(x[:, 3:], 1), ratios(x[:, :3], -1)
    for model, rival in ((cv.TwoInterval, second), (cv.Identification, mirrored)):
        expected = np.mean(first.sum(axis=1) > np.exp(0.3) * rival.sum(axis=1))
        assert one(model(sigma=0.8, criterion=0.3), "p_1", **display) == pytest.approx(expected, abs=DRAWN)
        # With the roles swapped, the same observations are the second answer's.
        swapped = {"target_interval": 2, "target_identity": 2}
        assert one(model(sigma=0.8, criterion=-0.3), "p_2", **display | swapped) == pytest.approx(expected, abs=DRAWN)
    answers = np.column_stack([np.full(DRAWS, np.exp(-0.4)), first]).argmax(axis=1)
    predicted = cv.AbsentOrWhere(sigma=0.8, criterion=-0.4).predict(pd.DataFrame([display]))
    np.testing.assert_allclose(predicted.filter(regex=r"p_\d").iloc[0], np.bincount(answers) / DRAWS, atol=6e-4)


@pytest.mark.parametrize("correlation", [0, 0.6, 1])
@pytest.mark.parametrize("shown", [False, True])
def test_correlated_distractors_of_unequal_reliability(correlation, shown):
    sigma, stimuli = np.array([2, 4, 4]), np.array([9.0, 5, 9 + 6 * (correlation < 1)])

    def display(target):
        distractor = np.arange(3) != target
        covariance = 100 * np.outer(distractor, distractor) * (correlation + (1 - correlation) * np.eye(3))
        return stats.multivariate_normal(np.where(distractor, 2, 5), covariance + np.diag(sigma**2))

    x = stimuli + sigma * normals(3) if shown else display(1).mean + normals(3) @ np.linalg.cholesky(display(1).cov).T
    expected = np.mean(np.mean([display(n).pdf(x) for n in range(3)], axis=0) > display(-1).pdf(x))
    row = {"set_size": 3, "target_location": 2, "target_value": 5, "signal": 3, "distractor_sd": 10}
    row |= {"distractor_correlation": correlation, "reliability_1": 4, "reliability_2": 1, "reliability_3": 1}
    row |= {f"stimulus_{n}": value for n, value in enumerate(stimuli, 1) if shown}
    assert one(cv.YesNo(sigma=4), "p_yes", **row) == pytest.approx(expected, abs=DRAWN)


def test_oddity_is_bayes_rule_with_a_vague_prior_on_the_distractors():
    vague = stats.multivariate_normal(np.zeros(4), 1e5 + 0.25 * np.eye(4))
    x = 0.5 * normals(4) + np.array([7, 7, 6, 7])
    by_place = np.array([vague.pdf(x - place) + vague.pdf(x + place) for place in np.eye(4)]) / 2
    display = {"set_size": 4, "target_location": 3}
    yes, right = np.mean(by_place.mean(axis=0) > vague.pdf(x)), np.mean(by_place.argmax(axis=0) == 2)
    assert one(cv.YesNo(sigma=0.5, target="oddity"), "p_yes", **display) == pytest.approx(yes, abs=DRAWN)
    assert one(cv.Localisation(sigma=0.5, target="oddity"), "p_correct", **display) == pytest.approx(right, abs=DRAWN)


def test_a_conjunction_is_bayes_rule_over_the_kinds_of_distractor():
    sigma, right = np.array([0.5, 0.8]), []
    for kinds in itertools.product([(1, 0), (0, 1)], repeat=2):
        x = np.array([(1, 1), *kinds]) + sigma * normals(6)[: DRAWS // 2].reshape(-1, 3, 2)
        target, first, second = (stats.norm.pdf(x, mean, sigma).prod(axis=-1) for mean in [(1, 1), (1, 0), (0, 1)])
        right.append(np.mean((target / (first + second)).argmax(axis=1) == 0))
    found = one(cv.Localisation(sigma=0.5, noise_2=1.6, target="conjunction"), "p_correct", set_size=3)
    assert found == pytest.approx(np.mean(right), abs=DRAWN)


@pytest.mark.parametrize(
    ("options", "own", "external"),
    [
        ({"noise": "von_mises"}, stats.vonmises(0.5**-2), stats.vonmises(0.7**-2)),
        ({"noise": "student_t", "degrees_of_freedom": 2.5}, stats.t(2.5, scale=0.5), stats.norm(0, 0.7)),
    ],
)
def test_other_noises_with_jittered_distractors(options, own, external):
    grid, jitter = np.sinh(np.linspace(-6, 6, 2001)), quantiles(external, (np.arange(400) + 0.5) / 400)
    blurred = logsumexp(own.logpdf(grid[:, None] - jitter), axis=1) - np.log(len(jitter))
    u = uniforms(5)
    x = quantiles(own, u[:, :3]) + np.column_stack([np.full(DRAWS, 1.5), quantiles(external, u[:, 3:])])
    expected = np.mean(np.exp(own.logpdf(x - 1.5) - np.interp(x, grid, blurred)).mean(axis=1) > 1)
    found = one(cv.YesNo(sigma=0.5, **options), "p_yes", set_size=3, target_present=1, signal=1.5, distractor_sd=0.7)
    assert found == pytest.approx(expected, abs=DRAWN)


def test_orientations_at_some_of_the_places():
    stimuli, noise = np.array([80.0, -85, 20]), stats.vonmises((2 * np.radians(12)) ** -2)
    ratios = 2 * np.pi * noise.pdf(2 * np.radians(stimuli - 80) + quantiles(noise, uniforms(3)))
    row = {"target_value": 80, "target_location": 2, "stimulus_1": np.nan, "stimulus_3": np.nan}
    table = pd.DataFrame([row | dict(zip(["stimulus_2", "stimulus_4", "stimulus_5"], stimuli, strict=True))])
    senses = {"sigma": 12, "noise": "von_mises", "period": 180}
    assert cv.YesNo(**senses).predict(table)["p_yes"].item() == pytest.approx(
        np.mean(ratios.mean(axis=1) > 1), abs=DRAWN
    )
    expected = np.insert(np.bincount(ratios.argmax(axis=1), minlength=3) / DRAWS, [0, 1], 0)
    np.testing.assert_allclose(
        cv.Localisation(**senses).predict(table).filter(regex=r"p_\d").iloc[0], expected, atol=6e-4
    )


@pytest.mark.parametrize(
    ("settings", "columns", "sigma"),
    [
        ({"enhancement": 2}, {}, [0.5, 1, 1]),
        ({"enhancement": 2, "resources": "fixed"}, {}, [0.5**0.5, 2**0.5, 2**0.5]),
        (
            {"falloff": 2, "falloff_power": 3},
            {"eccentricity_1": 0, "eccentricity_2": 5, "eccentricity_3": 10},
            [1, 1.25, 3],
        ),
        ({}, {"reliability": 4, "reliability_1": 1, "reliability_2": 0.25, "reliability_3": 4}, [0.5, 1, 0.25]),
    ],
)
def test_places_that_differ_in_their_noise(settings, columns, sigma):
    x = np.array([0, 1, 0]) + sigma * normals(3)
    answers = ([0.5, 0.25, 0.25] * stats.norm.pdf(x, 1, sigma) / stats.norm.pdf(x, 0, sigma)).argmax(axis=1)
    row = {"set_size": 3, "cue_validity": 0.5, "cue_location": 1, "target_location": 2} | columns
    predicted = cv.Localisation(sigma=1, **settings).predict(pd.DataFrame([row]))
    np.testing.assert_allclose(predicted.filter(regex=r"p_\d").iloc[0], np.bincount(answers) / DRAWS, atol=6e-4)
