"""Make any integral cheap and differentiable, by cubic interpolation between nodes that Python computes on demand.

A grid has some axes and a *line* of thresholds. A node holds every display and option along the whole
line, since one integration gives them all. Nodes hang from a tree of addresses with a level for each
axis, which compiled code walks without the GIL. It calls back only for a node that is not there yet.
"""

import ctypes
import itertools
import math
import threading
import weakref
from _thread import interrupt_main
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import carray, types
from numpy.typing import NDArray

from covertly.inference import lattice
from covertly.inference.lattice import CENTRE, HALF_WIDTH, NODES, PINNED
from covertly.inference.maximum import Array
from covertly.inference.native import call, compile_entry, inline, keep_alive, pointer
from covertly.inference.tables import FREE, PROCESS_TOKEN, Axis

CONDITION, GRID, DISPLAY = range(3)
"""The columns of `cells`, which must be in order of condition."""

# A row of `describe` holds these, then four numbers for each axis and for the line.
_TOKEN, _HANDLE, _DISPLAYS, _OPTIONS, _HEADER = range(5)

MOST_BYTES = 3 << 30

_roots = np.zeros(1 << 23, np.int64)  # by handle, and zero once a grid is gone
_handles = itertools.count()
_alive: weakref.WeakValueDictionary[int, "Grid"] = weakref.WeakValueDictionary()
_attaching = threading.Lock()
_held = np.zeros(1, np.int64)


class Grid:
    """`compute(point, line)` gives an array of thresholds by displays by options.

    An axis with no half-width has its nodes at whole numbers from its centre, joined by straight lines.
    """

    def __init__(
        self, axes: Sequence[Axis], line: Axis, shape: tuple[int, int], compute: Callable[[Array, Array], Array]
    ) -> None:
        self.axes, self.line, self.shape, self.compute = axes, line, shape, compute
        self.failure: Exception | None = None
        """Why a node could not be computed, if one could not."""
        self._tree: dict[tuple[int, ...], np.ndarray] = {(): _branch(axes[0])}
        self.handle = next(_handles)
        _roots[self.handle], _alive[self.handle] = self._tree[()].ctypes.data, self
        weakref.finalize(self, _release, self.handle, self._tree)

    def fill(self, node: tuple[int, ...]) -> int:
        """A node's address."""
        if node not in self._tree:
            if _held[0] > MOST_BYTES:
                raise MemoryError(f"The tables of probabilities would pass {MOST_BYTES >> 30} GB.")
            point = np.array([_coordinates(axis)[index] for axis, index in zip(self.axes, node, strict=True)])
            values = np.ascontiguousarray(self.compute(point, _coordinates(self.line)), np.float32)
            with _attaching:
                if node not in self._tree:  # another chain may have been computing it too
                    self._attach(node, values)
        return self._tree[node].ctypes.data

    def _attach(self, path: tuple[Any, ...], array: np.ndarray) -> None:
        if path[:-1] not in self._tree:
            self._attach(path[:-1], _branch(self.axes[len(path) - 1]))
        self._tree[path] = array
        self._tree[path[:-1]][path[-1]] = array.ctypes.data
        _held[0] += array.nbytes


def _branch(axis: Axis) -> np.ndarray:
    return np.zeros(len(_coordinates(axis)), np.int64)


@cache
def _coordinates(axis: Axis) -> Array:
    if axis.pinned != FREE:
        return np.array([axis.pinned])
    if not axis.half_width:
        return axis.centre + np.arange(axis.nodes, dtype=float)
    return np.array([lattice.from_lattice.py_func(node, *axis[:3]) for node in range(axis.nodes)])


def _release(handle: int, tree: dict[Any, np.ndarray]) -> None:
    _roots[handle] = 0
    _held[0] -= sum(array.nbytes for path, array in tree.items() if path)


def describe(grids: Sequence[Grid]) -> Array:
    """Grids with equally many axes and options, as `interpolate` reads them. They must outlive the result."""
    return np.array([[PROCESS_TOKEN, each.handle, *each.shape, *np.ravel([*each.axes, each.line])] for each in grids])


