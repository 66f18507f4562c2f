"""Tabulate any integral, at nodes that Python computes on demand. `stencils` interpolates between them.

A grid has some axes and a *line* of thresholds. A node holds every display and option along the whole
line, since one integration gives them all. Nodes hang from a tree of addresses with a level for each
axis, which compiled code walks without the GIL. It calls back only for a node that is not there yet.
"""

import ctypes
import itertools
import threading
import weakref
from _thread import interrupt_main
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from covertly.inference.kernels import lattice
from covertly.inference.kernels.tables import FREE, PROCESS_TOKEN, Axis
from covertly.inference.numbers import Array

# A row of `describe` holds these, then four numbers for each axis and for the line.
TOKEN, HANDLE, DISPLAYS, OPTIONS, HEADER = range(5)

MOST_BYTES = 3 << 30

_roots = np.zeros(1 << 23, np.int64)  # by handle, and zero once a grid is gone
_handles = itertools.count()
_alive: weakref.WeakValueDictionary[int, "Grid"] = weakref.WeakValueDictionary()
_attaching = threading.Lock()
_held = np.zeros(1, np.int64)


class Grid:
    """`compute(point, line)` gives an array of thresholds by displays by options.

    The first axis must be free. Any other with no half-width has its nodes at whole numbers from its centre, joined
    by straight lines.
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
    """Grids with equally many axes and options, as `stencils` reads them. They must outlive the result."""
    return np.array([[PROCESS_TOKEN, each.handle, *each.shape, *np.ravel([*each.axes, each.line])] for each in grids])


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


CONTEXT = np.array([PROCESS_TOKEN, _roots.ctypes.data, ctypes.cast(_fill, ctypes.c_void_p).value], np.int64)
