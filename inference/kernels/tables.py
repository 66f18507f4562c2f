"""Describe the tables that a set of conditions needs, and hold their memory for the process's life."""

import math
import mmap
import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covertly.inference.entries import Entry
from covertly.inference.numbers import TINY, Array

PROCESS_TOKEN = secrets.randbits(48) + 1
"""Marks addresses as this process's. A description that was copied to another is computed exactly."""

# A row of `describe` holds these, then four numbers for each axis, the floor and the layout.
TOKEN, MEMORY, OUTPUTS, HEADER = range(4)

FREE = math.inf
"""In place of a pinned value, for a coordinate that a parameter moves."""

NEGLIGIBLE = 1e-6
"""A probability that lapses hide."""

_RESERVE_LIMIT = 4 << 30  # bytes of address space; only the pages that get filled use memory
_memories: dict[tuple[str, bytes], np.ndarray] = {}


class Axis(NamedTuple):
    """Nodes that cover the whole line: even near `centre`, and thinning beyond `half_width`.

    A coordinate that no parameter moves is `pinned` to its value, and takes no room in the table.
    """

    centre: float
    half_width: float
    nodes: int
    pinned: float = FREE


class Table(NamedTuple):
    """A kernel's outputs for one layout of items."""

    layout: Array
    axes: Sequence[Axis]
    outputs: int
    floor: float = TINY
    """Added to every probability. `NEGLIGIBLE` flattens the far tails, which are costly to compute and to tabulate."""


def describe(kernel: Entry, tables: Sequence[Table], interpolated: bool) -> Array:
    """Pack tables into the rows that `answers.probabilities` reads."""
    bodies = [np.r_[np.ravel(table.axes), table.floor, table.layout] for table in tables]
    rows = np.zeros((len(tables), HEADER + max(map(len, bodies))))
    for row, table, body in zip(rows, tables, bodies, strict=True):
        row[OUTPUTS] = table.outputs
        row[HEADER : HEADER + len(body)] = body
        if interpolated:
            row[MEMORY] = _reserve((kernel.name, body.tobytes()), table)
            row[TOKEN] = PROCESS_TOKEN if row[MEMORY] else 0
    return rows


def _reserve(key: tuple[str, bytes], table: Table) -> int:
    """The address of a table's zeroed memory, or 0 if there is no room: its kernel then runs every time."""
    if key not in _memories:
        nodes = math.prod(axis.nodes for axis in table.axes if axis.pinned == FREE)
        size = nodes * (4 * table.outputs + 2)  # the values, each box's state, and whether each node is filled
        if size + sum(memory.size for memory in _memories.values()) > _RESERVE_LIMIT:
            return 0
        _memories.setdefault(key, np.frombuffer(mmap.mmap(-1, size), np.uint8))
    return _memories[key].ctypes.data
