"""Compiled code on disk: filled by two processes at once, and never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import covertly as cv
from covertly.inference import entries
from covertly.inference.native import DOUBLES, published


def _write_seven(out):
    out[0] = 7.0


@pytest.mark.parametrize("fails", [False, True])
def test_an_entry_is_published_only_once_it_is_loaded_outside_the_block(fails):
    entry, address = entries.Entry(_write_seven, DOUBLES), numba.njit(lambda: published("write_seven"))
    try:
        with entries.compiling_meanwhile(entry.load):
            entry.load()
            assert address() == 0
            if fails:
                raise KeyError
    except KeyError:
        pass
    entry.load()
    assert address() == entry.compiled.address


@pytest.fixture
def installed(tmp_path):
    """Start commands from a copy of the package, with empty caches."""
    root, ignore = Path(__file__).parents[1], shutil.ignore_patterns("__pycache__")
    shutil.copytree(root / "covertly", tmp_path / "covertly", ignore=ignore)
    for layer in ("fitting", "models", "inference"):
        shutil.copytree(root / layer, tmp_path / "covertly" / layer, ignore=ignore)
    trials = cv.YesNo(sigma=0.7, rule="map").simulate(cv.design(4), 2000, seed=1)
    trials.to_csv(tmp_path / "trials.csv", index=False)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'ops'}"}
    environment.pop("NUMBA_CACHE_DIR", None)

    def fit(out):
        command = ["fit", "trials.csv", "--model=yesno", "--set=rule=map", "--set=lapse=0", "--seed=1", f"--out={out}"]
        return subprocess.Popen(
            [sys.executable, "-m", "covertly", *command],
            cwd=tmp_path,
            env=environment,
            stderr=subprocess.PIPE,
            text=True,
        )

    return fit


def sigma(process, folder, compiles):
    said = process.communicate()[1]
    assert process.returncode == 0, said
    assert ("Compiling" in said) == compiles
    return cv.load(folder).idata["posterior"]["sigma"].to_numpy()


@pytest.mark.study
def test_two_processes_fill_the_caches_at_once_and_an_upgrade_is_never_served_old_code(installed, tmp_path):
    both = {out: installed(out) for out in "ab"}
    first, second = (sigma(process, tmp_path / out, compiles=True) for out, process in both.items())
    np.testing.assert_array_equal(first, second)
    cached = sigma(installed("c"), tmp_path / "c", compiles=False)
    np.testing.assert_allclose(cached, first, rtol=1e-9)  # code that has just been compiled can round differently

    # Each upgrade doubles d′ in a file that the compiled functions only call, so the estimate of sigma doubles too.
    upgrades = [
        ("points.py", "def detection_point(", "\n    log_d_prime = log_d_prime + 0.693147\n"),
        ("evidence.py", "def make_item(", "\n    d_prime = 2 * d_prime\n"),
    ]
    for factor, (name, definition, line) in zip((2, 4), upgrades, strict=True):
        path = next((tmp_path / "covertly").rglob(name))
        before, after = path.read_text().split(definition)
        path.write_text(before + definition + after.replace(":\n", f":{line}", 1))
        found = sigma(installed(name), tmp_path / name, compiles=True)
        assert np.median(found) == pytest.approx(factor * np.median(first), rel=0.05)
