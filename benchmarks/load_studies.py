"""The studies behind docs/load.md. All but `people` use simulated trials."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import covertly as cv
from covertly.inference import training
from covertly.inference.load import emulators
from covertly.models.load.reactions import Reactions, decide


def distance(options):
    """KS distance from exact simulation at fresh settings, drawn over each emulator's whole range."""
    rng, rows = np.random.default_rng(options.seed), []
    for emulator in emulators.SHIPPED:
        distractors = [0, 1, 2] if emulator.knowledge.neutral else [0, 2]
        stated = {"load": emulator.load, "distractor": distractors, **emulator.knowledge._asdict()}
        trials = pd.DataFrame(stated).assign(correct=1.0, rt=0.5, deadline=np.nan, count=1)
        likelihood = Reactions(trials, [], cv.Load().values(), {})
        for _ in range(options.runs):
            values = cv.Load().values() | {"early_stop": float(np.exp(rng.uniform(np.log(0.002), np.log(0.1))))}
            values |= {name: float(training.spread_over_range(name, rng.random())) for name in emulator.inputs}
            worst = max(likelihood.distance(values, cell, 100_000, rng) for cell in range(len(distractors)))
            rows.append((emulator.name, worst))
    table = pd.DataFrame(rows, columns=["emulator", "ks"])
    table = pd.concat([table, table.assign(emulator="all")]).groupby("emulator", sort=False)["ks"]
    measures = {"within_0.01": lambda ks: (ks <= 0.01).mean(), "p95": lambda ks: ks.quantile(0.95)}
    print(table.agg(median="median", **measures, largest="max").round(4).to_string())


def recovery(options):
    """Fit exactly simulated participants whose values come from the default priors.

    Without bias the truth is uniform within its posterior: its mean rank is 0.5, and 90% intervals cover 90%.
    """
    rng, rows, model = np.random.default_rng(options.seed), [], cv.Load()
    free = model.freed_by_default(model.read(model.design(), responses=False))
    for _ in range(options.runs):
        truth = {name: float(model.parameters[name].prior().quantiles([rng.random()])[0]) for name in free}
        seed = int(rng.integers(2**31))
        trials = cv.Load(**truth).simulate(repeats=50, seed=seed)
        fit = cv.fit(model, trials, seed=seed, draws=400, tune=200, chains=2, cores=1, progress=False)
        for name, value in truth.items():
            draws = fit.idata["posterior"][name].to_numpy()
            rows.append((name, value, np.median(draws), (draws < value).mean(), fit.convergence.divergences > 0))
    table = pd.DataFrame(rows, columns=["parameter", "truth", "median", "rank", "diverged"])
    by = table.assign(covered=table["rank"].between(0.05, 0.95)).groupby("parameter", sort=False)
    found = by[["rank", "covered", "diverged"]].mean()
    found["p_uniform"] = by["rank"].agg(lambda ranks: stats.kstest(ranks, "uniform").pvalue)
    found["correlation"] = by.apply(lambda own: own["truth"].corr(own["median"]))
    print(found.round(3).to_string())
    print(f"Standard errors: rank {(12 * options.runs) ** -0.5:.3f}, covered {0.3 / options.runs**0.5:.3f}")


PEOPLE = {
    "flanker": ("ulrich2015_flanker.csv", cv.Flanker()),
    "load": ("lee2023_load.csv", cv.Load(blocked=True)),
    "load_by_block": ("lee2023_load.csv", cv.Load(blocked=True, threshold="~ load")),
}


def people(options):
    """The data of Ulrich et al. (2015) and of Lee and Yi (2023), which are not shipped."""
    for name in options.fits:
        (file, model), start = PEOPLE[name], time.process_time()
        fit = cv.fit(model, options.data / file, seed=options.seed, cores=1, progress=False)
        print(f"{name}: {time.process_time() - start:.0f} CPU seconds, {fit.record['draws']} draws\n{fit.diagnostics}")
        if options.out:
            fit.save(options.out / f"{name}.nc")
        for table in (fit.summary(), fit.ppc()):
            print(table[table["participant"] == "group"].round(4).to_string(index=False), flush=True)


def ring(options):
    """Whether the load effect survives an unknown place, and whether it does without the non-targets' noise."""
    for model in (cv.Load(), cv.Load(load_noise=0)):
        trials = model.simulate_ring(repeats=options.runs, seed=options.seed)
        cells = trials[trials["correct"] == 1].groupby(["load", "distractor"], sort=False)["steps"].agg(["mean", "sem"])
        print(
            model, cells.assign(errors=1 - trials.groupby(["load", "distractor"])["correct"].mean()).round(3), sep="\n"
        )


def constants(options):
    """Among random values of our constants that show the paper's three results, those with the fewest errors."""
    rng, model, rows, trials = np.random.default_rng(options.seed), cv.Load(), [], 4000
    cells = model.read(model.design(), responses=False).iloc[::2]
    ranges = {"sigma": (1, 6), "large_noise": (0.05, 0.6), "load_noise": (3, 20)}
    for _ in range(options.runs):
        values = {name: float(np.exp(rng.uniform(*np.log(ends)))) for name, ends in ranges.items()}
        values |= {"distractor_weight": rng.uniform(0.02, 0.2), "distractor_noise": rng.uniform(0, 0.6)}
        steps, right = np.reshape(decide(cells, model.values() | values, np.full(9, trials), rng), (2, 3, 3, trials))
        compatible, neutral, incompatible = ((steps * right).sum(axis=2) / right.sum(axis=2)).T
        harm, benefit, errors = incompatible - neutral, abs(neutral - compatible), 1 - right.mean(axis=2)
        load_effect = abs(harm[1]) < harm[0] / 3 and neutral[2] > 2 * neutral[0] and harm[2] >= harm[0]
        if load_effect and (benefit < harm[[0, 0, 2]] / 4).all():
            rows.append(values | {"low_steps": neutral[0], "low_harm": harm[0], "most_errors": errors.max()})
    table = pd.DataFrame(rows)
    for least in (1, 0.5, 0.1):
        kept = table[table["low_harm"] > least]
        best = kept.nsmallest(3, "most_errors").round(3).to_string()
        print(f"{len(kept)} with over {least} steps of interference\n{best}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (distance, recovery, people, ring, constants)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=40, help="settings, participants, or trials a row")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of people's trials")
    parser.add_argument("--fits", nargs="+", choices=PEOPLE, default=list(PEOPLE))
    parser.add_argument("--out", type=Path, help="a folder in which to save those fits")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cv.FitWarning)  # each study prints what matters of it
    studies[arguments.study](arguments)
