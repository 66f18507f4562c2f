"""The load and flanker observers, simulated. The oracle is the NumPy simulator in benchmarks/, which shares no code."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

import covertly as cv
from covertly.figures import dayan
from covertly.inference.load import fields, ring, walks

load_baseline = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "load_baseline.py")))
LOADS, DISTRACTORS = ["low", "high", "degraded"], ["compatible", "neutral", "incompatible"]


def table(loads=LOADS, distractors=DISTRACTORS):
    return pd.DataFrame(itertools.product(loads, distractors), columns=["load", "distractor"])


def assert_same_walks(steps, right, other_steps, other_right):
    signed = [
        np.where(np.array(side, bool), taken, -taken) for taken, side in ((steps, right), (other_steps, other_right))
    ]
    assert stats.ks_2samp(*signed, method="asymp").pvalue > 1e-4


@pytest.fixture(scope="module")
def paper():
    numbers = dayan.results()[1]
    return (numbers.pivot(index="load", columns="distractor", values=name) for name in ("mean_steps", "p_error"))


def test_the_three_results_of_section_2(paper):
    steps, errors = paper
    harm, help_ = steps["incompatible"] - steps["neutral"], steps["neutral"] - steps["compatible"]
    assert harm["low"] > 1
    assert abs(harm["high"]) < min(harm["low"] / 3, 0.02 * steps.loc["high", "neutral"])
    assert (steps.loc["degraded"] > 2 * steps.loc["low"]).all()
    assert harm["degraded"] >= harm["low"]
    assert (abs(help_[["low", "degraded"]]) < harm[["low", "degraded"]] / 4).all()
    assert abs(help_["high"]) < harm["low"] / 4
    assert (errors["incompatible"] > errors["compatible"]).all()  # so no trade of accuracy for speed
    assert errors.loc[["low", "high"]].max(axis=None) < 0.05


def test_figure_2_shows_that_load_changes_only_the_large_units_noise():
    numbers = dayan.generative_model()[1].set_index(["quantity", "row"]).filter(like="large")
    assert numbers.loc["weight"].max(axis=None) == 0.3
    for distractor in DISTRACTORS:
        low, high = f"low, {distractor}", f"high, {distractor}"
        np.testing.assert_allclose(numbers.loc["mean", high], numbers.loc["mean", low], atol=1e-12)
        assert (numbers.loc["sd", high] > 5 * numbers.loc["sd", low]).all()


OTHER = {"sigma": 2.2, "large_noise": 0.3, "distractor_weight": 0.2, "load_noise": 1.0, "distractor_noise": 0.5}
OTHER |= {"contrast": 0.6, "threshold": 0.97, "early_stop": 0.04, "compatibility": 0.7}


@pytest.mark.parametrize(
    ("options", "design", "known"),
    [
        ({}, table(), {}),
        (OTHER, table(), {}),
        (OTHER, table(["low", "high"], ["compatible", "incompatible"]), {"faints": [0], "flankers": [1, -1]}),
        (OTHER, table(["low", "degraded"]), {"crowds": [0]}),
        (OTHER | {"expects": "all"}, table(["low"], ["incompatible"]), {}),
        (OTHER | {"blocked": True}, table(), None),
    ],
)
def test_simulation_matches_an_independent_one(options, design, known):
    model, rng = cv.Load(**options), np.random.default_rng(0)
    for (load, distractor), own in model.simulate(design, repeats=12_000, seed=1).groupby(["load", "distractor"]):
        allowed = {"crowds": [load == "high"], "faints": [load == "degraded"]} if known is None else known
        codes = np.full(len(own), LOADS.index(load)), np.full(len(own), DISTRACTORS.index(distractor))
        assert_same_walks(own.steps, own.correct, *load_baseline.simulate(model.values(), *codes, rng, **allowed))


def test_the_graph_agrees_with_the_simulator():
    import pymc as pm

    model = cv.Load(**OTHER, contaminant=0.1, expects="all")
    design = table(["low"], ["incompatible"]).iloc[[0] * 2500]
    shown = np.full(len(design), fields.display_number(fields.LOW, fields.INCOMPATIBLE, False))
    graph = pm.do(model.generative(design, steps=50), {"display": shown})
    steps, response, rt = pm.draw(
        [graph[name] for name in ("steps", "response", "rt")], random_seed=1, mode="FAST_COMPILE"
    )
    trials = model.simulate(design.assign(target_identity=2), repeats=10, seed=1)
    assert_same_walks(steps, response == 2, trials.steps, trials.response == 2)
    assert_same_walks(rt, response == 2, trials.rt, trials.correct)


def test_a_strong_prior_on_compatibility_gives_fast_errors():
    def errors(compatibility, distractor):
        """In the fastest quarter of answers, and in the slowest."""
        trials = cv.Flanker(compatibility=compatibility).simulate(table(["low"], [distractor]), repeats=100_000, seed=1)
        return 1 - trials.groupby(pd.qcut(trials.rt, 4, labels=False)).correct.mean().to_numpy()[[0, -1]]

    fast, slow = errors(0.9, "incompatible")
    assert fast > 2 * slow
    assert fast > 2 * errors(0.5, "incompatible")[0]
    assert fast > 10 * errors(0.9, "compatible")[0]


def test_each_participant_knows_only_their_own_design():
    alone = table(["low"], ["compatible", "incompatible"])
    both = pd.concat([alone.assign(participant="a"), table(["low", "degraded"]).assign(participant="b")])
    together = cv.Load(sigma=2).predict(both)
    np.testing.assert_array_equal(together.mean_rt[:2], cv.Flanker(sigma=2).predict(alone).mean_rt)
    assert together.mean_rt.iloc[2] > together.mean_rt.iloc[0] + 0.002


def test_predictions_match_simulated_trials_under_a_deadline():
    model, design = cv.Flanker(contaminant=0.05), pd.DataFrame({"distractor": ["incompatible"], "deadline": 0.5})
    predicted, trials = model.predict(design).iloc[0], model.simulate(design, repeats=100_000, seed=3)
    assert trials.rt.max() <= 0.5
    assert (trials.rt.isna() == trials.correct.isna()).all()
    assert predicted.p_late == pytest.approx(trials.rt.isna().mean(), abs=0.006)
    assert predicted.p_correct == pytest.approx(trials.correct.mean(), abs=0.005)
    assert predicted.mean_rt == pytest.approx(trials.rt[trials.correct.eq(1).fillna(False)].mean(), abs=0.001)


def test_participants_differ_by_their_true_values_and_seeds_repeat():
    def simulate():
        return cv.Load().simulate(repeats=200, participants=8, spread={"sigma": 0.6, "non_decision": 0.3}, seed=2)

    people = simulate().assign(rest=lambda t: t.rt - 0.025 * t.steps).groupby("participant").mean(numeric_only=True)
    assert people.steps.corr(people.true_sigma) > 0.97
    np.testing.assert_allclose(people.rest, people.true_non_decision, atol=0.003)
    pd.testing.assert_frame_equal(simulate(), simulate())


@given(st.integers(0, 2**32), st.floats(0.05, 0.95))
def test_the_posterior_is_bayes_rule(seed, compatibility):
    model, seen = (
        cv.Load(**OTHER | {"compatibility": compatibility}),
        np.random.default_rng(seed).normal(0, 2, (9, 3, 8)),
    )
    t, n, d = np.array(list(itertools.product([1, -1, 0.6, -0.6], [0, 1], [1, 0, -1])), float).T
    prior = np.select([t * d > 0, t * d < 0], [compatibility, 1 - compatibility], 0.5)
    joint = prior * stats.norm.pdf(seen[0, :, None], *load_baseline.units(model.values(), t, n, d)).prod(axis=(0, 2))
    last = model.posterior(table(), seen).iloc[3]
    assert last.p_target_1 == pytest.approx(joint[t > 0].sum() / joint.sum())
    assert last.p_incompatible == pytest.approx(joint[t * d < 0].sum() / joint.sum())
    assert last.p_high_load == pytest.approx(joint[n > 0].sum() / joint.sum())


def test_a_plotted_posterior_finds_the_target():
    design = table(["low"], ["compatible"]).iloc[[0, 0]].assign(target_identity=[1, 2])
    figure = cv.Load().plot_posterior(design, steps=60, seed=1)
    first, second = (ax.lines[0].get_ydata() for ax in figure.axes)
    assert [ax.get_title()[-8:] for ax in figure.axes] == ["target 1", "target 2"]
    pyplot.close(figure)
    assert (first[0], first[-1], second[-1]) == pytest.approx((0.5, 1, 0), abs=1e-3)


def test_the_sum_over_orders_of_letters_is_exact():
    log_ratios = np.random.default_rng(0).normal(0, 3, (5, 5, 4))
    products = [np.exp(log_ratios[range(5), order].sum(axis=0)) for order in itertools.permutations(range(5))]
    np.testing.assert_allclose(ring.log_mean_over_orders(log_ratios), np.log(np.mean(products, axis=0)))


def test_a_ring_of_two_matches_enumeration_of_its_displays():
    confusion = np.array([[0.7, 0.1, 0.2], [0.2, 0.7, 0.1], [0.3, 0.1, 0.6]])
    letters, rng, rows = np.sqrt(2) * confusion, np.random.default_rng(0), []
    kinds = list(itertools.product([0, 1], [0, 1], [0, 1], [0, 1]))
    for target, place, crowded, flanker in kinds:
        places, d = [letters[target], crowded * letters[2]][:: 1 - 2 * place], letters[flanker]
        mean = np.ravel([*places, d, *[0.3 * sum(places) + 0.2 * d] * 3, 0.2 * sum(places) + 0.3 * d])
        rows.append([mean, np.repeat([2.2, 2.2 * 0.3 * (1.5 + crowded)], [9, 12])])
    means, sds = np.swapaxes(rows, 0, 1)
    model, design = cv.Load(**OTHER | {"compatibility": 0.5, "early_stop": 0.2}), table(LOADS[:2], ["incompatible"])
    trials = model.simulate_ring(design, 6000, confusion=confusion, seed=1)
    for crowded, load in enumerate(LOADS[:2]):
        target = rng.integers(2, size=6000)
        shown = np.array([kinds.index((each, 1, crowded, 1 - each)) for each in target])
        log_joint, steps, right = 0, np.zeros(6000, int), np.zeros(6000, bool)
        for step in range(1, 50):
            sample = rng.normal(means[shown], sds[shown])[:, None]
            log_joint = log_joint - (0.5 * ((sample - means) / sds) ** 2 + np.log(sds)).sum(axis=2)
            joint = np.exp(log_joint - log_joint.max(axis=1, keepdims=True))
            first = joint[:, :8].sum(axis=1) / joint.sum(axis=1)
            stops = (steps == 0) & ((abs(first - 0.5) >= 0.47) | (rng.random(6000) < 0.2))
            steps[stops], right[stops] = step, ((first > 0.5) == (target == 0))[stops]
        own = trials[trials.load == load]
        assert_same_walks(own.steps, own.correct, steps, right)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv.Load().predict(table().drop(columns="load")), "no column 'load'"),
        (lambda: cv.Load().predict(table([1, 2])), "load is 1, but must be low, high or degraded"),
        (lambda: cv.Load().predict(table(distractors=[None])), "distractor is empty"),
        (lambda: cv.Flanker().predict(table()), "load is 'high', but must be low"),
        (lambda: cv.Flanker(contrast=0.5), "no flanker parameter or option 'contrast'"),
        (lambda: cv.Load().predict(table().assign(deadline=2000)), "not milliseconds"),
        (lambda: cv.Load().predict(table().assign(target_identity=0)), "must be 1 or 2"),
        (lambda: cv.Load().predict(table().iloc[[0] * 1001].assign(deadline=np.linspace(1, 2, 1001))), "1,001 cond"),
        (lambda: cv.Load(sigma=20).simulate(spread={"sigma": 0.1}), "set it between 1.5 and 12"),
        (
            lambda: cv.Load(sigma=100, large_noise=9, contrast=0.01, early_stop=0).simulate(),
            f"{walks.MOST_STEPS:,} steps",
        ),
        (lambda: cv.Load().posterior(observations=np.zeros((18, 5, 4))), "by 8 units"),
        (lambda: cv.Load().simulate_ring(confusion=np.ones((4, 4))), "sum to 1"),
        (lambda: cv.Load().simulate_ring(confusion="letters"), "square matrix"),
        (lambda: cv.Load(early_stop=0).simulate_ring(), "every trial ends"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cv.InputError, match=message):
        call()