def interpolate(points: Array, grids: Array, cells: NDArray[np.int64], like: Array, backward: bool = False) -> Array:
    """Cells by thresholds and options, shaped `like` an array. A point ends with its thresholds, which share the line.

    If `backward`, that array is a cotangent, and the result is the gradient for the points.
    """
    points, grids, cells = np.ascontiguousarray(points, float), np.ascontiguousarray(grids), np.ascontiguousarray(cells)
    values, gradient = (np.ascontiguousarray(like, float) if backward else np.zeros(like.shape)), np.zeros(points.shape)
    _entry().ctypes(
        *(_context.ctypes.data, points.ctypes.data, points.shape[1], grids.ctypes.data, grids.shape[1]),
        *(cells.ctypes.data, len(cells), values.ctypes.data, gradient.ctypes.data, backward),
    )
    return gradient if backward else values


def publish() -> None:
    """Register the symbols that a compiled graph reads."""
    add_symbol("covertly_grids", _entry().address)
    add_symbol("covertly_grid_context", _context.ctypes.data)


_interrupted = threading.Event()


@ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))
def _fill(handle: int, node: Any) -> None:
    """Write a node's address after its indices. An exception cannot pass through compiled code."""
    grid = _alive[handle]
    try:
        if not _interrupted.is_set():
            node[len(grid.axes)] = grid.fill(tuple(node[: len(grid.axes)]))
    except KeyboardInterrupt:  # fail quickly until control is back in Python, and interrupt there
        _interrupted.set()
        threading.Timer(0.05, interrupt_main).start()
        threading.Timer(0.5, _interrupted.clear).start()
    except Exception as error:
        grid.failure = error


_context = np.array([PROCESS_TOKEN, _roots.ctypes.data, ctypes.cast(_fill, ctypes.c_void_p).value], np.int64)


@cache
def _entry() -> Any:
    return compile_entry(_interpolate, *[types.int64] * 10)


@inline
def _locate(value: float, axes: Array, axis: int, weights: Array, row: int) -> tuple[int, int]:
    """Set the weights of a coordinate's stencil. Return its first node and their number, which is 0 off the axis."""
    centre, half_width, nodes = axes[axis, CENTRE], axes[axis, HALF_WIDTH], axes[axis, NODES]
    first, count = 0, 0
    if axes[axis, PINNED] != FREE:
        weights[row, 0], weights[row, 4], count = 1.0, 0.0, 1
    elif half_width == 0:
        if 0 <= value - centre < nodes - 1:
            first, count = int(value - centre), 2
            weights[row, 1] = value - centre - first
            weights[row, 0], weights[row, 4], weights[row, 5] = 1 - weights[row, 1], -1.0, 1.0
    else:
        position, stretch = lattice.to_lattice(value, centre, half_width, nodes)
        if axis == len(axes) - 1 and (position < 1 or position >= nodes - 2):
            position, stretch = 1.0 if position < 1 else nodes - 3, 0.0  # every height is already on one side
        if 1 <= position < nodes - 2:
            first, count = int(position) - 1, 4
            lattice.set_weights(weights, row, position - int(position), stretch)
    return first, count


@inline
def _find(root: int, node: NDArray[np.int64], handle: int, fill: int) -> int:
    """A node's address, or 0 if it cannot be computed. `node` has room for that after its indices."""
    address = root
    for axis in range(len(node) - 1):
        if address:
            address = _at(address + 8 * node[axis], 1, np.int64)[0]
    if not address:
        node[-1] = 0
        call(fill, (handle, node))
        address = node[-1]
    return address


@inline
def _at(address: int, shape: Any, kind: Any) -> Any:
    return carray(pointer(address), shape, kind)


