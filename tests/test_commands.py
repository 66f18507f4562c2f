"""The command line, saved fits and the report."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import arviz as az
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot

import covertly as cv
from covertly.cli import main
from covertly.fitting.results import storage

HOSTILE = ["<b>s1", "=1+1", r"$\nope$"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, cueing):
    folder = tmp_path_factory.mktemp("fitted")
    trials = cv.YesNo(sigma=0.6, b=0.5).simulate(cueing, 300, participants=3, seed=1)
    trials["participant"] = trials["participant"].map(dict(zip(["s01", "s02", "s03"], HOSTILE, strict=True)))
    trials.loc[0, ["response", "correct"]] = None
    trials.assign(**{"a/b": "note"}).to_csv(folder / "trials.csv", index=False)
    command = [
        "fit",
        str(folder / "trials.csv"),
        "--model",
        "yesno",
        "--set",
        "b=free",
        "--seed",
        "1",
        "--out",
        str(folder),
    ]
    assert main(command) == 0
    return folder, command


def test_predict_simulate_and_check(run, tmp_path):
    design, model = tmp_path / "design.csv", ["--model", "localisation"]
    design.write_text("set_size,target_location,cue_location,cue_validity\n3,2,1,0.8\n2,1,,\n")
    _, predicted, _ = run("predict", design, *model, "--set", "sigma=1")
    assert predicted["p_correct"].iloc[1] == pytest.approx(0.76025, abs=1e-5)
    assert predicted.columns[4:].tolist() == ["p_correct", "p_1", "p_2", "p_3"]

    _, trials, _ = run(
        "simulate", design, *model, "--set=sigma=1", "--repeats=5", "--participants=2", "--spread=sigma=0.1", "--seed=1"
    )
    assert trials.groupby(["participant", "true_sigma"]).size().tolist() == [10, 10]
    trials.rename(columns={"response": "key"}).to_csv(tmp_path / "trials.csv", index=False)
    _, counts, said = run("check", tmp_path / "trials.csv", *model, "--column=response=key", "--where=set_size == 3")
    assert (
        counts.groupby("response")["count"].sum().to_dict()
        == trials.query("set_size == 3")["response"].value_counts().to_dict()
    )
    assert "Read 10 answered trials from 2 participants" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "--model=yesnoo"], "Did you mean 'yesno'"),
        (["predict", "--model=yesno", "--set=sigma=1", "--set=sigma=2"], "twice"),
        (["simulate", "--model=yesno", "--set=sigma=1", "--spread=sigma=wide"], "takes a number"),
        (["check", "--model=yesno", "--set=sigma=~ task"], "no column 'task'"),
        (["fit", "--model=yesno", "--out=trials.csv/inside"], "cannot write"),
    ],
)
def test_bad_input_exits_2_with_a_message(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("trials.csv").write_text("set_size,target_present,response\n2,1,1\n")
    status, table, said = run(*arguments, "trials.csv")
    assert (status, table) == (2, None)
    assert message in said


def test_labels_stay_text(fitted):
    folder, _ = fitted
    summary = pd.read_csv(folder / "summary.csv")
    assert summary.columns.tolist() == [
        "parameter",
        "participant",
        "condition",
        "median",
        "lower",
        "upper",
        "ess",
        "r_hat",
    ]
    assert set(summary["participant"]) == {"group", "<b>s1", "'=1+1", r"$\nope$"}
    page = (folder / "report.html").read_text()
    assert "&lt;b&gt;s1" in page
    assert "<b>" not in page
    assert "Left out 1 unanswered" in page
    assert re.findall(r'src="(.{10})', page) == ["data:image"] * 3


def test_a_loaded_fit_does_all_that_a_fresh_one_does(fitted, tmp_path):
    folder, _ = fitted
    fresh, loaded = cv.fit(cv.YesNo(b="free"), folder / "trials.csv", seed=1, progress=False), cv.load(folder)
    for _ in range(2):  # the second time, over the file that it came from
        loaded.save(tmp_path / "fit.nc")
        loaded = cv.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fresh.summary())
    pd.testing.assert_frame_equal(loaded.ppc(), fresh.ppc())
    pd.testing.assert_frame_equal(loaded.trials, fresh.trials, check_index_type=False)
    assert (loaded.model, loaded.diagnostics) == (fresh.model, fresh.diagnostics)
    assert loaded.record == fresh.record | {"about": "The trials are from trials.csv."}
    assert "sigma[=1+1]" in az.summary(loaded.idata).index
    assert loaded.plot_ppc("=1+1").axes[0].get_ylabel() == "proportion yes"
    with pytest.raises(cv.InputError, match="no participant 's9'"):
        loaded.plot_ppc("s9")
    pyplot.close("all")


def test_a_fit_saved_in_format_1_opens():
    fit = cv.load(Path(__file__).parent / "reference" / "format_1.nc")
    expected = pd.read_csv(Path(__file__).parent / "reference" / "format_1_summary.csv", keep_default_na=False)
    for name in ("median", "lower", "upper"):
        assert fit.summary()[name].tolist() == pytest.approx(expected[name].tolist(), rel=1e-6)
    assert fit.ppc()["p"].min() > 0.01


def test_a_new_process_fits_without_compiling_or_importing_pymc(fitted):
    _, command = fitted
    script = f"import sys; from covertly.cli import main; main({command}); print('pymc' in sys.modules)"
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n"
    assert "Wrote fit.nc" in done.stderr


def test_a_different_fit_is_not_overwritten_unasked(fitted, run):
    folder, command = fitted
    before = (folder / "fit.nc").read_bytes()
    for change in ("--set=lapse=0.01", "--where=set_size == 2", "--seed=2", "--draws=20"):
        status, _, said = run(*command, change)
        assert status == 2
        assert "--overwrite" in said
    assert (folder / "fit.nc").read_bytes() == before


def test_results_that_are_not_ours_are_not_overwritten(fitted, run, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    assert "--overwrite" in run(*fitted[1], "--out", tmp_path)[2]
    assert (tmp_path / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize(("failure", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt, 130)])
def test_a_run_that_stops_at_its_last_file_leaves_the_earlier_results(fitted, run, monkeypatch, failure, status):
    folder, command = fitted
    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr("covertly.report.write", Mock(side_effect=failure))
    assert run(*command, "--seed=2", "--draws=20", "--overwrite")[0] == status
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_analysis_file_reruns_to_the_same_fit(fitted, run, tmp_path):
    (tmp_path / "trials.csv").write_bytes((fitted[0] / "trials.csv").read_bytes())
    lines = ['trials = "."', 'out = "."', 'model = "yesno"', "draws = 50", 'where = "set_size == 2"', 'set.b = "free"']
    (tmp_path / "a.toml").write_text("\n".join(lines))
    assert run("fit", tmp_path / "a.toml", "--seed=5")[0] == 0
    first = (tmp_path / "summary.csv").read_text()
    assert run("fit", tmp_path / "a.toml")[0] == 0
    assert (tmp_path / "summary.csv").read_text() == first
    assert "rows by the filter set_size == 2" in (tmp_path / "report.html").read_text()
    assert "rows by the filter set_size == 2" in "".join(cv.load(tmp_path).problem.trials.describe())


def test_a_saved_fit_cannot_run_code(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    idata, table, record = storage.read(fitted[0] / "fit.nc")
    for arguments in [{"sigma": "~ log(open('ran', 'w'))"}, {"sigma": "Gamma(1, open('ran', 'w'))"}, "sigma"]:
        storage.write(Path("fit.nc"), idata, table, record | {"arguments": arguments})
        with pytest.raises(cv.InputError, match=r"Cannot read|damaged"):
            cv.load("fit.nc")
    assert not Path("ran").exists()


def test_a_fit_is_loaded_plotted_and_saved_over_itself_in_a_new_process(fitted, tmp_path):
    path = tmp_path / "fit.nc"
    path.write_bytes((fitted[0] / "fit.nc").read_bytes())
    script = "import sys, covertly as cv; fit = cv.load(sys.argv[1]); fit.plot_ppc(); fit.save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, path], check=True, env=os.environ | {"MPLBACKEND": "agg"})
    assert cv.load(path).summary().equals(cv.load(fitted[0]).summary())


def test_a_script_with_no_main_guard_fits_once_on_two_cores_under_spawn(fitted, tmp_path):
    lines = [
        "import multiprocessing, sys, covertly as cv",
        "multiprocessing.set_start_method('spawn')",
        "print(cv.fit(cv.YesNo(b='free'), sys.argv[1], seed=1, cores=2).diagnostics.trustworthy)",
    ]
    (tmp_path / "script.py").write_text("\n".join(lines))
    done = subprocess.run([sys.executable, tmp_path / "script.py", fitted[0] / "trials.csv"], capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, [b"True"])


def test_a_failed_save_leaves_the_earlier_file_whole(fitted, tmp_path, monkeypatch):
    def full_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        cv.load(fitted[0]).save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_files_that_are_not_fits(fitted, tmp_path):
    (tmp_path / "cut.nc").write_bytes((fitted[0] / "fit.nc").read_bytes()[:50_000])
    xr.DataTree().to_netcdf(tmp_path / "foreign.nc")
    xr.DataTree(xr.Dataset(attrs={"covertly": 99})).to_netcdf(tmp_path / "newer.nc")
    for name, message in {
        "cut": "cut short",
        "foreign": "not a fit",
        "newer": "Upgrade",
        "missing": "no saved fit",
    }.items():
        with pytest.raises(cv.InputError, match=message):
            cv.load(tmp_path / f"{name}.nc")
    with pytest.raises(cv.InputError, match="fit of the model 'yesno'"):
        cv.load(fitted[0], model=cv.Localisation())


def test_demo(run, tmp_path):
    status, recovered, said = run("demo", "--out", tmp_path)
    assert status == 0
    assert recovered["simulated"].between(recovered["lower"], recovered["upper"]).tolist() == [True, True]
    assert "converged" in said
    assert "The trials are simulated" in (tmp_path / "report.html").read_text()


def test_palmer_found_limited_capacity_only_for_2_versus_5(run, shared, tmp_path):
    formulas = ["--set=sigma=~ search", "--set=capacity=~ search"]
    _, _, said = run(
        "fit", shared / "data/palmer2011_search.csv", "--model=yesno", *formulas, "--seed=1", "--out", tmp_path
    )
    assert "The sampler converged" in said
    capacity = (
        pd.read_csv(tmp_path / "summary.csv")
        .query("parameter == 'capacity' and participant == 'group'")
        .set_index("condition")
    )
    assert capacity.loc["search=2v5", "lower"] > 0.2 > capacity.loc["search=orientation", "upper"]
    assert capacity.loc["search=orientation", "lower"] < 0


@pytest.mark.study
@pytest.mark.parametrize("belief", [[], ["--set=b=free"]])
def test_edmiston(run, shared, tmp_path, belief):
    arguments = ["--model=localisation", "--set=sigma=~ mask", *belief, "--seed=1", "--out", tmp_path]
    _, _, said = run("fit", shared / "data/edmiston2015_cueing.csv", *arguments)
    assert "The sampler converged" in said
    assert "Left out 87 unanswered" in said
    sigma = pd.read_csv(tmp_path / "summary.csv").query("parameter == 'sigma' and participant == 'group'")
    assert sigma["median"].tolist() == pytest.approx([0.36, 0.28], abs=0.03)
    assert ("Above the range: " in (tmp_path / "report.html").read_text()) == bool(belief)
