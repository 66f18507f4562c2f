"""The probability of each answer in each cell of a design, with its derivatives.

A *condition* is a point and a table. A *cell* is one display within a condition. `cells` has a row
for each: its condition, its table, then for every answer the kernel's output that holds its log
weight. An answer's probability is its share of the weights.
"""

import math

import numpy as np
from numba import carray, types
from numpy.typing import NDArray

from covertly.inference.entries import Entry
from covertly.inference.kernels import lattice
from covertly.inference.kernels.lattice import CENTRE, HALF_WIDTH, NODES, PINNED, SMOOTH, UNSEEN
from covertly.inference.kernels.tables import FREE, HEADER, MEMORY, OUTPUTS, PROCESS_TOKEN, TOKEN
from covertly.inference.native import fence, jit, pointer, publish
from covertly.inference.numbers import Array

CONDITION, TABLE, FIRST_OUTPUT = range(3)

# In place of an output: an answer that the cell does not have, and one with a weight of 1.
UNUSED, REFERENCE = -1, -2


def probabilities(kernel: Entry, points: Array, tables: Array, cells: NDArray[np.int64]) -> Array:
    """An array of cells by answers."""
    return probabilities_and_slopes(kernel, points, tables, cells, with_slopes=False)[0]


def probabilities_and_slopes(
    kernel: Entry, points: Array, tables: Array, cells: NDArray[np.int64], with_slopes: bool = True
) -> tuple[Array, Array]:
    """Also the derivatives of each answer's log weight: cells by answers by axes."""
    points, tables = np.ascontiguousarray(points, float), np.ascontiguousarray(tables, float)
    cells = np.ascontiguousarray(cells, np.int64)
    answers = cells.shape[1] - FIRST_OUTPUT
    chances, slopes = (np.empty((len(cells), answers)), np.zeros((len(cells) * with_slopes, answers, points.shape[1])))
    ENTRY.compiled.ctypes(
        *(
            kernel.compiled.address,
            PROCESS_TOKEN,
            points.ctypes.data,
            points.shape[1],
            tables.ctypes.data,
            tables.shape[1],
        ),
        *(cells.ctypes.data, len(cells), answers, chances.ctypes.data, slopes.ctypes.data if with_slopes else 0),
    )
    return chances, slopes


@jit
def _arrange(axes: Array, free: NDArray[np.int64], lines: NDArray[np.int64]) -> tuple[int, int]:
    """List a table's free axes and its stencil's offsets; return how many axes and nodes it has."""
    dimensions, size, count = 0, 1, 1
    lines[0] = 0
    for axis in range(len(axes)):
        if axes[axis, PINNED] == FREE:
            if dimensions > 0:
                for line in range(count, 4 * count):
                    lines[line] = lines[line - count] + size
                count *= 4
            free[dimensions] = axis
            dimensions, size = dimensions + 1, size * int(axes[axis, NODES])
    return dimensions, size


def _answer(
    kernel: int,
    token: int,
    points_at: int,
    n_axes: int,
    tables_at: int,
    table_width: int,
    cells_at: int,
    n_cells: int,
    n_answers: int,
    chances_at: int,
    slopes_at: int,
) -> None:
    cells = carray(pointer(cells_at), (n_cells, FIRST_OUTPUT + n_answers), np.int64)
    chances = carray(pointer(chances_at), (n_cells, n_answers), np.float64)
    slopes = carray(pointer(slopes_at), (n_cells, n_answers, n_axes), np.float64)
    most_lines = 1 << (2 * n_axes - 2)
    free, lines = np.empty(n_axes, np.int64), np.empty(most_lines, np.int64)
    point, weights, work = np.empty(n_axes), np.empty((n_axes, 8)), np.empty(8 * most_lines)
    flat_weights = weights.ravel()

    cell = 0
    while cell < n_cells:
        table = cells[cell, TABLE]
        table_at = tables_at + 8 * table_width * table
        header = carray(pointer(table_at), HEADER, np.float64)
        axes = carray(pointer(table_at + 8 * HEADER), (n_axes, 4), np.float64)
        layout, memory, outputs = (table_at + 8 * (HEADER + 4 * n_axes), int(header[MEMORY]), int(header[OUTPUTS]))
        dimensions, size = _arrange(axes, free, lines)
        values = carray(pointer(memory), outputs * size, np.float32)
        states = carray(pointer(memory + 4 * outputs * size), size, np.uint8)
        exact = np.empty((dimensions + 1, outputs))

        while cell < n_cells and cells[cell, TABLE] == table:
            condition = cells[cell, CONDITION]
            given = carray(pointer(points_at + 8 * n_axes * condition), n_axes, np.float64)
            smooth, corner, stride = header[TOKEN] == token, 0, 1
            for row in range(dimensions):
                axis = free[row]
                nodes = axes[axis, NODES]
                position, stretch = lattice.to_lattice(given[axis], axes[axis, CENTRE], axes[axis, HALF_WIDTH], nodes)
                if not (1 <= position < nodes - 2 and abs(given[axis]) < 1e100):
                    smooth = False
                    break
                lattice.set_weights(weights, row, position - int(position), stretch)
                corner, stride = corner + stride * (int(position) - 1), stride * int(nodes)
            if smooth:
                if states[corner] == UNSEEN:
                    states[corner] = lattice.fill_and_check(
                        kernel, layout, axes, free[:dimensions], lines, memory, size, outputs, corner
                    )
                smooth = states[corner] == SMOOTH
                fence()
            if not smooth:
                for axis in range(n_axes):
                    point[axis] = given[axis] if axes[axis, PINNED] == FREE else axes[axis, PINNED]
                lattice.differentiate(kernel, point, layout, free[: dimensions if slopes_at else 0], exact)

            while cell < n_cells and cells[cell, CONDITION] == condition and cells[cell, TABLE] == table:
                total = 0.0
                for answer in range(n_answers):
                    output = cells[cell, FIRST_OUTPUT + answer]
                    if output < 0:
                        chances[cell, answer] = 1.0 if output == REFERENCE else 0.0
                        total += chances[cell, answer]
                        continue
                    if smooth and dimensions == 3:  # the commonest case, as a constant that unrolls the loops
                        lattice.interpolate(values, output * size + corner, lines, flat_weights, 3, work)
                    elif smooth:
                        lattice.interpolate(values, output * size + corner, lines, flat_weights, dimensions, work)
                    else:
                        for row in range(dimensions + 1):
                            work[row] = exact[row, output]
                    chances[cell, answer] = math.exp(700.0 if work[0] > 700 else -700.0 if work[0] < -700 else work[0])
                    total += chances[cell, answer]
                    if slopes_at:
                        for row in range(dimensions):
                            slopes[cell, answer, free[row]] = work[row + 1]
                for answer in range(n_answers):
                    chances[cell, answer] /= total
                cell += 1


ENTRY = Entry(_answer, *[types.int64] * 11)
publish("token", PROCESS_TOKEN)
