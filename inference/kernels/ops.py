"""`answers` as differentiable PyTensor operations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covertly.inference.entries import Entry
from covertly.inference.kernels import answers
from covertly.inference.kernels.answers import CONDITION, FIRST_OUTPUT
from covertly.inference.native import call, published
from covertly.inference.operations import REAL, WHOLE, Operation


class Answers(Operation):
    """`answers.probabilities_and_slopes`."""

    __props__ = ("kernel",)
    kinds, ranks = (REAL, REAL, WHOLE), (2, 3)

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
    kinds, ranks = (REAL, WHOLE, REAL, REAL, REAL), (2,)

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
