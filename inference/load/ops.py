"""`timing.log_densities` as a differentiable PyTensor operation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covertly.inference.load import timing
from covertly.inference.native import call, published
from covertly.inference.operations import REAL, WHOLE, Operation


class LogDensities(Operation):
    """From points, networks, cells and trials to each condition's log-likelihood, and its gradient."""

    kinds, ranks = (REAL, REAL, WHOLE, REAL), (1, 2)

    def evaluate(self, *inputs: Any) -> Any:
        return timing.log_densities(*inputs)[1:]

    def function(self) -> Callable[..., Any]:
        timing.ENTRY.load()

        def log_densities(points: Any, networks: Any, cells: Any, trials: Any) -> Any:
            each, totals, slopes = np.empty(len(trials)), np.zeros(len(points)), np.zeros(points.shape)
            whole = np.ascontiguousarray
            given = whole(points), whole(networks), whole(cells), whole(trials), each, totals, slopes, len(cells)
            call(published("log_densities"), given)
            return totals, slopes

        return log_densities

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        return [cotangent[:, None] * outputs[1]]
