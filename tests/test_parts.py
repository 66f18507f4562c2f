"""Every part, in some combination: its integrals against its graph, its tables, its gradients, and its recovery."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from combinations import CASES
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.special import xlogy
from scipy.stats import binom

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.inference.search.ops import LogLikelihood

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def responses_by_row(observer, displays, repeats):
    if observer.ordered:
        return observer.simulate(displays, participants=repeats, seed=1)["response"].to_numpy().reshape(repeats, -1).T
    return observer.simulate(displays, repeats=repeats, seed=1)["response"].to_numpy().reshape(-1, repeats)


def tabulated(case):
    """The cells that a fit would use, the direct chances in each, and a function from the free values to all."""
    observer, rows, model = case.observer, case.rows, case.to_fit
    cells = model._cells(rows, [], model.fixed, interpolated=True)
    direct = observer._cells(rows, [], observer.values(), interpolated=False)
    ones = np.ones(len(cells.condition_rows))

    def values(free):
        return model.fixed | {name: free[n] * ones for n, name in enumerate(case.free)}

    return cells, direct.chances(observer.values())[direct.cell[cells.cell_rows]], values


@each_case
def test_simulated_frequencies_match_the_integrals(case):
    predicted = case.observer.predict(case.design)
    repeats = 500 if case.observer.ordered else 100_000 // len(predicted)
    responses = responses_by_row(case.observer, predicted.drop(columns=predicted.filter(regex="^p_").columns), repeats)
    chances = predicted.filter(regex=r"^p_\d" if "p_1" in predicted else "^p_yes")
    seen = np.transpose([(responses == (1 if name == "p_yes" else int(name[2:]))).sum(axis=1) for name in chances])
    counts = binom(repeats, chances.to_numpy().clip(0, 1))
    assert np.minimum(counts.cdf(seen), counts.sf(seen - 1)).min() > 1e-4 / seen.size


@each_case
def test_tables_agree_with_the_integrals_and_give_back_the_true_values(case):
    cells, direct, values = tabulated(case)
    truth = np.array([case.observer.fixed[name] for name in case.free])
    errors = abs(cells.chances(values(truth)) - direct).max(axis=1)
    assert np.sqrt(np.mean(errors**2)) < (0.002 if len(cells.stimuli) else 0.001)
    assert errors.max() < (0.004 if len(cells.stimuli) else 0.002)

    def misfit(scales):
        return (cells.chances(values(truth * np.exp(scales))) - direct).ravel()

    found = least_squares(misfit, np.full(len(truth), 0.15), diff_step=1e-4, bounds=(-0.5, 0.5), xtol=1e-4).x
    np.testing.assert_allclose(truth * np.exp(found), truth, rtol=0.03, atol=0.005)


@each_case
def test_gradients_match_finite_differences(case):
    cells, direct, values = tabulated(case)
    at = 1.013 * np.array([case.observer.fixed[name] for name in case.free])
    weights, free = np.random.default_rng(0).poisson(3 * direct), pt.dvector()
    attentive, lapse = cells.attentive_and_lapse(
        pt, values(free), {name: pt.constant(each) for name, each in cells.data.items()}
    )
    total = LogLikelihood()(attentive, lapse, cells.data["guesses"], weights)[0].sum()
    gradient = pytensor.function([free], pt.grad(total, free), mode="FAST_COMPILE")(at)
    steps = 1e-5 * np.diag(at)
    expected = [
        (xlogy(weights, cells.chances(values(at + step))) - xlogy(weights, cells.chances(values(at - step)))).sum()
        for step in steps
    ]
    assert np.abs(gradient).min() > 1e-6
    np.testing.assert_allclose(gradient, expected / (2 * steps.diagonal()), rtol=2e-3, atol=1e-6)


@given(
    model=st.sampled_from([cv.Localisation, cv.AbsentOrWhere, cv.TwoInterval]),
    rule=st.sampled_from(["optimal", "map", "max"]),
    noise=st.sampled_from(["normal", "von_mises", "student_t"]),
    sigma=st.floats(0.01, 100),
    size=st.integers(2, 128),
    validity=st.sampled_from([None, 0, 0.3, 0.99, 1]),
    signal=st.sampled_from([0, -0.5, 3]),
    jitter=st.sampled_from([0, 0.4]),
)
def test_any_observer_gives_probabilities_no_worse_than_chance(
    model, rule, noise, sigma, size, validity, signal, jitter
):
    observer = model(sigma=sigma, rule=rule, noise=noise)
    design = cv.design(size, validity, signal=signal, distractor_sd=jitter)
    predicted = observer.predict(design)
    chances = predicted.filter(regex=r"^p_\d").to_numpy()
    assert (chances > -1e-6).all()
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    if rule == "optimal":
        guessing = 1 / size if model is cv.Localisation else 0.5
        assert predicted["p_correct"] @ predicted["weight"] > guessing - 0.002


def test_a_learners_rows_mean_the_same_in_any_subset():
    case = CASES["sequential effects"]
    problem = Problem(case.to_fit, case.observer.simulate(case.design, participants=2, seed=1))
    rows, values = problem.trials.rows, case.observer.values()
    some = np.random.default_rng(0).permutation(len(rows))[:50]
    subset = problem.model.likelihood(rows.iloc[some].reset_index(drop=True), [])
    np.testing.assert_allclose(subset.log_chances(values), problem.likelihood.log_chances(values)[some])


@pytest.mark.study
@each_case
def test_nuts_recovers_the_parameters(case):
    observer = case.observer
    if observer.ordered:
        trials = observer.simulate(case.design.sample(3000, replace=True, random_state=1), seed=1)
    else:
        trials = observer.simulate(case.design, 8000, seed=1)
    fit = cv.fit(case.to_fit, trials, seed=1, progress=False)
    for name in case.free:
        draws = fit.idata["posterior"][name].to_numpy()
        assert 0.001 < np.mean(draws < observer.fixed[name]) < 0.999, name
    assert fit.idata["posterior"]["sigma"].std() < 0.15 * observer.fixed["sigma"]
    assert (fit.ppc()["p"] < 0.01).mean() < 0.2
