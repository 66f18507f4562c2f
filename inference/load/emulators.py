"""Small networks that stand in for the simulator in a likelihood: what they take, give and cover.

There is one for each load under each state of knowledge. For each distractor it gives three curves over the steps,
as B-splines in log steps: the log odds of crossing the right bound, and the wrong one, against staying undecided;
and the log odds that an undecided observer leans the right way. They are trained to `HORIZON` steps.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from covertly.inference.load.fields import DEGRADED, HIGH, LARGEST_WEIGHT, LOADS, LOW, Knowledge

FOLDER = Path(__file__).parent / "networks"
HORIZON, SPLINES, CURVES = 128, 12, 3
FEATURES, WIDTH, DEPTH = 12, 96, 3
OUTPUTS = 3 * CURVES * SPLINES

RANGES = {
    "sigma": (1.5, 12.0),
    "large_noise": (0.1, 0.6),
    "distractor_weight": (0.0, 0.25),
    "load_noise": (0.0, 20.0),
    "distractor_noise": (0.0, 0.6),
    "contrast": (0.15, 0.8),
    "threshold": (0.75, 0.998),
    "compatibility": (0.2, 0.95),
}


class Emulator(NamedTuple):
    load: int
    knowledge: Knowledge

    @property
    def name(self) -> str:
        return "_".join([LOADS[self.load], *(name for name, known in self.knowledge._asdict().items() if known)])

    @property
    def inputs(self) -> list[str]:
        """The parameters that it was trained over. Others have no effect, but for `compatibility`, which is 0.5."""
        crowding, fading, _ = self.knowledge
        needed = {
            "load_noise": crowding or self.load == HIGH,
            "contrast": fading or self.load == DEGRADED,
            "compatibility": not crowding,
        }
        return [name for name in RANGES if needed.get(name, True)]


SHIPPED = [
    Emulator(load, Knowledge(crowding, fading, neutral))
    for crowding, fading in ((False, False), (True, True), (True, False))
    for neutral in (False, True)
    for load in (LOW, HIGH, DEGRADED)
    if load != DEGRADED or crowding == fading
]


def features(xp: Any, values: Mapping[str, Any], crowded: Any, faint: Any) -> list[Any]:
    """A network's inputs: the parameters, then what one step tells of target and distractor under the load shown."""
    sigma, ratio, w, g, k, c, threshold, share = (values[name] for name in RANGES)
    contrast, large = 1 + faint * (c - 1), (ratio * (1 + g * crowded + k)) ** -2
    target = 1 + (3 * LARGEST_WEIGHT**2 + w**2) * large
    distractor = 1 + (LARGEST_WEIGHT**2 + 3 * w**2) * large
    shared = 4 * LARGEST_WEIGHT * w * large
    return [
        *(xp.log(sigma), xp.log(ratio), w, xp.log1p(g), k, xp.log(c)),
        *(xp.log(xp.log(threshold / (1 - threshold))), xp.log(share / (1 - share))),
        *(xp.log(target * (contrast / sigma) ** 2), xp.log(distractor)),
        *(xp.log1p(shared / (contrast * target)), xp.log1p(-(shared**2) / (target * distractor))),
    ]


def basis(steps: Any) -> np.ndarray:
    """Steps by splines. Beyond the horizon a curve goes on straight in 1 / steps, as a slow walk's log hazard does."""
    knots = np.r_[[0] * 3, np.linspace(0, 1, SPLINES - 2), [1] * 3]
    earlier = 0.625 * HORIZON  # still in the last span, so the same four splines serve
    places = np.clip(np.log([*steps, earlier, HORIZON]) / np.log(HORIZON), 0, 1)
    splines = BSpline.design_matrix(places, knots, 3).toarray()
    onward = np.maximum(1 / HORIZON - 1 / steps, 0) / (1 / earlier - 1 / HORIZON)
    return splines[:-2] + onward[:, None] * (splines[-1] - splines[-2])


@cache
def weights(emulator: Emulator) -> np.ndarray:
    """Layer after layer: a matrix of inputs by outputs, then the biases."""
    return np.load(FOLDER / f"{emulator.name}.npy", allow_pickle=False).astype(float)
