"""The coordinates in which the sampler moves: chosen so that the posterior is close to a standard normal.

A hierarchy's deviations form a funnel when data are weak, and a ridge when they are strong. Here each
deviation is measured from where its participant's trials and the group together put it, in units of
its uncertainty. A share such as the lapse rate also trades against the other parameters along a
curve, so they are measured from that curve. And for someone near chance, more noise makes a criterion
matter more, so its unit shrinks to match. This is a change of variables: the model stays the same.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from covertly.fitting.sampling.population import Population, dot
from covertly.models.columns import Floats, distinct
from covertly.models.parameters import LOG, LOGIT, sigmoid

LogDensity = Callable[[Floats], tuple[float, Floats]]

_KNEE = 0.35
_EVIDENCE = 6  # numbers for each participant and column


class Coordinates:
    """A position lists the common coefficients, the spreads, then each participant's offsets.

    A lone participant has only the common coefficients, which then serve as offsets from their priors.
    """

    def __init__(self, population: Population) -> None:
        self.population, problem = population, population.problem
        self.hierarchical = problem.hierarchical
        self.common = slice(0, len(population.common))
        self.spreads = slice(self.common.stop, self.common.stop + len(population.spreads) * self.hierarchical)
        columns = population.varying if self.hierarchical else population.common
        self.shape = len(problem.trials.participants), len(columns)
        first = self.spreads.stop * self.hierarchical
        self.offsets = slice(first, first + math.prod(self.shape))
        links = [problem.model.parameters[name].link if term == "Intercept" else None for name, term in columns]
        self.share, self.noise = (links.index(link) if link in links else None for link in (LOGIT, LOG))
        """The columns on which the others' coordinates depend, if there are any."""

        medians = [
            [_unbounded(problem.links[name].inverse(np, problem.prior_moments(name)[0]), *prior.support), 1]
            for name, prior in population.custom.items()
        ]
        priors = np.hstack([population.common_priors, np.reshape(medians, (-1, 2)).T])
        self.centre, self.scatter = np.zeros(self.offsets.stop), np.full(self.offsets.stop, 1.5)
        """Chains start up to `scatter` from `centre`."""
        self.data = {"evidence": np.zeros((_EVIDENCE, *self.shape))}
        if self.hierarchical:
            self.centre[self.common], self.scatter[: self.spreads.stop] = priors[0], 0.5
            self.centre[self.spreads] = _inverse_softplus(1 / _KNEE)  # each spread at its prior's mean
            self.data |= {"inherited": self._inherited(), "common_trade": np.zeros(self.common.stop)}
        else:
            self.data["lone_priors"] = priors

    def variables(self, xp: Any, data: Mapping[str, Any], position: Any) -> tuple[dict[str, Any], Any]:
        """The graph's variables at a position, which may have leading axes, and the log Jacobian but for a constant."""
        population, common = self.population, position[..., self.common]
        precision, pull, trade, growth, drift, anchor = (data["evidence"][row] for row in range(_EVIDENCE))
        leading = tuple(position.shape[axis] for axis in range(position.ndim - 1))
        standard = position[..., self.offsets.start :].reshape((*leading, precision.shape[0], self.shape[1]))
        spread, sd = self._scales(xp, data, position)

        def place(precision: Any, pull: Any, common: Any) -> tuple[Any, Any, Any]:
            """The offsets, their slopes in `standard`, and each participant's whole coefficients."""
            inherited, shrink = self._expected(data, common), 1 / xp.sqrt(1 + precision * sd**2)
            offsets = shrink * (standard + shrink * sd * (pull - precision * inherited))
            return offsets, shrink, inherited + sd * offsets

        # Each step leaves the columns before it alone, so the Jacobian stays triangular.
        if self.share is not None:
            size = sigmoid(xp, place(precision, pull, common)[2][..., self.share])
            pull = pull + trade * size[..., None]
            if self.hierarchical:
                common = common + data["common_trade"] * size.mean(axis=-1, keepdims=True)
        if self.noise is not None:
            sharper = xp.exp(growth * (place(precision, pull, common)[2][..., self.noise, None] - anchor))
            precision, pull = precision * sharper**2, sharper * (pull * sharper + drift * (sharper - 1))
        offsets, shrink, own = place(precision, pull, common)
        variables, log_jacobian = {}, xp.log(shrink).sum(axis=(-2, -1))
        if self.hierarchical:
            variables = {"spread": spread, "offsets": offsets, "deviations": sd * offsets}
            log_jacobian = log_jacobian - _softplus(xp, -position[..., self.spreads]).sum(axis=-1)
        else:
            common = own[..., 0, :]

        if normal := population.common_priors.shape[1]:
            variables["common"] = common[..., :normal]
        for index, (name, prior) in enumerate(population.custom.items(), normal):
            variables[f"{name}_typical"], stretch = _bounded(xp, common[..., index], *prior.support)
            log_jacobian = log_jacobian + stretch
        return variables, log_jacobian

    def _scales(self, xp: Any, data: Mapping[str, Any], position: Any) -> tuple[Any, Any]:
        """The spreads, and the prior SD of each column of offsets."""
        if not self.hierarchical:
            return None, data["lone_priors"][1]
        # Logarithmic only near zero: on a log scale, large spreads would meet a wall.
        spread = _KNEE * data["spread_priors"][0] * _softplus(xp, position[..., self.spreads])
        return spread, spread[..., data["spread_of_column"]][..., None, :]

    def _expected(self, data: Mapping[str, Any], common: Any) -> Any:
        """Where each participant would be along each column with no offset."""
        return dot(data["inherited"], common[..., None, None, :]) if self.hierarchical else data["lone_priors"][0]

    def _funnel(self, log_density: LogDensity, curvature: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """How fast each deviation's uncertainty shrinks as the noise grows, and how far its estimate has yet to go."""
        if self.noise is None:
            return np.zeros(self.shape), np.zeros(self.shape)
        step, noisier = 0.2, self.centre.copy()
        slope = -curvature[:, self.noise] / curvature.diagonal(axis1=1, axis2=2)
        slope[:, self.noise] = 1
        noisier[self.offsets] += (slope * step / sd[self.noise]).ravel()
        before, after = (each.diagonal(axis1=1, axis2=2) for each in (curvature, self._curvature(log_density, noisier)))
        growth = np.minimum(np.log(after / before) / (2 * step), 1)
        growth[:, [column for column in (self.noise, self.share) if column is not None]] = 0
        growth[growth < 0.4] = 0
        return growth, np.divide(slope * sd / sd[self.noise], growth, out=np.zeros(self.shape), where=growth > 0)

    def update_spreads(self, log_density: LogDensity) -> None:
        """Move `centre`, which should be the mode for its spreads, towards the spreads that the data favour."""
        population, before = self.population, self._scales(np, self.population.data(), self.centre)[0]
        offsets, term = self.centre[self.offsets].reshape(self.shape), population.spread_of_column
        variance = np.linalg.inv(self._curvature(log_density, self.centre)).diagonal(axis1=1, axis2=2)
        squares = np.bincount(term, (offsets**2 + variance).sum(axis=0)) * before**2
        weight = 2 * population.spread_shapes  # the prior counts as this many more people
        after = np.sqrt((squares + weight * population.spread_means**2) / (np.bincount(term) * len(offsets) + weight))
        offsets *= (before / after)[term]
        self.centre[self.spreads] = _inverse_softplus(after / (_KNEE * population.spread_means))

    def straighten(self, log_density: LogDensity) -> None:
        """Fill in `data` from the curvature at `centre`, which should be the mode, and move `centre` to match."""
        curvature = self._curvature(log_density, self.centre)
        sd = self._scales(np, self.population.data() | self.data, self.centre)[1].ravel()
        deviation = sd * self.centre[self.offsets].reshape(self.shape)
        own = deviation + self._expected(self.data, self.centre[self.common])
        variance = np.linalg.inv(curvature).diagonal(axis1=1, axis2=2) * sd**2
        trade, size = np.zeros(self.shape), np.zeros(self.shape[0])
        if self.share is not None and self.shape[1] > 1:
            others = np.arange(self.shape[1]) != self.share
            given_share = np.linalg.inv(curvature[:, others][:, :, others])
            variance[:, others] = given_share.diagonal(axis1=1, axis2=2) * sd[others] ** 2
            slope = -dot(given_share, curvature[:, None, self.share, others]) * sd[others] / sd[self.share]
            size = sigmoid(np, own[:, self.share])
            trade[:, others] = slope / variance[:, others] / (size * (1 - size) + 1e-3)[:, None]
        precision = np.maximum(1 / variance - 1 / sd**2, 0)
        pull = precision * own + deviation / sd**2 - trade * size[:, None]
        if self.share is not None:  # weak evidence about a share is far from normal, and best ignored
            strength = precision[:, self.share] * sd[self.share] ** 2
            for evidence in (precision, pull):
                evidence[:, self.share] *= strength**2 / (strength**2 + 100)

        growth, distance = self._funnel(log_density, curvature, sd)
        anchor = np.broadcast_to(own[:, [self.noise or 0]], self.shape)
        self.data["evidence"] = np.array([precision, pull, trade, growth, precision * distance, anchor])
        self.centre[self.offsets] = 0
        if self.hierarchical:  # least squares gives how the common coefficients move when everyone's share does
            inherited, weight = self.data["inherited"], 1 / (1 + precision * sd**2)
            information = np.einsum("pqi,pq,pqj->ij", inherited, precision * weight, inherited)
            moved = np.einsum("pqi,pq->i", inherited, trade * weight)
            self.data["common_trade"] = np.linalg.solve(information + np.eye(len(moved)), moved)
            self.centre[self.common] -= self.data["common_trade"] * size.mean()

    def _curvature(self, log_density: LogDensity, position: Floats) -> Floats:
        """Each participant's block of the Hessian, made at least as curved as the prior."""
        step, blocks = 0.03, np.empty((*self.shape, self.shape[1]))
        for column in range(self.shape[1]):  # participants are independent here, so all can move at once
            nudge = np.zeros(len(self.centre))
            nudge[self.offsets].reshape(self.shape)[:, column] = step
            change = log_density(position - nudge)[1] - log_density(position + nudge)[1]
            blocks[:, column] = change[self.offsets].reshape(self.shape) / (2 * step)
        scales, axes = np.linalg.eigh((blocks + blocks.mT) / 2)
        return (axes * np.maximum(scales, 1)[:, None, :]) @ axes.mT

    def _inherited(self) -> Floats:
        """How far each common coefficient moves each participant along each varying column."""
        population, problem = self.population, self.population.problem
        person, blocks = problem.trials.person, []
        for name, formula in problem.formulas.items():
            examples = distinct(person, formula.code)[1]
            seen = np.split(
                formula.matrix[formula.code[examples]], np.searchsorted(person[examples], np.arange(1, self.shape[0]))
            )
            common = population.common_basis[problem.spans[name]]
            blocks.append([np.linalg.lstsq(rows @ formula.varying.basis, rows @ common, 1e-8)[0] for rows in seen])
        inherited = np.concatenate(blocks, axis=1)
        # A bounded prior's coordinate is not on the link scale: allow for its slope.
        for index, (name, prior) in enumerate(population.custom.items(), population.common_priors.shape[1]):
            nearby = _bounded(np, self.centre[index] + np.array([-0.5, 0.5]), *prior.support)[0]
            inherited[..., index] *= np.diff(problem.links[name].forward(np, nearby))
        return inherited


def _softplus(xp: Any, value: Any) -> Any:
    return np.logaddexp(0, value) if xp is np else xp.softplus(value)


def _inverse_softplus(value: Any) -> Any:
    return value + np.log(-np.expm1(-value))


def _bounded(xp: Any, value: Any, lower: float, upper: float) -> tuple[Any, Any]:
    """Map the line onto a prior's support. Also give the log of the slope."""
    if math.isfinite(lower) and math.isfinite(upper):
        stretch = math.log(upper - lower) - _softplus(xp, value) - _softplus(xp, -value)
        return lower + (upper - lower) * sigmoid(xp, value), stretch
    if math.isfinite(lower) or math.isfinite(upper):
        return (lower + xp.exp(value) if math.isfinite(lower) else upper - xp.exp(value)), value
    return value, 0.0


def _unbounded(value: float, lower: float, upper: float) -> float:
    if math.isfinite(lower) and math.isfinite(upper):
        return math.log((value - lower) / (upper - value))
    if math.isfinite(lower) or math.isfinite(upper):
        return math.log(min(value - lower, upper - value))
    return value
