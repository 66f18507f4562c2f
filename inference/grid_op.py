"""`grids.interpolate` as a differentiable PyTensor operation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from covertly.inference import grids
from covertly.inference.native import SOURCE_HASH, call, symbol


class Interpolate(Op):
    __props__ = ("backward",)

    def __init__(self, backward: bool = False) -> None:
        self.backward = backward

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(map(pt.cast, inputs, ("float64", "float64", "int64", "float64"))), [pt.dmatrix()])

    def infer_shape(self, _node: Any, shapes: Sequence[Any]) -> list[tuple[Any, ...]]:
        return [shapes[0 if self.backward else 3]]

    def perform(self, _node: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        points, described, cells, like = inputs
        outputs[0][0] = grids.interpolate(points, described, cells, like, self.backward)

    def connection_pattern(self, _node: Any) -> list[list[bool]]:
        return [[True], [False], [False], [self.backward]]

    def pullback(self, inputs: Sequence[Any], _outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if self.backward:
            raise NotImplementedError("Response probabilities have first derivatives only.")
        return [Interpolate(backward=True)(*inputs[:3], cotangents[0]), *(disconnected_type() for _ in range(3))]


@register_funcify_and_cache_key(Interpolate)
def _compile(op: Interpolate, **_: Any) -> tuple[Any, str]:
    grids.publish()
    backward = int(op.backward)

    def interpolate(points: Any, described: Any, cells: Any, like: Any) -> Any:
        whole = np.ascontiguousarray
        values, gradient = (whole(like) if backward else np.empty(like.shape)), np.zeros(points.shape)
        given = symbol("covertly_grid_context"), whole(points), points.shape[1], whole(described), described.shape[1]
        call(symbol("covertly_grids"), (*given, whole(cells), len(cells), values, gradient, backward))
        return gradient if backward else values

    return numba_njit(interpolate), f"covertly_grids_{backward}_{SOURCE_HASH}"
