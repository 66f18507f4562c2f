"""The integrals for any observer: its own rule, applied to fixed quasi-random observations."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from scipy.special import ndtr, ndtri

from covertly.inference.general.scene import Fineness, Scene, passing
from covertly.inference.numbers import Array
from covertly.inference.search import decisions
from covertly.inference.search.decisions import Observer
from covertly.inference.search.observer import NEVER, log_sum_exp
from covertly.inference.search.percepts import Known, feature_noise

_MOST_NUMBERS = 2**25
_AT_ONCE = 2**15  # observations, which then stay in the processor's cache
_LEVELS = 0.05 * np.sinh(np.linspace(-9, 9, 1024))  # of the height, before decision noise


def above(scene: Scene, thresholds: Array, fineness: Fineness) -> Array:
    """`thresholds` must rise."""
    observer, temperature, dimensions = scene.observer, scene.temperature, _dimensions(scene)
    draws = min(fineness.draws // (4 if dimensions <= 2 else 1), 2 ** int(np.log2(_MOST_NUMBERS / dimensions)))
    scene, crowds = _set_crowds_aside(scene, (dimensions, draws))
    group, is_target = _places(scene)
    levels = _LEVELS if temperature else thresholds
    tallies = np.zeros((len(scene.target), len(group) if observer.choice == "place" else 1, len(levels) + 1))
    for displays, batch, scores in _scores(scene, _normals(dimensions, draws)):
        if observer.choice == "place":
            heights, chosen = _choose(scores[0], temperature)
        else:
            if crowds is not None:
                extra = crowds[:, :, None, batch].repeat(scores[0].shape[1], axis=2)
                scores = [np.concatenate(both) for both in zip(scores, extra, strict=True)]
            heights, chosen = observer.height(np, scores, scene.values), np.empty((0, 0, 0))
        _tally(heights.astype(float), chosen, levels, tallies[displays])

    masses = tallies / draws
    if observer.choice == "place":
        option = np.where(is_target, 0, 1 + group[:, None]).T
        masses = (option[:, None] == np.arange(1 + len(scene.sizes))[:, None]) @ masses
    if temperature:
        return passing(np.r_[1.02 * levels[0], levels, 1.02 * levels[-1]], masses, thresholds, temperature)
    return np.moveaxis(masses[..., :0:-1].cumsum(axis=-1)[..., ::-1], -1, 0)


def _per_interval(scene: Scene) -> int:
    """Random numbers for every feature's noise, the distractors' kinds and their common part."""
    target = scene.observer.target
    each_place = target.features + (len(target.shared) > 1)
    return int(scene.sizes.sum()) * each_place + bool(scene.known.common_sd and scene.stimuli is None)


def _dimensions(scene: Scene) -> int:
    """Those of each interval, then the rule's luck."""
    observer = scene.observer
    return observer.intervals * _per_interval(scene) + (int(scene.sizes.sum()) + 1) * observer.rule.uses_luck


