"""Interpolate in grids, by cubics through the nodes around each point, in compiled code that needs no GIL."""

import math
from typing import Any

import numpy as np
from numba import carray, types
from numpy.typing import NDArray

from covertly.inference.entries import Entry
from covertly.inference.general.grids import CONTEXT, DISPLAYS, HANDLE, HEADER, OPTIONS, TOKEN
from covertly.inference.kernels import lattice
from covertly.inference.kernels.lattice import CENTRE, HALF_WIDTH, NODES, PINNED
from covertly.inference.kernels.tables import FREE
from covertly.inference.native import call, inline, keep_alive, pointer, publish
from covertly.inference.numbers import Array

CONDITION, GRID, DISPLAY = range(3)
"""The columns of `cells`, which must be in order of condition."""

# The columns of a stencil, which has a row for each axis that is not pinned.
_AXIS, _CORNER, _SPAN = range(3)
_AT_ONCE = 1024  # displays, whose sums then stay in the processor's cache


def interpolate(points: Array, grids: Array, cells: NDArray[np.int64], like: Array) -> tuple[Array, Array]:
    """Cells by thresholds and options, shaped `like` an array; and their slopes along each axis, the line last.

    A point ends with its thresholds, which share the line. Off the grid, all is NaN.
    """
    points, grids, cells = np.ascontiguousarray(points, float), np.ascontiguousarray(grids), np.ascontiguousarray(cells)
    values, slopes = np.empty(like.shape), np.zeros((*like.shape, (grids.shape[1] - HEADER) // 4))
    ENTRY.compiled.ctypes(
        *(CONTEXT.ctypes.data, points.ctypes.data, points.shape[1], grids.ctypes.data, slopes.shape[2]),
        *(cells.ctypes.data, len(cells), values.ctypes.data, slopes.ctypes.data),
    )
    return values, slopes


@inline
def _at(address: int, shape: Any, kind: Any) -> Any:
    return carray(pointer(address), shape, kind)


@inline
def _locate(value: float, axes: Array, axis: int, weights: Array, row: int) -> tuple[int, int]:
    """Set the weights of the nodes around a coordinate. Return the first and their number, which is 0 off the axis."""
    centre, half_width, nodes = axes[axis, CENTRE], axes[axis, HALF_WIDTH], axes[axis, NODES]
    corner, span = 0, 0
    if half_width == 0:
        if 0 <= value - centre < nodes - 1:
            corner, span = int(value - centre), 2
            weights[row, 1] = value - centre - corner
            weights[row, 0], weights[row, 4], weights[row, 5] = 1 - weights[row, 1], -1.0, 1.0
    else:
        position, stretch = lattice.to_lattice(value, centre, half_width, nodes)
        if axis == len(axes) - 1 and (position < 1 or position >= nodes - 2):
            position, stretch = 1.0 if position < 1 else nodes - 3, 0.0  # every height is already on one side
        if 1 <= position < nodes - 2:
            corner, span = int(position) - 1, 4
            lattice.set_weights(weights, row, position - int(position), stretch)
    return corner, span


@inline
def _find(context: NDArray[np.int64], header: Array, node: NDArray[np.int64]) -> int:
    """The address of a node's values at one place on the line, or 0 if they cannot be computed."""
    handle, place = int(header[HANDLE]), node[-1]
    address = root = _at(context[1] + 8 * handle, 1, np.int64)[0] if header[TOKEN] == context[0] else 0
    for axis in range(len(node) - 1):
        if address:
            address = _at(address + 8 * node[axis], 1, np.int64)[0]
    if root and not address:
        node[-1] = 0
        call(context[2], (handle, node))
        address, node[-1] = node[-1], place
    return address + 4 * place * int(header[DISPLAYS] * header[OPTIONS]) if address else 0


@inline
def _gather(context: NDArray[np.int64], header: Array, stencil: Any, node: Any, addresses: Any) -> int:
    """List the addresses of a stencil's nodes, the first axis fastest. Return their number, or 0 if any is missing."""
    count, listed = 1, 0
    for axis in range(len(node)):
        node[axis] = 0
    for row in range(len(stencil)):
        count *= stencil[row, _SPAN]
    while listed < count:
        rest = listed
        for row in range(len(stencil)):
            node[stencil[row, _AXIS]] = stencil[row, _CORNER] + (rest & (stencil[row, _SPAN] - 1))
            rest >>= stencil[row, _SPAN] >> 1  # a span is 2 or 4
        addresses[listed] = _find(context, header, node)
        count, listed = count * (addresses[listed] != 0), listed + 1
    return count


@inline
def _add_run(addresses: Any, run: int, offset: int, stencil: Any, weights: Array, work: Array) -> None:
    """Add four nodes along the first axis to the values in `work[0]`, and to their slopes in the rows after it."""
    dimensions, width = len(stencil), work.shape[1]
    a, b = _at(addresses[4 * run] + offset, width, np.float32), _at(addresses[4 * run + 1] + offset, width, np.float32)
    c = _at(addresses[4 * run + 2] + offset, width, np.float32)
    d = _at(addresses[4 * run + 3] + offset, width, np.float32)
    for part in range(dimensions + 1):
        share, rest = 1.0, run
        for row in range(1, dimensions):
            share *= weights[row, (rest & (stencil[row, _SPAN] - 1)) + 4 * (part == row + 1)]
            rest >>= stencil[row, _SPAN] >> 1
        at = 4 * (part == 1)
        p, q, r, s = weights[0, at], weights[0, at + 1], weights[0, at + 2], weights[0, at + 3]
        for index in range(width):
            before = work[part, index] if run else 0.0
            work[part, index] = before + share * (p * a[index] + q * b[index] + r * c[index] + s * d[index])


def _interpolate(
    context_at: int,
    points_at: int,
    n_coordinates: int,
    grids_at: int,
    n_axes: int,
    cells_at: int,
    n_cells: int,
    values_at: int,
    slopes_at: int,
) -> None:
    context, cells = _at(context_at, 3, np.int64), _at(cells_at, (n_cells, 3), np.int64)
    n_thresholds, options = n_coordinates - n_axes + 1, int(_at(grids_at, HEADER, np.float64)[OPTIONS])
    values = _at(values_at, (n_cells, n_thresholds, options), np.float64)
    slopes = _at(slopes_at, (n_cells, n_thresholds, options, n_axes), np.float64)
    # Views of these, unlike the arrays themselves, need no reference counting.
    integers = np.zeros(4 * n_axes + (1 << 2 * n_axes), np.int64)
    reals = np.empty(8 * n_axes + (n_axes + 1) * _AT_ONCE * options)
    stencil_at, work_at = integers.ctypes.data, reals.ctypes.data + 64 * n_axes
    rows, node = _at(stencil_at, (n_axes, 3), np.int64), _at(stencil_at + 24 * n_axes, n_axes, np.int64)
    addresses = _at(stencil_at + 32 * n_axes, 1 << 2 * n_axes, np.int64)
    weights = _at(reals.ctypes.data, (n_axes, 8), np.float64)

    for threshold in range(n_thresholds):
        start, gathered, count = 0, -1, 0
        while start < n_cells:  # some of one condition's displays at a time
            condition, grid, low = cells[start, CONDITION], cells[start, GRID], cells[start, DISPLAY]
            stop = start + 1
            while stop < n_cells and cells[stop, CONDITION] == condition:
                if not cells[stop - 1, DISPLAY] < cells[stop, DISPLAY] < low + _AT_ONCE:
                    break
                stop += 1
            grid_at = grids_at + 8 * (HEADER + 4 * n_axes) * grid
            header, axes = _at(grid_at, HEADER, np.float64), _at(grid_at + 8 * HEADER, (n_axes, 4), np.float64)
            point = _at(points_at + 8 * n_coordinates * condition, n_coordinates, np.float64)

            dimensions, moved = 0, grid != gathered
            for axis in range(n_axes):
                if axes[axis, PINNED] == FREE:
                    coordinate = point[axis + threshold * (axis == n_axes - 1)]
                    corner, span = _locate(coordinate, axes, axis, weights, dimensions)
                    moved |= corner != rows[dimensions, _CORNER] or span != rows[dimensions, _SPAN]
                    rows[dimensions, _AXIS], rows[dimensions, _CORNER], rows[dimensions, _SPAN] = axis, corner, span
                    dimensions += 1
            stencil = _at(stencil_at, (dimensions, 3), np.int64)
            if moved:  # on a staircase, neighbouring conditions mostly share their nodes
                gathered, count = grid, _gather(context, header, stencil, node, addresses)

            work = _at(work_at, (dimensions + 1, (cells[stop - 1, DISPLAY] - low + 1) * options), np.float64)
            for run in range(count >> 2):
                _add_run(addresses, run, 4 * low * options, stencil, weights, work)
            for cell in range(start, stop):
                for option in range(options):
                    index = (cells[cell, DISPLAY] - low) * options + option
                    values[cell, threshold, option] = work[0, index] if count else math.nan
                    for row in range(dimensions):
                        slopes[cell, threshold, option, rows[row, _AXIS]] = work[row + 1, index] if count else math.nan
            start = stop
    keep_alive(integers, reals)


ENTRY = Entry(_interpolate, *[types.int64] * 9)
publish("grid_context", CONTEXT.ctypes.data)
