"""Each speed target, measured beside its baseline."""

from statistics import mean
from typing import NamedTuple

from measuring import call, covertly, typical


class Result(NamedTuple):
    work: str
    ours: float
    baseline: float
    against: str
    limit: float
    """The most that ours ÷ baseline may be."""
    megabytes: float


def trials(folder, people, seed):
    path = folder / f"{people}_{seed}.csv"
    if not path.exists():
        call("experiment", "simulate", people, seed, str(path))
    return str(path)


def fit(path, **environment):
    return covertly(
        "fit", path, "--model=yesno", "--set=b=free", "--seed=1", f"--out={path}.out", "--overwrite", **environment
    )


def fits(folder, seeds, start_up):
    for people in (1, 20):
        fit(trials(folder, people, 0))
        paths = {seed: trials(folder, people, seed) for seed in range(1, seeds + 1)}
        field = mean(call("experiment", "baseline", path, seed)[0] for seed, path in paths.items())
        seconds, megabytes = zip(*(call("experiment", "sampling", *each[::-1]) for each in paths.items()), strict=True)
        for tables, each in zip(("filling its tables", "with full tables"), zip(*seconds, strict=True), strict=True):
            yield Result(f"Sampling {people}, {tables}", mean(each), field, "PyIBS + PyBADS", 1 / 20, max(megabytes))
        seconds, megabytes, _ = zip(*map(fit, paths.values()), strict=True)
        baseline = (start_up, "import pymc", 6) if people == 1 else (field, "PyIBS + PyBADS", 1 / 5)
        yield Result(f"covertly fit, {people}", mean(seconds), *baseline, max(megabytes))


def first_fits(folder, seeds, start_up):
    for people in (1, 20):
        empty = folder / f"empty_{people}"
        run = fit(trials(folder, people, 1), NUMBA_CACHE_DIR=str(empty), PYTENSOR_FLAGS=f"base_compiledir={empty}")
        if "Compiling" not in run.output:
            raise SystemExit("The first fit did not say that it was compiling.")
        yield Result(f"The first fit ever, {people}", run.seconds, start_up, "import pymc", 30, run.megabytes)
    count, megabytes = call("experiment", "compilations", trials(folder, 20, 1), trials(folder, 7, 2))
    yield Result("Functions compiled by a second fit", count, 1, "", 0, megabytes)


def small_commands(folder, seeds, start_up):
    call("experiment", "write_design", design := str(folder / "design.csv"))
    for limit, *command in (
        (0.25, "--help"),
        (1.5, "check", trials(folder, 1, 1), "--model=yesno"),
        (1.5, "predict", design, "--model=yesno", "--set=sigma=1"),
    ):
        run = typical(covertly, *command)
        yield Result(f"covertly {command[0]}", run.seconds, start_up, "import pymc", limit, run.megabytes)


def published_points(folder, seeds, start_up):
    (ours, theirs), megabytes = call("published_points", "compare")
    yield Result("The 162 published points", ours, theirs, "NumPy simulation", 1 / 100, megabytes)


def scaling(folder, seeds, start_up):
    fit(brief := trials(folder, 2, 1))
    (few, _), (many, megabytes) = (call("experiment", "scaling", trials(folder, n, 1), brief) for n in (20, 200))
    yield Result("A gradient for 200, ms", 1000 * many[0], 1000 * few[0], "20 participants", 12, megabytes)
    yield Result("Memory above start-up for 200, MB", many[1], few[1], "20 participants", 12, megabytes)


GROUPS = {group.__name__: group for group in (fits, first_fits, small_commands, published_points, scaling)}