def _places(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Each place's group, and whether it holds each display's target."""
    group = np.repeat(np.arange(len(scene.sizes)), scene.sizes)
    return group, np.diff(group, prepend=-1)[:, None] * (group[:, None] == scene.target) > 0


def _scores(scene: Scene, normals: np.ndarray) -> Iterator[tuple[slice, slice, list[Array]]]:
    """Some displays and draws at a time, with each view's scores as places by displays by draws."""
    observer, (group, is_target) = scene.observer, _places(scene)
    # Single precision is twice as fast, and ample unless the evidence is very weak.
    kind = np.float32 if 1e-2 < scene.known.typical_sigma < 1e2 else np.float64
    known = scene.known._replace(
        log_prior=scene.known.log_prior[group, None, None].astype(kind),
        sigma=scene.known.sigma[group, None, None].astype(kind),
    )
    for batch in _slices(normals.shape[1], max(_AT_ONCE // len(group), 256)):
        own = normals[: _dimensions(scene), batch].astype(kind)
        blocks = np.split(own, _per_interval(scene) * np.arange(1, observer.intervals + 1))
        luck = ndtr(blocks.pop())[:, None]
        items = [_items(scene, group, block) for block in blocks]
        for some in _slices(len(scene.target), max(_AT_ONCE // (len(group) * own.shape[1]), 1)):
            shown = [_shown(scene.displays(some), is_target[:, some] & (n == 0), each) for n, each in enumerate(items)]
            views = observer.views(np, known, scene.values, shown, luck)
            yield some, batch, [observer.rule.score(np, view, scene.values) for view in views]


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _set_crowds_aside(scene: Scene, shape: tuple[int, int]) -> tuple[Scene, Array | None]:
    """Leave one item in each group, and pool the rest: views by groups by draws.

    Those are distractors in every display and under any prior, so a whole row of a table can share them.
    """
    observer, known, rule = scene.observer, scene.known, scene.observer.rule
    separable = rule.score in (decisions.log_weight, decisions.output) and not (observer.target.odd or known.common_sd)
    if not separable or rule.pool not in (decisions.log_sum, decisions.maximum):
        return scene, None
    if observer.choice == "place" or scene.sizes.max() == 1:
        return scene, None
    firsts = scene._replace(sizes=np.ones_like(scene.sizes))
    shifts = known.log_prior if rule.score is decisions.log_weight else NEVER * (known.log_prior < NEVER / 2)
    start, crowds = _dimensions(firsts), []
    for size, sigma, shift in zip(scene.sizes.tolist(), known.sigma, shifts.tolist(), strict=True):
        if size > 1:
            alone = known._replace(log_prior=0.0, sigma=sigma)
            crowds.append(shift + _crowd(observer, tuple(scene.values.items()), alone, size - 1, start, shape))
            start += (size - 1) * _dimensions(firsts) // len(scene.sizes)
    return firsts, np.stack(crowds, axis=1)


@lru_cache(maxsize=96)
def _crowd(observer: Observer, values: Any, known: Known, size: int, start: int, shape: tuple[int, int]) -> Array:
    known = known._replace(log_prior=np.zeros(1), sigma=np.array([known.sigma]))
    scene = Scene(observer, dict(values), known, np.array([size]), np.array([-1]), np.array([False]))
    batches = _scores(scene, _normals(*shape)[start:])
    return np.hstack([[observer.rule.pool(np, view, scene.values)[0] for view in scores] for *_, scores in batches])


@lru_cache(maxsize=12)
def _normals(dimensions: int, draws: int) -> np.ndarray:
    from scipy.stats.qmc import Sobol

    points, normals = Sobol(dimensions, rng=2015), np.empty((dimensions, draws), np.float32)
    for batch in _slices(draws, step := min(draws, 4096)):
        normals[:, batch] = ndtri(points.random(step).clip(1e-7, 1 - 1e-7)).T
    return normals


def _items(scene: Scene, group: np.ndarray, normals: np.ndarray) -> list[tuple[Array, Array, np.ndarray]]:
    """For each feature, places by draws: a distractor's deviation, a target's, and whether a distractor has it."""
    observer, known, values, places = scene.observer, scene.known, scene.values, len(group)
    shared, given = np.array(observer.target.shared, bool), scene.stimuli is not None
    rest = normals[places * observer.target.features :]
    kind = (ndtr(rest[:places]) * len(shared)).astype(int) if len(shared) > 1 else np.zeros((1, 1), int)
    items = []
    for feature, scale in enumerate(feature_noise(observer.target, values)):
        own, sigma = normals[feature * places : (feature + 1) * places], known.sigma[group] * scale
        distractor = target = observer.noise.from_normals(own, sigma, 0.0 if given else known.distractor_sd, values)
        if values["sigma_ratio"] != 1 or not (given or known.target_sd == known.distractor_sd):
            sigma = sigma * values["sigma_ratio"]
            target = observer.noise.from_normals(own, sigma, 0.0 if given else known.target_sd, values)
        if known.common_sd and not given:
            distractor = distractor + known.common_sd * rest[-1]
        deviations = (each.astype(normals.dtype, copy=False) for each in (distractor, target))
        items.append((next(deviations), next(deviations), shared[kind, feature]))
    return items


def _shown(scene: Scene, is_target: np.ndarray, items: list[tuple[Array, Array, np.ndarray]]) -> list[Array]:
    """Each feature's observations, as places by displays by draws."""
    holds, signal = is_target[..., None], scene.known.signal
    if scene.stimuli is not None:
        distractor, target, _ = items[0]
        noise = distractor[:, None]
        if scene.values["sigma_ratio"] != 1:
            noise = np.where(holds, target[:, None], noise)
        return [scene.stimuli[..., None].astype(noise.dtype) + noise]
    return [np.where(holds | has[:, None], signal + target[:, None], other[:, None]) for other, target, has in items]


def _choose(scores: Array, temperature: float) -> tuple[Array, Array]:
    """The best score and each place's share of the choices. Gumbel noise on each score gives the softmax."""
    if temperature:
        heights = temperature * log_sum_exp(np, scores / temperature)
        return heights, np.exp((scores - heights) / temperature, dtype=float)
    heights = scores.max(axis=0)
    tied = scores == heights
    return heights, tied / tied.sum(axis=0)


@numba.njit(cache=True, nogil=True)
def _tally(heights: Array, chosen: Array, levels: Array, tallies: Array) -> None:
    for display, draw in np.ndindex(heights.shape):
        height, first, count = heights[display, draw], 0, len(levels)
        while count > 1:  # a binary search with no branch to mispredict
            half = count >> 1
            first += half * (levels[first + half - 1] < height)
            count -= half
        passed = first + (levels[first] < height)
        for place in range(tallies.shape[1]):
            share = chosen[place, display, draw] if len(chosen) else 1.0
            tallies[display, place, passed if height == height else -1] += share if height == height else np.nan
