"""From a model's parameters to the general integrals, and the grids that tabulate them.

A *stage* is some displays that differ only in what the observer cannot know beforehand. A *point* holds the rest:
`noise` (its log, in the stage's unit), `cue` (the believed log odds, less those of chance), `worth` (see
`beliefs.worth`) and any parameter that shapes the integrals.
"""

import weakref
from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from covertly.inference.general import integrals
from covertly.inference.general.grids import Grid
from covertly.inference.general.scene import Scene
from covertly.inference.kernels.tables import FREE, Axis
from covertly.inference.search.noise import Normal
from covertly.inference.search.percepts import Known
from covertly.models.columns import Floats, Integers, Mask
from covertly.models.parameters import IDENTITY, Parameter
from covertly.models.search import encodings
from covertly.models.search.parts import INSPECTED, Parts

_AXES = {"cue": Axis(0.0, 4.0, 80), "worth": Axis(0.0, 8.0, 64)}
_CUE_UNIT = 4.0

# By whether there are stimuli, when a node has so many displays that its line must be short.
_LINES = {False: Axis(0.0, 6.0, 320), True: Axis(0.0, 3.0, 128)}
_LINE_UNITS = {False: 0.1, True: 0.7}

_grids: weakref.WeakValueDictionary[Hashable, Grid] = weakref.WeakValueDictionary()
_recent: deque[Grid] = deque(maxlen=256)  # kept for the next fit, as a study makes many to one design


@dataclass(frozen=True)
class Stage:
    parts: Parts
    fixed: Mapping[str, float]
    """The shaping parameters that no point holds."""
    stated: Mapping[str, float]
    """The signal and the stimuli's spreads, in the stage's unit."""
    layout: np.ndarray
    options: int
    target: Integers
    second: Mask
    pooled: Mask
    stimuli: Floats | None

    def scene(self, point: Mapping[str, float]) -> Scene:
        layout, sizes = self.layout, self.layout["size"].astype(np.int64)
        values = {each.name: float({**self.fixed, **point}[each.name]) for each in self.parts.shaping}
        log_prior = layout["log_share"]
        if layout["cued"][0]:
            log_odds = point["cue"] - np.log(sizes.sum() - 1)
            log_prior = log_prior - np.logaddexp(0, np.where(layout["cued"], -log_odds, log_odds))
        by_place = encodings.place_noise(np, values, layout, sizes.sum(), self.parts.fixed_pool)  # type: ignore[arg-type]
        known = encodings.known(np, log_prior, np.exp(point["noise"]), by_place, self.stated, bool(self.parts.radian))
        known = Known(log_prior, known.sigma, *map(float, known[2:]))  # NumPy scalars would widen single precision
        return Scene(self.parts.observer, values, known, sizes, self.target, self.second, self.stimuli)

    def origin(self, point: Mapping[str, float]) -> float:
        """Where thresholds count from."""
        return integrals.best_threshold(self.scene(point), point["worth"]) if "worth" in point else 0.0

    def above(
        self,
        point: Mapping[str, float],
        thresholds: Floats,
        axes: int | None,
        displays: Any = slice(None),
    ) -> Floats:
        """Rising thresholds by displays by options, for a grid with so many axes, or with None for a direct answer."""
        fineness = integrals.fineness(self.stimuli is not None, axes)
        chances = integrals.above(self.scene(point).displays(displays), thresholds + self.origin(point), fineness)
        chances = np.pad(chances, ((0, 0), (0, 0), (0, self.options - chances.shape[2])))
        if (pooled := self.pooled[displays]).any():
            chances[:, pooled, 1] = chances[:, pooled, 1:].sum(axis=-1)
            chances[:, pooled, 2:] = 0
        return chances

    @property
    def _has_cusps(self) -> bool:
        """Bounded evidence puts cusps in the probabilities, which move with the noise."""
        varied = self.stated["target_sd"] != self.stated["distractor_sd"] or self.stated["distractor_correlation"] > 0
        return varied or self.fixed.get("sigma_ratio") != 1 or self.parts.observer.noise != Normal()

    def grid(self, pins: Mapping[str, float], threshold: float) -> Grid:
        """`pins` has each of a point's coordinates. They and the threshold are `FREE` if a parameter moves them."""
        arrays = self.layout, self.target, self.second, self.pooled, self.stimuli
        contents = tuple(None if each is None else each.tobytes() for each in arrays)
        key = self.parts, self.options, repr((self.fixed, self.stated, pins, threshold)), contents
        if (grid := _grids.get(key)) is None:
            shown, shaping = self.stimuli is not None, {each.name: each for each in self.parts.shaping}
            moving = list(pins.values()).count(FREE)
            known = _AXES | {"noise": Axis(-0.5, 6.0, 144 if moving <= 2 and self._has_cusps else 72)}

            def compute(coordinates: Floats, line: Floats) -> Floats:
                point: dict[str, float] = {}
                for (name, pin), coordinate in zip(pins.items(), coordinates, strict=True):
                    point[name] = _from_axis(name, shaping, coordinate, point) if pin == FREE else pin
                thresholds = np.sinh(line) * _LINE_UNITS[shown] if threshold == FREE else line
                return self.above(point, thresholds, moving)

            axes = [(known.get(name) or _axis(shaping[name]))._replace(pinned=pin) for name, pin in pins.items()]
            grid = Grid(axes, _LINES[shown]._replace(pinned=threshold), (len(self.target), self.options), compute)
            _grids[key] = grid
            _recent.extend([grid] * (not shown))
        return grid


def to_axes(xp: Any, parts: Parts, point: Mapping[str, Any], thresholds: list[Any], shown: bool) -> list[Any]:
    """A point and its thresholds, in the coordinates of the grids."""
    links = {each.name: each.link for each in parts.shaping if each is not INSPECTED}
    coordinates = {name: links.get(name, IDENTITY).forward(xp, value) for name, value in point.items()}
    if "cue" in point:
        coordinates["cue"] = xp.arcsinh(point["cue"] / _cue_unit(xp, point))
    return [*coordinates.values(), *(xp.arcsinh(each / _LINE_UNITS[shown]) for each in thresholds)]


def _from_axis(name: str, shaping: Mapping[str, Parameter], coordinate: float, point: Mapping[str, float]) -> float:
    if name == "cue":
        return np.sinh(coordinate) * _cue_unit(np, point)
    return shaping[name].link.inverse(np, coordinate) if name in shaping and name != INSPECTED.name else coordinate


def _cue_unit(xp: Any, point: Mapping[str, Any]) -> Any:
    """Weak evidence is outweighed by a smaller prior."""
    return _CUE_UNIT / xp.sqrt(1 + xp.exp(2 * point["noise"]))


def _axis(parameter: Parameter) -> Axis:
    if parameter is INSPECTED:  # a fraction of an item mixes the two whole numbers beside it
        return Axis(1.0, 0.0, int(parameter.limits[1]) + 1)
    priors, link = parameter.priors, parameter.link
    centre = priors.centre if link.normal_family else link.forward(np, priors.centre)
    return Axis(centre, 6 * (priors.width if link is IDENTITY else min(max(priors.width, 0.3), 0.8)), 48)
