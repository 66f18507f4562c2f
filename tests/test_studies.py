"""Recovery and power studies, and how they run."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from matplotlib import pyplot
from scipy.stats import norm

import covertly as cv
from covertly.fitting.studies import planning, recovery
from covertly.fitting.studies.jobs import Runner

SIMPLE, TWO_PLACES = cv.Localisation(sigma="Uniform(0.3, 3)", lapse=0), cv.design(2)
MASKED, MASKS = cv.Localisation(sigma="~ mask", lapse=0), cv.design(2, mask=["on", "off"])


@pytest.fixture
def here():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "progress": False, "seed": 1}


def test_true_values_from_the_prior_give_calibrated_ranks(here):
    study = cv.recover(SIMPLE, TWO_PLACES, trials=300, datasets=40, **here)
    assert study.calibration()["inside_band"].tolist() == [True]
    assert study.summary()["rank_correlation"].item() > 0.8
    assert study.table["true"].between(0.3, 3).all()
    assert len(study.plot().axes) == len(study.plot_calibration().axes) == 1
    pyplot.close("all")
    study.table["rank"] = norm.cdf(3 * norm.ppf(study.table["rank"]))
    assert study.calibration()["inside_band"].tolist() == [False], "an overconfident posterior must leave the band"


def test_a_seed_gives_one_result_on_any_executor_and_from_a_script_with_no_guard(here, run, tmp_path):
    expected = cv.recover(SIMPLE, TWO_PLACES, trials=100, datasets=4, **here).table
    script = tmp_path / "script.py"
    script.write_text(
        f"import covertly as cv\nstudy = cv.recover(cv.{SIMPLE}, cv.design(2), trials=100, datasets=4, seed=1)\n"
        "print(study.table.to_csv())"
    )
    assert (
        subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout.strip()
        == expected.to_csv().strip()
    )

    TWO_PLACES.to_csv(tmp_path / "design.csv", index=False)
    command = [
        "recover",
        tmp_path / "design.csv",
        "--model=localisation",
        "--set=sigma=Uniform(0.3, 3)",
        "--set=lapse=0",
    ]
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        status, *_ = run(
            *command,
            "--trials=100",
            "--datasets=4",
            "--seed=1",
            "--scheduler",
            cluster.scheduler_address,
            "--out",
            tmp_path,
        )
    assert status == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "recovery_fits.csv")["median"], expected["median"], rtol=1e-10)
    assert (tmp_path / "calibration.png").exists()
    pyplot.close("all")


def test_a_killed_study_resumes_without_repeating_or_mixing_up_fits(here, tmp_path, monkeypatch):
    study = f"cv.recover(cv.{SIMPLE}, cv.design(2), trials=100, datasets=500, out={str(tmp_path)!r}, executor=Pool(1))"
    script = f"import covertly as cv; from concurrent.futures import ThreadPoolExecutor as Pool; {study}"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        while len(list(tmp_path.glob("finished/[!.]*"))) < 4 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    finished = len(list(tmp_path.glob("finished/[!.s]*")))
    fitted, converge = [], recovery.Result.converge
    monkeypatch.setattr(
        recovery.Result, "converge", lambda *given, **named: fitted.append(1) or converge(*given, **named)
    )

    resumed = cv.recover(
        SIMPLE, TWO_PLACES, trials=100, datasets=finished + 2, **here | {"seed": None, "out": tmp_path}
    )
    assert (finished >= 3, len(fitted)) == (True, 2)
    assert resumed.table.equals(
        cv.recover(SIMPLE, TWO_PLACES, trials=100, datasets=finished + 2, **here | {"seed": resumed.seed}).table
    )
    fitted.clear()
    cv.recover(SIMPLE, TWO_PLACES, trials=101, datasets=2, **here | {"seed": None, "out": tmp_path})
    assert len(fitted) == 2


def test_model_recovery_tells_different_models_apart(here):
    models = {"limited": SIMPLE.replace(capacity=1), "unlimited": SIMPLE}
    study = cv.recover(models, cv.design([2, 8]), trials=1000, datasets=3, values={"sigma": 0.35}, **here)
    assert study.summary().to_numpy().tolist() == [["limited", 1, 0], ["unlimited", 0, 1]]
    assert study.plot().axes[0].get_ylabel() == "simulated"
    pyplot.close("all")


def test_power_is_near_that_of_comparing_two_proportions(here):
    values, contrast = {"sigma": {"mask=on": 1.0, "mask=off": 0.75}}, ("mask=on", "mask=off")
    study = cv.power(
        MASKED,
        MASKS,
        participants=1,
        trials=[200, 2000],
        parameter="sigma",
        contrast=contrast,
        values=values,
        datasets=20,
        **here,
    )
    right = norm.cdf(1 / np.array([1.0, 0.75]) / np.sqrt(2))
    expected = norm.cdf(np.diff(right) / np.sqrt((right * (1 - right)).sum() / (study.table["trials"] / 2)) - 1.96)
    assert ((study.table["lower"] < expected) & (expected < study.table["upper"])).all()
    assert "1 × 2000 trials" in study.verdict
    assert study.plot().axes[0].get_xlabel() == "trials"
    pyplot.close("all")


def test_power_for_precision_by_command(run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "loky.ProcessPoolExecutor",
        lambda *_, **__: type("Pool", (ThreadPoolExecutor,), {"shutdown": lambda *_, **__: None})(1),
    )
    MASKS.to_csv(tmp_path / "design.csv", index=False)
    command = [
        "power",
        tmp_path / "design.csv",
        "--model=localisation",
        "--set=sigma=~ mask",
        "--set=lapse=0",
        "--parameter=sigma",
    ]
    command += [
        "--participants=1",
        "--trials",
        50,
        5000,
        "--datasets=3",
        "--seed=1",
        "--width=0.2",
        "--true=sigma=0.7 where mask=on",
    ]
    assert run(*command, "--true=sigma=0.5 where mask=off")[1]["power"].tolist() == [0, 1]
    assert "a value for each of: mask=off; mask=on" in run(*command)[2]
    assert "twice" in run(*command, "--true=sigma=1")[2]
    assert "either --model" in run(*command[:2], *command[3:])[2]
    assert "No Dask scheduler" in run(*command, "--scheduler=nonsense://")[2]


def test_simulated_people_differ_as_stated_or_as_a_pilot_shows():
    runner = Runner(1)
    problem = planning.plan(MASKED, MASKS, 50, 400, ["mask"], runner.generator())
    people = planning.People({"sigma": {"mask=on": 1.0, "mask=off": 0.5}}, {"sigma": 0.3})
    trials, truth = next(planning.data_sets(problem, people, 1, runner))
    assert trials.groupby("participant")["mask"].nunique().max() == 1
    sigma = problem.values(np, truth.own[0, 0][problem.trials.person], problem.regressors(np.arange(len(trials))))[
        "sigma"
    ]
    moments = pd.Series(np.log(sigma)).groupby(trials["mask"]).agg(["mean", "std"])
    np.testing.assert_allclose(moments, [[np.log(0.5), 0.3], [0, 0.3]], atol=0.06)
    assert np.corrcoef(trials.assign(sigma=sigma).groupby("participant")[["sigma", "correct"]].mean().T)[0, 1] < -0.7

    few = cv.YesNo(sigma=0.5).simulate(cv.design(4), 400, participants=6, spread={"sigma": 0.3}, seed=1)
    pilot = cv.fit(cv.YesNo(), few, seed=1, progress=False)
    planned = planning.plan(pilot.model, cv.design([2, 8]), 10, 30, [], runner.generator())
    drawn = planning.People(pilot=pilot).draw(planned, 500, runner.generator())
    assert np.exp(drawn.group[0, :, 0]).mean() == pytest.approx(
        float(pilot.idata.posterior["sigma_group"].mean()), rel=0.03
    )
    assert drawn.own[0, :, :, 0].std(axis=1).mean() == pytest.approx(
        float(pilot.idata.posterior["sigma_spread"].mean()), rel=0.1
    )
    for wrong, message in [
        (planning.People(pilot=pilot), "do not match"),
        (planning.People({"sigma": 1}, pilot=pilot), "not both"),
    ]:
        with pytest.raises(cv.InputError, match=message):
            wrong.draw(problem, 1, runner.generator())


def test_a_hierarchical_study_pairs_each_person_with_their_own_truth(here):
    values, spread = {"sigma": 0.5}, {"sigma": 0.4}
    table = cv.recover(
        cv.YesNo(), cv.design(4), trials=1500, participants=5, datasets=2, values=values, spread=spread, **here
    ).table
    own = table.query("parameter == 'sigma' and level == 'participant'")
    np.testing.assert_allclose(own["median"], own["true"], rtol=0.25)
    assert table.query("parameter == 'sigma_spread'")["true"].tolist() == [0.4, 0.4]


GOAL = {"participants": 1, "trials": 10, "parameter": "sigma", "values": {"sigma": 1}, "width": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": None}, "what counts as success"),
        ({"width": -1}, "must be above 0"),
        ({"values": None}, "Power depends on the truth"),
        ({"values": None, "spread": {"sigma": 0.1}}, "Give the true value of sigma"),
        ({"values": {"sigma": 1, "lapse": 0.1}}, "no free parameter 'lapse'"),
        ({"values": {"sigma": 0}}, "strictly between"),
        ({"participants": 5}, "Identical participants"),
        ({"spread": {"sigma: mask": -1}}, "0 or more"),
        ({"spread": {"sgma": 1}}, "Did you mean 'sigma'"),
        ({"parameter": "b"}, "no estimated parameter 'b'"),
        ({"contrast": ("on", "off")}, "which has: mask=off; mask=on"),
        ({"between": ["group"]}, "no column 'group'"),
        ({"datasets": 0}, "datasets is 0"),
    ],
)
def test_bad_studies_are_refused_before_any_fit(change, message, here):
    with pytest.raises(cv.InputError, match=message):
        cv.power(MASKED, MASKS, **GOAL | change, **here)


def test_other_refusals(here):
    with pytest.raises(cv.InputError, match="at least two models"):
        cv.recover({"only": SIMPLE}, TWO_PLACES, trials=10, **here)
    with pytest.raises(cv.InputError, match="drawn from the priors"):
        cv.recover(SIMPLE, TWO_PLACES, trials=10, datasets=1, values={"sigma": 1}, **here).calibration()
    with pytest.raises(cv.InputError, match="cannot give those values"):
        cv.recover(
            MASKED.replace(sigma="~ n"),
            cv.design(2, n=[1, 2, 3]),
            trials=50,
            values={"sigma": {"n=1": 1, "n=2": 2, "n=3": 1}},
            **here,
        )
