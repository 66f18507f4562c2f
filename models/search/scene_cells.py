"""Any combination of parts, by the general integrals."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from covertly.inference.general import grids, stencils
from covertly.inference.kernels.tables import FREE
from covertly.inference.numbers import TINY
from covertly.inference.search.observer import NEVER
from covertly.models.columns import Floats, Integers, distinct, optional
from covertly.models.errors import InputError
from covertly.models.likelihood import Values
from covertly.models.search import beliefs, encodings, stages
from covertly.models.search.cells import Cells

MOST_AXES = 5
_MOST_PINS = 8  # a coordinate with more fixed values than this gets an axis instead
_FLOOR = 1e-7  # about the rounding of a grid's numbers
_SUREST = 20.0  # log odds beyond which the best threshold gives one answer only

_AUDITED_CONDITIONS, _AUDITED_CELLS = 8, 40
_NOTABLE_ERROR, _LARGEST_ERROR = 0.002, 0.005


class SceneCells(Cells):
    def _prepare(self, conditions: pd.DataFrame) -> None:
        parts, shown = self.parts, bool(len(self.stimuli))
        self._cued = bool(conditions["cue_location"].any())
        self._options = self.data["guesses"].shape[1] - self.task.may_be_absent if self.task.choice == "place" else 1
        self._moving = [each for each in parts.shaping if each.name not in self.fixed]
        fixed = {each.name: self.fixed[each.name] for each in parts.shaping if each.name in self.fixed}
        pins, threshold = self._pins(conditions)
        self.structure = tuple(pins), tuple(each.link.name for each in self._moving), shown

        unit = encodings.unit(conditions, parts.radian)
        stated = {
            name: abs(optional(conditions, name)) / (unit + TINY) for name in ("signal", "target_sd", "distractor_sd")
        }
        stated["signal"] = np.where(unit > 0, stated["signal"], 1.0)
        stated["distractor_correlation"] = optional(conditions, "distractor_correlation")
        stated = {name: values.round(9) for name, values in stated.items()}
        # With stimuli, displays are not shared, and a stage for each condition computes only those that it needs.
        apart = np.arange(len(conditions)) * shown
        layout, condition = self.arranged.layout[self.condition_rows], self.condition[self.cell_rows]
        stage, examples = distinct(layout, *stated.values(), *pins.values(), threshold, apart)

        self._stages, display = [], np.empty(len(condition), np.int64)
        for example, cells in zip(examples, _split(stage[condition]), strict=True):
            own = self.arranged.layouts[layout[example]]
            described = [each[cells] for each in (self.target, self.second, self.pooled)]
            display[cells], first = (np.arange(len(cells)), slice(None)) if shown else distinct(*described)
            self._stages.append(
                stages.Stage(
                    parts,
                    fixed,
                    {name: float(values[example]) for name, values in stated.items()},
                    own,
                    self._options,
                    self.target[cells[first]],
                    self.second[cells[first]],
                    self.pooled[cells[first]],
                    self.stimuli[: len(own), cells] if shown else None,
                )
            )
        self.data["cells"] = np.column_stack([condition, stage[condition], display])
        if self.interpolated:
            self._grids = [
                each.grid({name: float(values[example]) for name, values in pins.items()}, float(threshold[example]))
                for each, example in zip(self._stages, examples, strict=True)
            ]
            self.data["grids"] = grids.describe(self._grids)

    def _point(self, xp: Any, values: Values, data: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """Each condition's point, and its thresholds."""
        point = {"noise": encodings.log_relative_noise(xp, values, data)}
        if self._cued:
            point["cue"] = beliefs.cue_log_odds(xp, values, data) - data["chance"]
        thresholds = [NEVER * 10]
        if self.parts.thresholded:
            criterion, worth = values["criterion"], beliefs.worth(xp, values, data)
            if self.parts.observer.rule.in_log_odds:
                criterion = criterion - worth
            else:
                point["worth"] = xp.clip(worth, -_SUREST, _SUREST)
            thresholds = self.task.thresholds(criterion, values)
        point |= {each.name: values[each.name] for each in self._moving}
        zeros = xp.zeros_like(point["noise"])
        return {name: value + zeros for name, value in point.items()}, [each + zeros for each in thresholds]

    def _pins(self, conditions: pd.DataFrame) -> tuple[dict[str, Floats], Floats]:
        """For each condition, the coordinates that no free parameter moves, with `FREE` for the rest."""
        data = self.facts(self.data)
        with np.errstate(invalid="ignore"):
            point, thresholds = self._point(np, _Unknown(self.fixed), data)
        uncued = conditions["cue_location"].to_numpy() == 0
        if "cue" in point:
            certain = (data["certainty"] != 0) & (not beliefs.doubts_instructions(self.fixed))
            point["cue"] = np.select([uncued, certain], [0.0, data["certainty"]], point["cue"])
        if "enhancement" in point:
            point["enhancement"] = np.where(uncued, 1.0, np.nan)

        def pinned(values: Floats) -> Floats:
            known = ~np.isnan(values) & self.interpolated
            if len(np.unique(values[known])) > _MOST_PINS:
                known &= abs(values) > -NEVER / 2
            return np.where(known, values, FREE)

        pins = {name: pinned(values) for name, values in point.items()} | {"noise": np.full(len(conditions), FREE)}
        moving = [name for name, values in pins.items() if (values == FREE).any()]
        if self.interpolated and len(moving) > MOST_AXES:
            raise InputError(
                f"The probabilities would need a table over {', '.join(moving)}, but the limit is {MOST_AXES} such "
                "quantities. Fix some of those parameters."
            )
        on_line = len(thresholds) > 1 or (len(self.stimuli) and self.parts.thresholded)
        return pins, pins["noise"] if on_line else pinned(thresholds[0])

    def _attentive(self, xp: Any, values: Values, data: Mapping[str, Any]) -> Any:
        point, thresholds = self._point(xp, values, data)
        if self.interpolated:
            coordinates = xp.stack(stages.to_axes(xp, self.parts, point, thresholds, bool(len(self.stimuli))), axis=1)
            like = data["guesses"][:, self.parts.thresholded * 1 :]
            if xp is np:
                above = stencils.interpolate(coordinates, data["grids"], data["cells"], like)[0]
                self._raise_any_failure()
            else:
                from covertly.inference.general.ops import Interpolate

                above = Interpolate()(coordinates, data["grids"], data["cells"], like)[0]
                above.tag.grids = self._grids  # they must live as long as the graph
        else:
            above = self._integrate(point, thresholds, np.arange(len(self.cell_rows)))
        return self._answers(xp, above, len(thresholds))

    def _answers(self, xp: Any, above: Any, thresholds: int) -> Any:
        if thresholds > 1:
            above = xp.concatenate([above[:, :1], above[:, 1:] - above[:, :-1]], axis=1)
        if self.parts.thresholded:
            above = xp.concatenate([above, 1 - above.sum(axis=1, keepdims=True)], axis=1)
        return xp.maximum(above, _FLOOR * self.interpolated)

    def _integrate(self, point: dict[str, Floats], thresholds: list[Floats], chosen: Integers) -> Floats:
        """Some cells by thresholds and options, with one integration for each distinct point of each stage."""
        cells, by_condition = self.data["cells"][chosen], np.transpose(thresholds)
        above = np.empty((len(cells), len(thresholds), self._options))
        for stage, at, alike in self._distinct_points(point, cells):
            displays, display = np.unique(cells[alike, stencils.DISPLAY], return_inverse=True)
            levels, level = np.unique(by_condition[cells[alike, stencils.CONDITION]], return_inverse=True)
            above[alike] = stage.above(at, levels, None, displays)[level, display[:, None]]
        return above.reshape(len(cells), -1)

    def _distinct_points(
        self, point: dict[str, Floats], cells: Integers
    ) -> Iterator[tuple[stages.Stage, dict[str, float], Integers]]:
        condition = cells[:, stencils.CONDITION]
        for alike in _split(distinct(cells[:, stencils.GRID], *(values[condition] for values in point.values()))[0]):
            at = {name: values[condition[alike[0]]] for name, values in point.items()}
            yield self._stages[cells[alike[0], stencils.GRID]], at, alike

    def origins(self, values: Values) -> Floats:
        """For each row, where its thresholds count from."""
        found = np.empty(len(self.cell_rows))
        point = self._point(np, values, self.facts(self.data))[0]
        for stage, at, alike in self._distinct_points(point, self.data["cells"]):
            found[alike] = stage.origin(at)
        return found[self.cell]

    def audit(self, values: Values, trials: Integers) -> tuple[list[str], list[str]]:
        """Compare the grids with the integrals, in a sample of the cells."""
        condition, rng = self.data["cells"][:, stencils.CONDITION], np.random.default_rng(0)
        sampled = np.unique(rng.choice(condition, _AUDITED_CONDITIONS, p=trials / trials.sum()))
        chosen = np.concatenate([rng.permutation(np.flatnonzero(condition == n))[:_AUDITED_CELLS] for n in sampled])
        data = self.facts(self.data)
        point, thresholds = self._point(np, values, data)
        direct = self._answers(np, self._integrate(point, thresholds, chosen), len(thresholds))
        errors = abs(self._attentive(np, values, data)[chosen] - direct).max(axis=1)
        error = np.sqrt(np.average(errors**2, weights=trials[chosen]))
        said = f"At the estimates, the tabulated probabilities are typically {error:.2g} from the integrals."
        if not error <= _LARGEST_ERROR:
            return [f"{said} They change too sharply here: a little decision_noise would smooth them."], []
        return [], [said] * bool(error > _NOTABLE_ERROR)

    def load_code(self) -> None:
        """Also try the rule once, since a mistake in one's own could not be reported from inside the sampler."""
        stencils.ENTRY.load()
        middle = {each.name: each.default or 1.0 for each in self._moving}
        self._stages[0].above({"noise": 0.0, "cue": 0.0} | middle, np.zeros(1), MOST_AXES, slice(1))

    def _raise_any_failure(self) -> None:
        for grid in self._grids:
            if grid.failure:
                failure, grid.failure = grid.failure, None
                raise failure


class _Unknown(dict[str, Any]):
    """Values in which a free parameter is NaN, and so is whatever depends on it."""

    def __missing__(self, name: str) -> float:
        return np.nan


def _split(codes: Integers) -> list[Integers]:
    """The positions of each code, from 0."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