def _interpolate(
    context_at: int,
    points_at: int,
    n_coordinates: int,
    grids_at: int,
    grid_width: int,
    cells_at: int,
    n_cells: int,
    values_at: int,
    gradient_at: int,
    backward: int,
) -> None:
    token, roots_at, fill = _at(context_at, 3, np.int64)
    cells, n_axes = _at(cells_at, (n_cells, 3), np.int64), (grid_width - _HEADER) // 4 - 1
    n_thresholds, options = n_coordinates - n_axes, int(_at(grids_at, _HEADER, np.float64)[_OPTIONS])
    values = _at(values_at, (n_cells, n_thresholds, options), np.float64)
    # Views of these, unlike the arrays themselves, need no reference counting.
    integers = np.zeros((4, n_coordinates), np.int64)
    reals = np.empty(8 * n_coordinates + n_thresholds * options * (cells[:, DISPLAY].max() + 1))
    first, count, offset = (
        _at(integers[0].ctypes.data, n_coordinates, np.int64),
        _at(integers[1].ctypes.data, n_coordinates, np.int64),
        _at(integers[2].ctypes.data, n_coordinates, np.int64),
    )
    node, weights = (
        _at(integers[3].ctypes.data, n_axes + 1, np.int64),
        _at(reals.ctypes.data, (n_coordinates, 8), np.float64),
    )
    work_at = reals.ctypes.data + 64 * n_coordinates

    start = 0
    while start < n_cells:  # one condition at a time, with all the displays from its lowest to its highest
        condition, stop = cells[start, CONDITION], start
        low = high = cells[start, DISPLAY]
        while stop < n_cells and cells[stop, CONDITION] == condition:
            low, high, stop = min(low, cells[stop, DISPLAY]), max(high, cells[stop, DISPLAY]), stop + 1
        grid_at, point_at = grids_at + 8 * grid_width * cells[start, GRID], 8 * n_coordinates * condition
        header, axes = _at(grid_at, _HEADER, np.float64), _at(grid_at + 8 * _HEADER, (n_axes + 1, 4), np.float64)
        point = _at(points_at + point_at, n_coordinates, np.float64)
        gradient = _at(gradient_at + point_at, n_coordinates, np.float64)
        handle, outputs, width = int(header[_HANDLE]), int(header[_DISPLAYS]) * options, (high - low + 1) * options
        root = _at(roots_at + 8 * handle, 1, np.int64)[0] if header[_TOKEN] == token else 0
        for row in range(n_coordinates):
            first[row], count[row] = _locate(point[row], axes, min(row, n_axes), weights, row)
            root, offset[row] = root * (count[row] > 0), 0

        work = _at(work_at, (n_thresholds, width), np.float64)
        for threshold in range(n_thresholds):
            for index in range(width):
                work[threshold, index] = 0
            for cell in range(start, stop if backward else start):
                for option in range(options):
                    work[threshold, (cells[cell, DISPLAY] - low) * options + option] += values[cell, threshold, option]

        while root and not offset[n_axes]:  # over the nodes of the stencil
            weight, pull = 1.0, 0.0
            for axis in range(n_axes):
                node[axis], weight = first[axis] + offset[axis], weight * weights[axis, offset[axis]]
            address = _find(root, node, handle, fill)
            root *= address != 0
            for row in range(n_axes, n_coordinates if root else 0):
                for step in range(count[row]):
                    along = _at(address + 4 * ((first[row] + step) * outputs + low * options), width, np.float32)
                    if backward:
                        product = 0.0
                        for index in range(width):
                            product += work[row - n_axes, index] * along[index]
                        pull += weights[row, step] * product
                        gradient[row] += weight * weights[row, 4 + step] * product
                    else:
                        share = weight * weights[row, step]
                        for index in range(width):
                            work[row - n_axes, index] += share * along[index]
            for axis in range(n_axes if backward else 0):
                slope = pull
                for other in range(n_axes):
                    slope *= weights[other, offset[other] + 4 * (other == axis)]
                gradient[axis] += slope
            for axis in range(n_axes + 1):
                offset[axis] += 1
                if axis == n_axes or offset[axis] < count[axis]:
                    break
                offset[axis] = 0

        if backward and not root:
            gradient[0] = math.nan
        for cell in range(start, start if backward else stop):
            for threshold in range(n_thresholds):
                for option in range(options):
                    found = work[threshold, (cells[cell, DISPLAY] - low) * options + option]
                    values[cell, threshold, option] = found if root else math.nan
        start = stop
    keep_alive(integers, reals)
