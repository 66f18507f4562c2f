"""The search observers' compiled functions, as differentiable PyTensor operations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covertly.inference import answers, leaky, stencils
from covertly.inference.answers import CONDITION, FIRST_OUTPUT
from covertly.inference.entries import Entry
from covertly.inference.evidence import TINY
from covertly.inference.grids import HEADER
from covertly.inference.native import call, jit, published
from covertly.inference.observer import with_lapses
from covertly.inference.operations import Operation

_REAL, _WHOLE = "float64", "int64"
_with_lapses = jit(with_lapses)


class Answers(Operation):
    """`answers.probabilities_and_slopes`."""

    __props__ = ("kernel",)
    kinds, ranks = (_REAL, _REAL, _WHOLE), (2, 3)

    def __init__(self, kernel: Entry) -> None:
        self.kernel = kernel

    def __str__(self) -> str:
        return f"Answers({self.kernel.name})"

    def evaluate(self, *inputs: Any) -> Any:
        return answers.probabilities_and_slopes(self.kernel, *inputs)

    def function(self) -> Callable[..., Any]:
        self.kernel.load()
        answers.ENTRY.load()
        kernel = self.kernel.name

        def answer(points: Any, tables: Any, cells: Any) -> Any:
            count, axes, whole = cells.shape[1] - FIRST_OUTPUT, points.shape[1], np.ascontiguousarray
            chances, slopes = np.empty((len(cells), count)), np.zeros((len(cells), count, axes))
            given = published(kernel), published("token"), whole(points), axes, whole(tables), tables.shape[1]
            call(published("answer"), (*given, whole(cells), len(cells), count, chances, slopes))
            return chances, slopes

        return answer

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        return [AnswersPullback()(inputs[0], inputs[2], *outputs, cotangent)]


class AnswersPullback(Operation):
    kinds, ranks = (_REAL, _WHOLE, _REAL, _REAL, _REAL), (2,)

    def function(self) -> Callable[..., Any]:
        def pull_back(points: Any, cells: Any, chances: Any, slopes: Any, cotangent: Any) -> Any:
            gradient = np.zeros(points.shape)
            for cell in range(len(cells)):
                for answer in range(chances.shape[1]):
                    # Differences, not a weighted mean: the cotangent of a rare answer can be 1e300.
                    pull = 0.0
                    for other in range(chances.shape[1]):
                        pull += chances[cell, other] * (cotangent[cell, answer] - cotangent[cell, other])
                    pull *= chances[cell, answer]
                    for axis in range(points.shape[1]):
                        gradient[cells[cell, CONDITION], axis] += pull * slopes[cell, answer, axis]
            return gradient

        return pull_back


class Interpolate(Operation):
    """`stencils.interpolate`."""

    kinds, ranks = (_REAL, _REAL, _WHOLE, _REAL), (2, 3)

    def evaluate(self, *inputs: Any) -> Any:
        return stencils.interpolate(*inputs)

    def function(self) -> Callable[..., Any]:
        stencils.ENTRY.load()

        def interpolate(points: Any, grids: Any, cells: Any, like: Any) -> Any:
            axes, whole = (grids.shape[1] - HEADER) // 4, np.ascontiguousarray
            values, slopes = np.empty(like.shape), np.zeros((len(cells), like.shape[1], axes))
            given = published("grid_context"), whole(points), points.shape[1], whole(grids), axes
            call(published("interpolate"), (*given, whole(cells), len(cells), values, slopes))
            return values, slopes

        return interpolate

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        return [InterpolatePullback()(inputs[0], inputs[2], outputs[1], cotangent)]


class InterpolatePullback(Operation):
    kinds, ranks = (_REAL, _WHOLE, _REAL, _REAL), (2,)

    def function(self) -> Callable[..., Any]:
        def pull_back(points: Any, cells: Any, slopes: Any, cotangent: Any) -> Any:
            gradient, line = np.zeros(points.shape), slopes.shape[2] - 1
            several = points.shape[1] > line + 1  # thresholds, each with one answer
            for cell in range(len(cells)):
                for answer in range(slopes.shape[1]):
                    for axis in range(line + 1):
                        coordinate = axis + answer * (several and axis == line)
                        gradient[cells[cell, CONDITION], coordinate] += (
                            cotangent[cell, answer] * slopes[cell, answer, axis]
                        )
            return gradient

        return pull_back


class LeakyCounts(Operation):
    """`leaky.counts_and_slopes`."""

    kinds, ranks = (_REAL, _REAL, _WHOLE), (2, 2)

    def evaluate(self, *inputs: Any) -> Any:
        return leaky.compiled()(*inputs)

    def function(self) -> Callable[..., Any]:
        return leaky.counts_and_slopes

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        return [(cotangent * outputs[1]).sum(axis=0)]


class LogLikelihood(Operation):
    """Each cell's, from its attentive chances, lapse rate, guesses and counts. Most counts are 0, and are skipped."""

    kinds, ranks, differentiable = (_REAL,) * 4, (1, 2, 1), 2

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
