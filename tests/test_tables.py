"""The interpolated probabilities that fits use, and their gradients."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from covertly.inference.kernels import answers, ops, points, rules, tables

FREE = tables.FREE
CUED = points.layout(np.log([1 / 3]), [3], cued=True)
DETECTION_CELLS, LOCALISATION_CELLS = [[n, answers.REFERENCE] for n in range(3)], [[2, answers.UNUSED, 1], [6, 4, 5]]
CASES = {
    "optimal": (rules.OPTIMAL_DETECTION, points.detection_table(CUED, FREE, 0.0), DETECTION_CELLS),
    "optimal, unequal": (rules.OPTIMAL_DETECTION, points.detection_table(CUED, FREE, FREE), DETECTION_CELLS),
    "map": (rules.MAP_DETECTION, points.detection_table(CUED, FREE, 0.0), DETECTION_CELLS),
    "localisation": (rules.LOCALISATION, points.localisation_table(CUED, FREE, 0.0), LOCALISATION_CELLS),
    "localisation, unequal": (rules.LOCALISATION, points.localisation_table(CUED, FREE, FREE), LOCALISATION_CELLS),
}


def prepare(case, count, width=1.0):
    kernel, table, outputs = CASES[case]
    at = np.random.default_rng(1).normal(size=(count, len(table.axes))) * width
    at[:, -1] *= 0.3 * (table.axes[-1].pinned == FREE)
    cells = np.array([[condition, 0, *each] for condition in range(count) for each in outputs])
    return kernel, at, tables.describe(kernel, [table], True), tables.describe(kernel, [table], False), cells


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("width", [1, 3])
def test_tables_agree_with_their_kernels(case, width):
    kernel, at, table, exact, cells = prepare(case, 200, width)
    interpolated, expected = (
        answers.probabilities(kernel, at, table, cells),
        answers.probabilities(kernel, at, exact, cells),
    )
    assert (interpolated != expected).any(axis=1).mean() > 0.3, "most points should come from the table"
    np.testing.assert_allclose(interpolated, expected, atol=3e-4)
    common = expected > 1e-4
    np.testing.assert_allclose(interpolated[common], expected[common], rtol=0.03)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
def test_gradients_match_finite_differences_of_the_kernel(case, mode):
    kernel, at, table, exact, cells = prepare(case, 30, 0.7)
    weights = np.random.default_rng(2).normal(size=(len(cells), cells.shape[1] - 2))
    x, described, listed = pt.dmatrix(), pt.dmatrix(), pt.lmatrix()
    total = (ops.Answers(kernel)(x, described, listed)[0] * weights).sum()
    gradient = pytensor.function([x, described, listed], pt.grad(total, x), mode=mode)

    def by_condition(shifted):
        return np.bincount(cells[:, 0], (answers.probabilities(kernel, shifted, exact, cells) * weights).sum(axis=1))

    expected = np.transpose(
        [(by_condition(at + step) - by_condition(at - step)) / 2e-4 for step in 1e-4 * np.eye(at.shape[1])]
    )
    assert np.abs(expected).max() > 0.3
    np.testing.assert_allclose(gradient(at, table, cells), expected, atol=0.01, rtol=0.02)
    np.testing.assert_allclose(gradient(at, exact, cells), expected, atol=0.01, rtol=0.02)


@pytest.mark.parametrize("case", CASES)
def test_flattening_the_tails_changes_nothing_that_lapses_would_not_hide(case):
    kernel, at, _, exact, cells = prepare(case, 300, 4)
    at[:, 1] *= 3
    flattened = tables.describe(kernel, [CASES[case][1]._replace(floor=tables.NEGLIGIBLE)], True)
    found, expected = (answers.probabilities(kernel, at, each, cells) for each in (flattened, exact))
    assert (expected[expected > 0] < 1e-9).any()
    np.testing.assert_allclose(found, expected, atol=3e-4)
    np.testing.assert_allclose(found, expected, atol=3e-5, rtol=0.03)


def test_points_off_the_lattice_are_computed_and_never_clamped():
    kernel, at, table, exact, cells = prepare("optimal", 2)
    at[:, 2] = [60, -60]
    np.testing.assert_array_equal(
        answers.probabilities(kernel, at, table, cells), answers.probabilities(kernel, at, exact, cells)
    )


def test_addresses_from_another_process_are_not_followed():
    kernel, at, table, exact, cells = prepare("optimal", 5)
    table[:, tables.TOKEN] += 1
    np.testing.assert_array_equal(
        answers.probabilities(kernel, at, table, cells), answers.probabilities(kernel, at, exact, cells)
    )


def test_a_table_with_no_room_falls_back_on_its_kernel(monkeypatch):
    monkeypatch.setattr(tables, "_RESERVE_LIMIT", 0)
    assert tables.describe(rules.MAP_DETECTION, [points.detection_table(CUED, FREE, 0.123)], True)[0, tables.TOKEN] == 0


@pytest.mark.parametrize("point", [[np.nan, 0, 0, 0], [0, np.inf, 0, 0], [0, 0, 0, 3.5]])
def test_what_cannot_be_computed_is_nan(point):
    kernel, _, table, _, cells = prepare("optimal, unequal", 1)
    assert np.isnan(answers.probabilities(kernel, np.array([point]), table, cells)).all()
