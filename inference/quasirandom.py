"""The integrals for any observer: its own rule, applied to fixed quasi-random observations."""

from functools import lru_cache

import numba
import numpy as np
from scipy.special import ndtr, ndtri

from covertly.inference.maximum import Array
from covertly.inference.observer import log_sum_exp
from covertly.inference.percepts import feature_noise
from covertly.inference.scene import Fineness, Scene, passing

_MOST_NUMBERS = 2**25
_AT_ONCE = 2**15  # observations, which then stay in the processor's cache
_LEVELS = 0.05 * np.sinh(np.linspace(-9, 9, 1024))  # of the height, before decision noise


def above(scene: Scene, thresholds: Array, fineness: Fineness) -> Array:
    """`thresholds` must rise."""
    observer, places, temperature = scene.observer, int(scene.sizes.sum()), scene.temperature
    # For each interval: every feature's noise, the distractors' kinds and their common part. Then the rule's luck.
    kinds = len(observer.target.shared) > 1
    each = places * (observer.target.features + kinds) + bool(scene.known.common_sd and scene.stimuli is None)
    dimensions = observer.intervals * each + (places + 1) * observer.rule.uses_luck
    draws = fineness.draws // (4 if dimensions <= 2 else 1)
    normals = _normals(dimensions, min(draws, 2 ** int(np.log2(_MOST_NUMBERS / dimensions))))

    group = np.repeat(np.arange(len(scene.sizes)), scene.sizes)
    is_target = np.diff(group, prepend=-1)[:, None] * (group[:, None] == scene.target) > 0
    # Single precision is twice as fast, and ample unless the evidence is very weak.
    kind = np.float32 if 1e-2 < scene.known.typical_sigma < 1e2 else np.float64
    known = scene.known._replace(
        log_prior=scene.known.log_prior[group, None, None].astype(kind),
        sigma=scene.known.sigma[group, None, None].astype(kind),
    )
    levels = _LEVELS if temperature else thresholds
    tallies = np.zeros((len(scene.target), places if observer.choice == "place" else 1, len(levels) + 1))
    for batch in np.split(normals, range(step := max(_AT_ONCE // places, 256), normals.shape[1], step), axis=1):
        blocks = np.split(batch.astype(kind), each * np.arange(1, observer.intervals + 1))
        luck = ndtr(blocks.pop())[:, None]
        items = [_items(scene, group, block) for block in blocks]
        for start in range(0, len(scene.target), count := max(_AT_ONCE // (places * batch.shape[1]), 1)):
            some = slice(start, start + count)
            shown = [_shown(scene.displays(some), is_target[:, some] & (n == 0), own) for n, own in enumerate(items)]
            views = observer.views(np, known, scene.values, shown, luck)
            scores = [observer.rule.score(np, view, scene.values) for view in views]
            if observer.choice == "place":
                heights, chosen = _choose(scores[0], temperature)
            else:
                heights, chosen = observer.height(np, scores, scene.values), np.empty((0, 0, 0))
            _tally(heights.astype(float), chosen, levels, tallies[some])

    masses = tallies / normals.shape[1]
    if observer.choice == "place":
        option = np.where(is_target, 0, 1 + group[:, None]).T
        masses = (option[:, None] == np.arange(1 + len(scene.sizes))[:, None]) @ masses
    if temperature:
        return passing(np.r_[1.02 * levels[0], levels, 1.02 * levels[-1]], masses, thresholds, temperature)
    return np.moveaxis(masses[..., :0:-1].cumsum(axis=-1)[..., ::-1], -1, 0)


@lru_cache(maxsize=12)
def _normals(dimensions: int, draws: int) -> np.ndarray:
    from scipy.stats.qmc import Sobol

    uniforms = Sobol(dimensions, rng=2015).random(draws).clip(1e-7, 1 - 1e-7)
    return np.ascontiguousarray(ndtri(uniforms).T, np.float32)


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
