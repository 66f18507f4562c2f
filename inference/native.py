"""What our compiled code needs beyond numba's Python: its options, addresses, and calls by address."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import add_symbol
from numba.core import cgutils, types
from numba.extending import intrinsic

SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:12]

# Reordering lets sums use vector instructions. Infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}

DOUBLES = numba.types.CPointer(types.float64)

_slots: dict[str, np.ndarray] = {}


def jit(function: Callable[..., Any]) -> Any:
    """Compile a helper that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers, which spares it the reference counting of its arrays."""
    return numba.njit(inline="always", **OPTIONS)(function)


def publish(name: str, value: int) -> None:
    """Set what `published` reads. Code from the disk cache holds only the name, since addresses change."""
    slot = _slots.setdefault(name, np.zeros(1, np.int64))
    slot[0] = value
    add_symbol(f"covertly_{name}", slot.ctypes.data)


@intrinsic
def call(_typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of integers and contiguous arrays.

    Arrays arrive as addresses. Passing them whole keeps numba from freeing them during the call.
    """

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        unpacked = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in unpacked])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), unpacked)

    return types.void(address, arguments), generate


@intrinsic(prefer_literal=True)
def published(_typing: Any, name: Any) -> Any:
    """The integer that this process has under a name."""

    def generate(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        return builder.load(context.get_c_value(builder, ir.IntType(64), f"covertly_{name.literal_value}"))

    return types.int64(name), generate


@intrinsic
def pointer(_typing: Any, address: Any) -> Any:
    """An address as a pointer, for `numba.carray`."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(address), generate


@intrinsic
def keep_alive(_typing: Any, first: Any, second: Any) -> Any:
    """Keep numba from freeing two arrays before this point, when only their addresses are in use."""
    return types.void(first, second), lambda *_: None


@intrinsic
def fence(_typing: Any) -> Any:
    """Keep reads and writes in order, as seen from another thread."""

    def generate(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        builder.fence("acq_rel")

    return types.void(), generate
