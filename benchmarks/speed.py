"""Time covertly against its targets, and every model through every step. The worst ratios come first."""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

import targets
from measuring import call, covertly, python, typical

SEARCH = ("yesno", "localisation", "twointerval", "identification", "absentorwhere", "ratings")
CASES = [(model, size) for model in SEARCH for size in ("small", "wide", "many", "staircase")]
CASES += [(model, size) for model in ("flanker", "load") for size in ("small", "group")]


def through_every_step(model, size, folder, commands):
    (found, options, settings, simulating, converged), _ = call("paths", "steps", model, size, str(folder))
    label = f"{model}, {size}{' (not converged)' * (not converged)}"
    for step, (seconds, megabytes) in found.items():
        yield label, step, "Python", seconds, megabytes
    design, named = folder / "design.csv", [f"--model={model}", *options]
    for arguments in commands * [
        ("predict", design, *named, *settings),
        ("simulate", design, *named, *settings, *simulating),
        ("fit", folder / "trials.csv", *named, "--seed=1", "--out", folder / "command"),
        ("compare", folder / "python", folder / "command"),
    ]:
        yield label, arguments[0], "command", *covertly(*arguments)[:2]


def print_targets(results):
    print(f"\n{'Work':36}{'Ours':>9}{'Baseline':>10}  {'':18}{'Ratio':>8}{'Limit':>8}{'MB':>7}")
    for each in sorted(results, key=lambda each: -each.ours / each.baseline / (each.limit or math.ulp(1))):
        ratio = each.ours / each.baseline
        shown = [f"1/{1 / value:.3g}" if 0 < value < 1 else f"{value:.3g}" for value in (ratio, each.limit)]
        print(
            f"{each.work:36}{each.ours:9.3g}{each.baseline:10.3g}  {each.against:18}{shown[0]:>8}{shown[1]:>8}"
            f"{each.megabytes:7.0f}{'  MISSED' * (ratio > each.limit)}"
        )


def print_paths(rows, start_up):
    print(f"\n{'Model, input':44}{'Step':10}{'From':9}{'Seconds':>8}{'÷ import pymc':>15}{'MB':>7}")
    for label, step, interface, seconds, megabytes in sorted(rows, key=lambda row: -row[3]):
        print(f"{label:44}{step:10}{interface:9}{seconds:8.2f}{seconds / start_up:15.2f}{megabytes:7.0f}")


def main():
    models, sizes = (list(dict.fromkeys(each)) for each in zip(*CASES, strict=True))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3, help="data sets for the sampling targets")
    parser.add_argument("--targets", nargs="*", choices=targets.GROUPS, default=list(targets.GROUPS))
    parser.add_argument("--models", nargs="*", choices=models, default=models)
    parser.add_argument("--sizes", nargs="*", choices=sizes, default=sizes)
    parser.add_argument("--no-commands", action="store_true", help="time the models only from Python")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    for folder in ("covertly", "fitting", "models", "inference"):  # as installing does
        python("-m", "compileall", "-q", Path(__file__).parents[1] / folder)
    start_up = typical(python, "-c", "import pymc").seconds
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        if options.targets:
            groups = [targets.GROUPS[group](folder, options.seeds, start_up) for group in options.targets]
            print_targets([result for group in groups for result in group])
        for model, size in CASES:
            if model in options.models and size in options.sizes:
                print(f"Timing {model}, {size}.", file=sys.stderr)
                (own := folder / f"{model}_{size}").mkdir()
                rows += through_every_step(model, size, own, not options.no_commands)
        if rows:
            print_paths(rows, start_up)


if __name__ == "__main__":
    main()
