"""Compile kernels once for each version of this folder, and call them by address.

A kernel that is called by address stays out of the code that PyTensor and nutpie compile for each
model. That keeps those compilations short, and their disk cache can never hold an old kernel.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

# Reordering lets sums use vector instructions. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}

DOUBLES = numba.types.CPointer(types.float64)


def jit(function: Callable[..., Any]) -> Any:
    """Compile a helper that only other compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers, which spares it the reference counting of its arrays."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def compile_entry(function: Callable[..., Any], *arguments: Any) -> Any:
    """Compile a C function that returns nothing, or load it from numba's disk cache."""
    # numba watches only the function's own file. The name carries the state of all the others.
    function.__qualname__ = f"{function.__name__}_{SOURCE_HASH}"
    return numba.cfunc(types.void(*arguments), cache=True, **_OPTIONS)(function)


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
def symbol(_typing: Any, name: Any) -> Any:
    """The integer that this process registered under a name with `llvmlite.binding.add_symbol`."""

    def generate(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        variable = context.get_c_value(builder, ir.IntType(8), name.literal_value)
        return builder.ptrtoint(variable, ir.IntType(64))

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
