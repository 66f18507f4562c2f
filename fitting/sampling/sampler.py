"""Draw from a problem's posterior with NUTS."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import nutpie
import xarray as xr
from scipy.optimize import minimize

from covertly.fitting.problem import Problem
from covertly.fitting.results.diagnostics import HIGHEST_R_HAT, LOWEST_ESS, Diagnostics
from covertly.fitting.results.estimates import Draws
from covertly.fitting.sampling.compiling import POSITION, Density
from covertly.fitting.sampling.coordinates import Coordinates
from covertly.fitting.sampling.population import Population
from covertly.fitting.sampling.whitening import Whitening
from covertly.models.columns import Floats
from covertly.models.errors import InputError

_MOST_DRAWS, _MOST_NUMBERS = 20_000, 12_000_000
# For each participant. So many trade along ridges. The flanker task's seven mix faster without whitening.
_MANY_COLUMNS = 9
_STATISTICS = ["diverging", "energy", "logp", "depth", "maxdepth_reached", "n_steps", "step_size", "mean_tree_accept"]


class Effort(NamedTuple):
    """The sampler's settings, for each chain."""

    draws: int = 1000
    tune: int = 300
    target_accept: float = 0.9


class Sampler:
    def __init__(self, problem: Problem, say: Callable[[str], None]) -> None:
        self.coordinates = Coordinates(Population(problem))
        self.density = Density(self.coordinates, say)
        if not np.isfinite(self.density(self.coordinates.centre)[0]):
            raise InputError(f"The likelihood cannot be computed at the centre of these priors: {problem.model}.")
        self._find_mode()
        for _ in range(3 * problem.hierarchical):
            self.coordinates.update_spreads(self.density)
            self._find_mode()
        self.coordinates.straighten(self.density)
        self.density.refresh()
        self._earlier: Floats | None = None

    def _find_mode(self) -> None:
        """With the spreads held still, since the joint mode of a hierarchy has none."""
        centre = self.coordinates.centre
        moving = np.ones(len(centre), bool)
        moving[self.coordinates.spreads] = False

        def cost(values: Floats) -> tuple[float, Floats]:
            position = centre.copy()
            position[moving] = values
            value, gradient = self.density(position)
            return min(-value, 1e100), -gradient[moving]

        centre[moving] = minimize(
            cost, centre[moving], jac=True, method="L-BFGS-B", options={"maxiter": 500, "ftol": 1e-8}
        ).x

    def first_effort(self, chains: int) -> Effort:
        """Ridges that curve need more and smaller steps, which cost less at once than in a second attempt."""
        if self.coordinates.shape[1] < _MANY_COLUMNS:
            return Effort()
        return Effort(draws=int(np.clip(round(self._room(chains), -2), 1000, 2000)), target_accept=0.95)

    def _room(self, chains: int) -> float:
        """How many draws a chain memory allows."""
        return min(_MOST_DRAWS, _MOST_NUMBERS / (chains * len(self.coordinates.centre)))

    def try_harder(self, effort: Effort, chains: int, outcome: Diagnostics) -> Effort:
        """Smaller steps, and for slow mixing more draws, as far as memory allows."""
        shortfall = max(LOWEST_ESS / (outcome.ess + 1), (outcome.r_hat - 1) / (HIGHEST_R_HAT - 1))
        wanted = effort.draws * min(2 * shortfall, 6) if shortfall > 1 else effort.draws
        room = self._room(chains)
        # Much smaller even without divergences, since a longer run is likelier to meet one.
        rejections = min((1 - effort.target_accept) / (4 if outcome.divergences else 1.4), 0.025)
        return Effort(max(effort.draws, int(round(min(wanted, room), -2))), effort.tune + 300, round(1 - rejections, 5))

    def sample(
        self, effort: Effort, chains: int, cores: int | None, seed: int, progress: bool
    ) -> tuple[Draws, xr.Dataset]:
        """The draws, and the sampler's statistics about them."""
        coordinates, population = self.coordinates, self.coordinates.population
        settings = effort._asdict() | {"chains": chains, "cores": cores, "seed": seed, "progress_bar": progress}
        if coordinates.shape[1] < _MANY_COLUMNS:
            positions, statistics = _run(self.density.for_nutpie(self._start), settings)
        else:
            if self._earlier is None:
                brief = max(effort.tune // 3, 10)
                pilot = {"draws": brief, "tune": brief, "chains": 1, "cores": 1, "seed": seed, "progress_bar": False}
                self._earlier = _run(self.density.for_nutpie(self._start), pilot | {"maxdepth": 6})[0]
            whitening = Whitening(self.density, self._earlier)
            white, statistics = _run(whitening.for_nutpie(self._start), settings)
            self._earlier = positions = whitening.positions(white)
        variables, _ = coordinates.variables(np, self.density.data, positions)
        group, own = population.coefficients(np, self.density.data, variables)
        spreads = population.spreads * population.problem.hierarchical
        return Draws(group, own, variables.get("spread", group[..., :0]), spreads), statistics

    def _start(self, seed: int) -> Floats:
        centre = self.coordinates.centre
        return centre + self.coordinates.scatter * np.random.default_rng(seed).uniform(-1, 1, len(centre))


def _run(model: Any, settings: dict[str, Any]) -> tuple[Floats, xr.Dataset]:
    # When blocking, nutpie answers Ctrl-C with the draws so far, as if it had finished.
    running = nutpie.sample(model, **settings, save_warmup=False, blocking=False)
    try:
        trace = running.wait()
    except BaseException:
        running.cancel()
        raise
    return trace["posterior"][POSITION].to_numpy(), trace["sample_stats"].to_dataset()[_STATISTICS]
