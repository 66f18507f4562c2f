"""The likelihood of choices and reaction times, and fits that use it. All trials here are simulated."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import covertly as cv
from covertly.fitting.problem import Problem
from covertly.fitting.results import forecasts
from covertly.fitting.sampling.compiling import Density
from covertly.fitting.sampling.coordinates import Coordinates
from covertly.fitting.sampling.population import Population
from covertly.fitting.studies import planning
from covertly.inference import training
from covertly.inference.load import emulators, timing
from covertly.models.load import reactions
from covertly.models.load.reactions import Reactions


def likelihood_of(model, trials):
    return model.likelihood(model.read(trials, responses=True), [])


def one_cell_each(emulator):
    stated = {"load": emulator.load, "distractor": [0, 2, 1][: 2 + emulator.knowledge.neutral]}
    trials = pd.DataFrame(stated).assign(**emulator.knowledge._asdict(), correct=1.0, rt=0.5, deadline=np.nan, count=1)
    return Reactions(trials, [], cv.Load().values(), {})


def test_every_emulator_is_close_to_the_simulator_at_fresh_settings():
    rng, distances = np.random.default_rng(7), []
    for emulator in emulators.SHIPPED:
        likelihood = one_cell_each(emulator)
        for _ in range(4):
            values = {name: float(training.spread_over_range(name, rng.random())) for name in emulator.inputs}
            cells = range(len(likelihood.counts))
            distances.append(max(likelihood.distance(cv.Load().values() | values, n, 100_000, rng) for n in cells))
    assert np.quantile(distances, 0.95) <= 0.01


@pytest.mark.parametrize(
    ("model", "load", "deadline"),
    [
        (cv.Load(contaminant=0.2, expects="all"), "degraded", 0.7),
        (cv.Load(sigma=9, early_stop=0.002, step=0.01, non_decision_sd=0.02, threshold=0.95), "high", 4.0),
        (cv.Flanker(compatibility=0.9, early_stop=0.1, non_decision=0.25, contaminant=0.3), "low", 20.0),
    ],
    ids=["short deadline", "mostly beyond the horizon", "flanker"],
)
def test_the_density_sums_to_one_and_matches_simulated_times(model, load, deadline):
    design = pd.DataFrame({"load": [load], "distractor": "incompatible", "deadline": deadline})
    edges = np.linspace(0, deadline, 4001)
    middles = (edges[1:] + edges[:-1]) / 2
    grid = design.iloc[[0] * 8001].assign(rt=[*middles, *middles, np.nan], correct=[0] * 4000 + [1] * 4000 + [np.nan])
    chances = np.exp(likelihood_of(model, grid).log_chances(model.fixed)) * ([edges[1]] * 8000 + [1])
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    trials = model.simulate(design, repeats=200_000, seed=1)
    counts = [np.histogram(trials.rt[trials.correct.eq(kind).fillna(False)], edges)[0] for kind in (0, 1)]
    assert abs(np.cumsum(chances - np.r_[*counts, trials.rt.isna().sum()] / len(trials))).max() < 0.01


@pytest.fixture(scope="module")
def awkward():
    """Two deadlines, late trials, and times from 1 ms to 30 s."""
    design = cv.Load().design().assign(deadline=[0.6, 4.5, np.nan] * 6)
    trials = cv.Load(contaminant=0.05).simulate(design, repeats=6, seed=1)
    extremes = pd.DataFrame({"rt": [0.001, 30, 5], "correct": [0, 1, 1], "load": "high", "distractor": "neutral"})
    return pd.concat([trials.drop(columns=["participant", "response"]), extremes], ignore_index=True)


@given(st.integers(0, 2**32))
def test_the_kernel_s_gradient_matches_finite_differences(awkward, seed):
    model, rng = cv.Load(), np.random.default_rng(seed)
    likelihood = likelihood_of(model, awkward)
    values = {name: each.prior().quantiles(rng.uniform(0.02, 0.98, 3)) for name, each in model.parameters.items()}
    points = likelihood._points(np, values, likelihood.data["loads"])
    rest = [likelihood.data[name] for name in ("networks", "cells", "trials")]
    slopes = timing.log_densities(points, *rest)[2]
    for axis, nudge in enumerate(1e-7 * np.eye(points.shape[1])):
        change = timing.log_densities(points + nudge, *rest)[1] - timing.log_densities(points - nudge, *rest)[1]
        np.testing.assert_allclose(slopes[:, axis], change / 2e-7, rtol=1e-3, atol=1e-3)


def test_the_kernel_gives_nan_for_a_point_that_makes_no_sense(awkward):
    values = cv.Load().values() | {"non_decision": np.nan}
    assert np.isnan(likelihood_of(cv.Load(), awkward).log_chances(values)).all()


def test_counts_and_row_order_change_nothing(awkward):
    model = cv.Load(contaminant=0.01)
    plain = likelihood_of(model, awkward).log_chances(model.fixed)
    counted = likelihood_of(model, awkward[::-1].assign(count=3))
    np.testing.assert_allclose(counted.log_chances(model.fixed)[::-1], plain)
    assert len(counted.observed) == 3 * len(awkward)


TRUTH = {"sigma": 3.0, "distractor_weight": 0.1, "contrast": 0.3, "threshold": 0.9, "non_decision": 0.35}


@pytest.fixture(scope="module")
def fit():
    trials = cv.Load().simulate(repeats=60, seed=1)
    trials.loc[[5, 400, 900], "rt"] = 0.001, 30, 12
    # With load_noise free, its ridge with sigma makes this fit sample a second time, for minutes.
    return cv.fit(cv.Load(load_noise=9), trials, seed=1, cores=1, progress=False)


def test_a_fit_recovers_the_paper_s_observer_despite_wild_times(fit):
    summary = fit.summary().set_index("parameter")
    assert fit.diagnostics.trustworthy
    for name, value in TRUTH.items():
        width = summary.upper[name] - summary.lower[name]
        assert abs(summary["median"][name] - value) < 0.75 * width
        assert width < 0.8 * value
    assert any("3 answers took under 0.1 s or over 5 s" in note for note in fit.diagnostics.notes)
    assert any("set blocked=true" in note for note in fit.diagnostics.notes)


def test_the_compiled_density_has_the_right_gradient_and_is_the_pymc_model_s(fit):
    density = Density(Coordinates(Population(fit.problem)), print)
    position = density.coordinates.centre + 0.1
    differences = [(density(position + h)[0] - density(position - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(position))]
    np.testing.assert_allclose(density(position)[1], differences, rtol=1e-4, atol=1e-3)

    graph, values = fit.model.to_pymc(fit.trials), cv.Load(contaminant=0.01).values()
    at = {graph.rvs_to_values[graph[f"{name}_typical"]]: name for name in fit.problem.priors}
    point = {variable: fit.problem.links[name].forward(np, values[name]) for variable, name in at.items()}
    total = graph.logp(graph["responses"]).eval(point, mode="FAST_COMPILE")
    assert total == pytest.approx(fit.problem.likelihood.log_chances(values).sum())


def test_a_saved_fit_checks_its_predictions(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cv.load(tmp_path / "fit.nc")
    checks = loaded.ppc()
    assert checks.groupby("measure").size().to_dict() == {
        **dict.fromkeys(["mean RT", "error rate", *(f"RT, {n}% quantile" for n in (10, 50, 90))], 9),
        **{f"accuracy, {name} quarter": 9 for name in ("fastest", "second", "third", "slowest")},
        **dict.fromkeys(["interference in mean RT", "interference in error rate"], 3),
    }
    assert checks.observed.between(checks.lower, checks.upper).mean() > 0.9
    figure = loaded.plot_ppc()
    assert [ax.get_ylabel() for ax in figure.axes] == list(checks.measure.unique())
    pyplot.close(figure)


def test_predictive_statistics_match_pandas(awkward):
    likelihood = likelihood_of(cv.Load(), awkward)
    trials = awkward.iloc[likelihood.unit_rows].astype({"correct": float}).reset_index()
    groups = pd.factorize(trials.load)[0]
    found = likelihood.statistics(likelihood.observed, groups)
    for group, own in trials.groupby(groups):
        right, answered = own.rt[own.correct == 1], own.dropna(subset="rt").sort_values("rt")
        assert found["mean RT"][group] == pytest.approx(right[right <= 5].mean())
        assert found["RT, 90% quantile"][group] == pytest.approx(right.quantile(0.9))
        assert found["error rate"][group] == pytest.approx(1 - own.correct.mean())
        assert found["share too late"][group] == pytest.approx(own.rt.isna().mean())
        fastest = answered[(np.arange(len(answered)) + 0.5) / len(answered) < 0.25]
        assert found["accuracy, fastest quarter"][group] == pytest.approx(fastest.correct.mean())


def test_formulas_give_each_participant_and_condition_its_own_values():
    trials = cv.Flanker().simulate(repeats=4, participants=2, seed=1).assign(day=["a", "b"] * 24)
    problem = Problem(cv.Flanker(sigma="~ day"), trials)
    coefficients = np.random.default_rng(0).normal(-1, 0.3, (2, len(problem.coefficient_names)))
    chances = problem.likelihood.log_chances(problem.condition_values(coefficients))
    for row in (0, 1, 30, 47):
        own = problem.values(np, coefficients[row // 24], problem.regressors(np.array([row]))[0])
        alone = cv.Flanker(**{name: float(value) for name, value in own.items()}, expects="all")
        assert likelihood_of(alone, trials.iloc[[row]]).log_chances(alone.fixed) == pytest.approx(chances[row])


def test_a_forecast_by_condition_keeps_what_the_whole_design_lets_the_observer_know():
    design = pd.DataFrame({"load": ["low", "high"], "distractor": "incompatible"})
    problem = Problem(cv.Load(threshold="~ load"), cv.Load().simulate(design, repeats=5, seed=1))
    draws = planning.People({"threshold": 0.9, "contaminant": 0.01}).draw(problem, 1, np.random.default_rng(0))
    found = forecasts.predict(problem, draws, design, "group", 1)
    assert found.mean_steps.tolist() == pytest.approx(cv.Load().predict(design).mean_steps.tolist(), rel=0.01)


def test_studies_can_simulate_the_flanker_task():
    model, rng = cv.Flanker(), np.random.default_rng(0)
    problem = planning.plan(model, model.design(), 6000, 1, [], rng)
    values = model.fixed | {"sigma": np.full(6000, 3.0)}
    assert model.respond(problem.trials.rows, values, rng)["steps"].mean() == pytest.approx(
        model.simulate(repeats=5000, seed=1).steps.mean(), rel=0.05
    )


def test_the_audit_passes_a_good_emulator_and_catches_the_wrong_one():
    model = cv.Flanker(contaminant=0.01)
    likelihood = likelihood_of(model, model.simulate(repeats=20, seed=1))
    problems, notes = model.audit(likelihood, None, model.fixed)
    assert not problems
    assert len(notes) == 1
    assert "in 3 of 3 cells" in notes[0]
    likelihood.data["networks"] = emulators.weights(emulators.Emulator(0, emulators.Knowledge(True, True, True)))[None]
    assert "disagrees with the exact simulator" in model.audit(likelihood, None, model.fixed)[0][0]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("sigma", 11.6, "sigma is near the edge of the range that can be fitted, 12"),
        ("sigma", 1.55, "sigma is near the edge of the range that can be fitted, 1.5"),
        ("threshold", 0.9979, "threshold is near the edge"),
        ("large_noise", 0.112, "large_noise is near the edge of the range that can be fitted, 0.1"),
        ("threshold", 0.995, None),
        ("early_stop", 0.0001, None),
        ("non_decision_sd", 0.01, "a peak at every step"),
    ],
)
def test_the_audit_names_a_value_at_the_edge(name, value, said):
    model = cv.Flanker(**{name: "free"})
    likelihood = likelihood_of(model, cv.Flanker().simulate(seed=1))
    notes = model.audit(likelihood, None, model.fixed | {name: np.array([value])})[1][1:]
    assert said in " ".join(notes) if said else not notes


def test_late_trials_are_fitted_only_under_a_deadline():
    trials = pd.DataFrame({"distractor": "congruent", "rt": [0.4, np.nan, np.nan, 2.5], "correct": [0, np.nan, 0, 1]})
    assert Problem(cv.Flanker(), trials).likelihood.observed.tolist() == [[0.4, timing.ERROR], [2.5, timing.CORRECT]]
    problem = Problem(cv.Flanker(), trials.assign(deadline=2))
    assert problem.likelihood.observed.tolist() == [[0.4, timing.ERROR], *[[2, timing.LATE]] * 3]
    notes = " ".join(problem.model.cautions(problem.trials.rows, problem.trials.participant))
    assert "3 trials had no answer by their deadline" in notes
    assert "under 60% correct" in notes
    assert "Read 1 answered trials, and 3 that missed their deadline, from 1" in problem.trials.describe()[0]
    logged = Problem(cv.Flanker(), trials.assign(deadline=2, rt=[0.4, 2, 2, 2.5]))
    assert logged.likelihood.observed.tolist() == problem.likelihood.observed.tolist()


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda t: t.drop(columns="rt"), "needs rt"),
        ({}, lambda t: t.drop(columns=["correct", "target_identity"]), "needs rt, and either correct"),
        ({}, lambda t: t.assign(rt=1000 * t.rt), "not milliseconds"),
        ({}, lambda t: t.assign(rt=-999), "above 0"),
        ({}, lambda t: t.assign(rt=np.nan), "a correct answer needs a time"),
        ({}, lambda t: t.assign(correct=np.nan, response=np.nan, deadline=9), "has no answer"),
        ({}, lambda t: t.assign(deadline=0.01), "No trial in the table has an answer"),
        ({}, lambda t: t.assign(correct=1 - t.correct), "say otherwise"),
        ({}, lambda t: t[t.load != "high"], "No emulator covers"),
        ({}, lambda t: t.assign(count=reactions.MOST_TRIALS), "the limit is"),
        ({"sigma": 20}, lambda t: t, "from 1.5 to 12, the emulated range"),
        ({"compatibility": "free"}, lambda t: t, "needs compatibility=0.5"),
        ({"sigma": "LogNormal(1, 1)"}, lambda t: t, "between 1.5 and 12"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, change, message):
    with pytest.raises(cv.InputError, match=message):
        _ = Problem(cv.Load(**options), change(cv.Load().simulate(seed=1))).likelihood


def test_the_examples_for_training_are_the_simulator_s_hazards(monkeypatch):
    monkeypatch.setattr(training, "spread_over_range", lambda name, shares: 0 * shares + cv.Load().fixed[name])
    emulator = emulators.Emulator(0, emulators.Knowledge(False, False, False))
    counts = training.examples(emulator, 128, np.random.default_rng(0))[1][:, 2, :, :6].sum(axis=0)
    design = pd.DataFrame({"distractor": ["incompatible"]})
    trials = cv.Flanker(early_stop=0).simulate(design, repeats=200_000, seed=1)
    for step, hazards in enumerate((counts / counts.sum(axis=0)).T, 1):
        waiting = trials[trials.steps >= step]
        stopped = [((waiting.steps == step) & (waiting.correct == kind)).mean() for kind in (1, 0)]
        np.testing.assert_allclose(hazards[:2], stopped, atol=0.008)


def test_training_without_its_libraries_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(SystemExit):
        training.main([])
    assert "covertly[emulators]" in capsys.readouterr().err


@pytest.mark.parametrize(("file", "trials", "late"), [("lee2023_load", 8064, 24), ("ulrich2015_flanker", 5373, 0)])
def test_people_s_trials_are_read_whole(shared, file, trials, late):
    model = cv.Load(blocked=True) if late else cv.Flanker()
    observed = Problem(model, cv.read_trials(shared / "data" / f"{file}.csv")).likelihood.observed
    assert (len(observed), (observed[:, 1] == timing.LATE).sum()) == (trials, late)
