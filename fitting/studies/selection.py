"""Random-effects model selection: how common each model is, if different people may follow different ones.

The variational scheme is that of Stephan et al. (2009), and the protection that of Rigoux et al. (2014).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.special import digamma, entr, gammainc, gammaincinv, gammaln, logsumexp, softmax

from covertly.fitting.fit import Result
from covertly.fitting.problem import Problem
from covertly.fitting.results.loo import HIGHEST_K
from covertly.fitting.studies import jobs
from covertly.models.base import Model
from covertly.models.errors import InputError
from covertly.models.parameters import Free


class Selection:
    """From each participant's score under each model: an index of participants, and a column for each model."""

    def __init__(self, scores: pd.DataFrame, untrusted: int = 0) -> None:
        self.scores, self.untrusted = scores, untrusted
        evidence, models = scores.to_numpy() - scores.to_numpy().max(axis=1, keepdims=True), scores.shape[1]
        counts = np.ones(models)
        for _ in range(10_000):
            belongs = softmax(evidence + digamma(counts), axis=1)
            counts, before = 1 + belongs.sum(axis=0), counts
            if np.abs(counts - before).max() < 1e-10:
                break
        free_energy = (
            (belongs * evidence + entr(belongs)).sum() + gammaln(models) + gammaln(counts).sum() - gammaln(counts.sum())
        )
        equally_common = (logsumexp(evidence, axis=1) - np.log(models)).sum()
        self.omnibus_risk = float(softmax([equally_common, free_energy])[0])
        """The probability that all the models are equally common."""
        exceedance = np.array([_exceedance(counts, model) for model in range(models)])
        self.table = pd.DataFrame(
            {
                "model": scores.columns,
                "frequency": counts / counts.sum(),
                "exceedance": exceedance,
                "protected_exceedance": exceedance * (1 - self.omnibus_risk) + self.omnibus_risk / models,
            }
        ).sort_values("frequency", ascending=False, ignore_index=True)
        self.by_participant = pd.DataFrame(belongs, scores.index, scores.columns)
        """The probability that each person follows each model."""

    def __repr__(self) -> str:
        lines = [self.table.to_string(index=False, float_format="%.3f"), self.verdict]
        return "\n".join(lines)

    @property
    def verdict(self) -> str:
        warning = f" Do not trust this: {self.untrusted} of the fits or their scores are unreliable." * bool(
            self.untrusted
        )
        return f"The probability that the models are all equally common is {self.omnibus_risk:.3f}.{warning}"


def _exceedance(counts: np.ndarray, model: int) -> float:
    """P(this share of a Dirichlet is the largest), as the chance that its gamma variable is."""
    others = np.delete(counts, model)
    return quad(lambda quantile: np.prod(gammainc(others, gammaincinv(counts[model], quantile))), 0, 1, limit=200)[0]


def select(fits: Mapping[str, Result], runner: jobs.Runner) -> Selection:
    """Fit each model to each person alone, so that no one's score leans on the others' data."""
    people = next(iter(fits.values())).problem.trials.participants
    if len(people) < 2:
        raise InputError("Random-effects selection needs several participants.")
    work: list[tuple[Any, ...]] = []
    for fit in fits.values():
        trials = fit.problem.trials
        for who in people:
            rows = np.flatnonzero(trials.participant == who)
            formulas = {
                name: Free(fit.problem.priors[name], formula.within(rows))
                for name, formula in fit.problem.formulas.items()
            }
            work.append((fit.model.replace(**formulas), trials.table.iloc[rows], runner.seed_for(len(work))))
    scores = pd.DataFrame(runner.run(score, work, len(work)))
    by_model = scores["elpd"].to_numpy().reshape(len(fits), -1).T
    return Selection(
        pd.DataFrame(by_model, pd.Index(people, name="participant"), list(fits)), int((~scores["trustworthy"]).sum())
    )


def score(model: Model, trials: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Fit a model, and say how well it predicts left-out trials."""
    fit = Result.converge(Problem(model, trials), seed, cores=1)
    loo = fit.loo()
    reliable = fit.convergence.trustworthy and bool((loo["pareto_k"] <= HIGHEST_K).all())
    return {"elpd": float(loo["elpd"] @ loo["count"]), "trustworthy": reliable}
