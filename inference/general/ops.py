"""`stencils` as differentiable PyTensor operations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covertly.inference.general import stencils
from covertly.inference.general.grids import HEADER
from covertly.inference.general.stencils import CONDITION
from covertly.inference.native import call, published
from covertly.inference.operations import REAL, WHOLE, Operation


class Interpolate(Operation):
    """`stencils.interpolate`."""

    kinds, ranks = (REAL, REAL, WHOLE, REAL), (2, 3)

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
    kinds, ranks = (REAL, WHOLE, REAL, REAL), (2,)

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
