"""`leaky.counts_and_slopes` as a differentiable PyTensor operation."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from covertly.inference import leaky
from covertly.inference.native import SOURCE_HASH


class LeakyCounts(Op):
    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(map(pt.cast, inputs, ("float64", "float64", "int64"))), [pt.dmatrix(), pt.dmatrix()])

    def infer_shape(self, _node: Any, shapes: Sequence[Any]) -> list[tuple[Any, ...]]:
        return [(2, shapes[0][0])] * 2

    def perform(self, _node: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        outputs[0][0], outputs[1][0] = leaky.compiled()(*inputs)

    def connection_pattern(self, _node: Any) -> list[list[bool]]:
        return [[True, True], [False, False], [False, False]]

    def pullback(self, _inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("Leaky counts have first derivatives only.")
        return [(cotangents[0] * outputs[1]).sum(axis=0), disconnected_type(), disconnected_type()]


@register_funcify_and_cache_key(LeakyCounts)
def _compile(_op: LeakyCounts, **_: Any) -> tuple[Any, str]:
    return numba_njit(leaky.counts_and_slopes), f"covertly_leaky_{SOURCE_HASH}"
