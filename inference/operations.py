"""The common form of our PyTensor operations: one compiled function gives a value, and the slopes for its gradient."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from covertly.inference.native import SOURCE_HASH

REAL, WHOLE = "float64", "int64"


class Operation(Op):
    """The first output is the value. Only the first `differentiable` inputs have gradients."""

    __props__: tuple[str, ...] = ()
    kinds: ClassVar[Sequence[str]]
    """Of the inputs."""
    ranks: ClassVar[Sequence[int]]
    """Of the outputs."""
    differentiable: ClassVar[int] = 1

    def function(self) -> Callable[..., Any]:
        """What numba compiles. If it calls nothing by address, it also serves uncompiled graphs."""
        raise NotImplementedError

    def evaluate(self, *inputs: Any) -> Any:
        return self.function()(*inputs)

    def gradients(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
        raise NotImplementedError(f"{self} has no derivatives: the likelihood has first derivatives only.")

    def make_node(self, *inputs: Any) -> Apply:
        cast = [pt.as_tensor(each).astype(kind) for each, kind in zip(inputs, self.kinds, strict=True)]
        return Apply(self, cast, [pt.tensor(shape=(None,) * rank) for rank in self.ranks])

    def perform(self, _node: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        results = self.evaluate(*inputs)
        for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = result

    def connection_pattern(self, _node: Any) -> list[list[bool]]:
        return [[index < self.differentiable] * len(self.ranks) for index in range(len(self.kinds))]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            return Operation.gradients(self, inputs, outputs, None)
        return self.gradients(inputs, outputs, cotangents[0]) + [
            disconnected_type() for _ in inputs[self.differentiable :]
        ]


@register_funcify_and_cache_key(Operation)
def _compile(op: Operation, **_: Any) -> tuple[Any, str]:
    # PyTensor's own key would not change with the source.
    return numba_njit(op.function()), hashlib.sha256(f"{op}{SOURCE_HASH}".encode()).hexdigest()
