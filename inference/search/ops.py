"""A learner's counts, and the likelihood of counted answers, as differentiable PyTensor operations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covertly.inference.native import jit
from covertly.inference.numbers import TINY
from covertly.inference.operations import REAL, WHOLE, Operation
from covertly.inference.search import leaky
from covertly.inference.search.observer import with_lapses

_with_lapses = jit(with_lapses)


class LeakyCounts(Operation):
    """`leaky.counts_and_slopes`."""

    kinds, ranks = (REAL, REAL, WHOLE), (2, 2)

    def evaluate(self, *inputs: Any) -> Any:
        return leaky.compiled()(*inputs)

    def function(self) -> Callable[..., Any]:
        return leaky.counts_and_slopes

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        return [(cotangent * outputs[1]).sum(axis=0)]


class LogLikelihood(Operation):
    """Each cell's, from its attentive chances, lapse rate, guesses and counts. Most counts are 0, and are skipped."""

    kinds, ranks, differentiable = (REAL,) * 4, (1, 2, 1), 2

    def evaluate(self, *inputs: Any) -> Any:
        return _log_likelihood(with_lapses)(*inputs)

    def function(self) -> Callable[..., Any]:
        return _log_likelihood(_with_lapses)

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        return [cotangent[:, None] * outputs[1], cotangent * outputs[2]]


def _log_likelihood(mix: Callable[..., Any]) -> Callable[..., Any]:
    def log_likelihood(attentive: Any, lapse: Any, guesses: Any, counts: Any) -> Any:
        totals, slopes, lapse_slopes = np.zeros(len(counts)), np.zeros(counts.shape), np.zeros(len(counts))
        for cell in range(len(counts)):
            for answer in range(counts.shape[1]):
                if counts[cell, answer]:
                    chance = mix(attentive[cell, answer], lapse[cell], guesses[cell, answer]) + TINY
                    totals[cell] += counts[cell, answer] * math.log(chance)
                    slopes[cell, answer] = counts[cell, answer] / chance * (1 - lapse[cell])
                    lapse_slopes[cell] += (
                        counts[cell, answer] / chance * (guesses[cell, answer] - attentive[cell, answer])
                    )
        return totals, slopes, lapse_slopes

    return log_likelihood
