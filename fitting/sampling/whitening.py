"""A linear change of the sampler's coordinates that undoes the correlations which `Coordinates` leaves.

If each participant's trials fix only combinations of their parameters, everyone can slide along that ridge at once,
taking the group with them. A sampler that scales each axis alone crosses such a ridge very slowly.
"""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import carray
from numba.core import cgutils
from numba.extending import intrinsic
from nutpie.compile_pymc import CompiledPyMCModel
from scipy import sparse
from scipy.sparse.linalg import spsolve

from covertly.fitting.sampling.compiling import Density
from covertly.inference.native import DOUBLES, pointer
from covertly.models.columns import Floats

_STEP, _DRAWS = 0.01, 40
_FLATTEST = 0.1  # a few draws can make a direction look flat, or curved the wrong way


class Whitening:
    """A position is `centre + matrix @ white`. In `white`, the curvature averaged over some draws is the identity."""

    def __init__(self, density: Density, draws: Floats) -> None:
        draws = draws.reshape(-1, draws.shape[-1])
        self.density, self.centre = density, draws.mean(axis=0)
        top, (people, columns) = density.coordinates.offsets.start, density.coordinates.shape
        # Given the group, participants are independent, so all can be nudged along a column at once.
        nudges = _STEP * np.hstack([np.eye(top + columns, top), np.tile(np.eye(top + columns, columns, -top), people)])
        some = draws[:: max(len(draws) // _DRAWS, 1)]
        changes = ([density(draw - nudge)[1] - density(draw + nudge)[1] for nudge in nudges] for draw in some)
        curvature: Any = sum(map(np.array, changes)) / (2 * _STEP * len(some))
        blocks = _inverse_root(curvature[top:, top:].reshape(columns, people, columns).swapaxes(0, 1))
        own = sparse.bsr_array((blocks, np.arange(people), np.arange(people + 1)))
        shared = own @ curvature[:top, top:].T
        group = _inverse_root(curvature[:top, :top] - shared.T @ shared)
        self.matrix = matrix = sparse.csr_array(sparse.block_array([[group, None], [-own @ shared @ group, own]]))
        self._arrays = self.centre, matrix.data, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)

    def positions(self, white: Floats) -> Floats:
        return self.centre + (white.reshape(-1, len(self.centre)) @ self.matrix.T).reshape(white.shape)

    def for_nutpie(self, initial_point: Callable[[int], Floats]) -> CompiledPyMCModel:
        """As `Density.for_nutpie`, but its draws are white."""
        plain = self.density.for_nutpie(lambda seed: spsolve(self.matrix, initial_point(seed) - self.centre))
        header = [plain.compiled_logp_func.address, *(each.ctypes.data for each in (plain.user_data, *self._arrays))]
        # The header has only addresses, so the model must keep alive what they point to.
        held = plain.shared_data | {"whitening": (plain.user_data, *self._arrays)}
        return dataclasses.replace(
            plain, compiled_logp_func=_entry(), user_data=np.array(header, np.int64), shared_data=held
        )


def _inverse_root(curvature: Floats) -> Floats:
    scales, axes = np.linalg.eigh((curvature + curvature.mT) / 2)
    return (axes / np.sqrt(np.maximum(abs(scales), _FLATTEST))[..., None, :]) @ axes.mT


@intrinsic
def _evaluate(_typing: Any, address: Any, arguments: Any) -> Any:
    """Call the density at an address. Unlike a kernel, it returns whether it failed."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        unpacked = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, numba.types.Array) else value
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        function = ir.FunctionType(ir.IntType(64), [value.type for value in unpacked])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), unpacked)

    return numba.int64(address, arguments), generate


def _density(size: int, white: Any, gradient: Any, value: Any, header_at: Any) -> int:
    header = carray(header_at, 6, np.int64)
    position, slopes = carray(pointer(header[2]), size, np.float64).copy(), np.zeros(size)
    starts = carray(pointer(header[5]), len(position) + 1, np.int64)
    entries = carray(pointer(header[3]), starts[-1], np.float64)
    columns = carray(pointer(header[4]), starts[-1], np.int64)
    for row in range(len(position)):
        gradient[row] = 0
        for at in range(starts[row], starts[row + 1]):
            position[row] += entries[at] * white[columns[at]]
    failed = _evaluate(header[0], (size, position, slopes, value, header[1]))
    for row in range(len(position)):
        for at in range(starts[row], starts[row + 1]):
            gradient[columns[at]] += entries[at] * slopes[row]
    return failed


@cache
def _entry() -> Any:
    return numba.cfunc(numba.int64(numba.uint64, DOUBLES, DOUBLES, DOUBLES, numba.types.voidptr), cache=True)(_density)
