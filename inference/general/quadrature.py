"""The integrals for items whose scores are independent.

Each item's score becomes a histogram on common levels. A maximum then has the product of their CDFs,
and the log of a sum is built up two histograms at a time.
"""

import math

import numba
import numpy as np

from covertly.inference.general.scene import Fineness, Scene, passing
from covertly.inference.numbers import TINY, Array
from covertly.inference.search import decisions
from covertly.inference.search.observer import NEVER

# Evidence beyond these settles an answer either way, so it is counted at the ends.
_LOG_ODDS_WINDOW, _OUTPUT_WINDOW, _WIDEST = (-12.0, 18.0), (-30.0, 40.0), 80.0
_MARGIN = 3  # empty levels at each end, for the cubic's lobes

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})


def applies(scene: Scene) -> bool:
    observer, rule = scene.observer, scene.observer.rule
    if observer.target.features > 1 or observer.target.odd or scene.known.common_sd or observer.choice == "identity":
        return False
    if rule.score not in (decisions.log_weight, decisions.output):
        return False
    if observer.choice == "place":
        return not scene.temperature
    return rule.pool is decisions.maximum or (rule.pool is decisions.log_sum and rule.in_log_odds)


def above(scene: Scene, thresholds: Array, fineness: Fineness) -> Array:
    choice, rule = scene.observer.choice, scene.observer.rule
    if choice == "interval":  # the blank interval is one more display
        scene = scene._replace(target=np.r_[scene.target, -1])
    is_target = scene.target == np.arange(len(scene.sizes))[:, None]
    scores, masses = _scores(scene, is_target, fineness.segments)
    summed = choice != "place" and rule.pool is decisions.log_sum
    live = scene.known.log_prior > NEVER / 2
    if summed:
        scores = scores - scene.known.log_prior[:, None, None]
    if not np.isfinite(scores[live]).all():
        return np.array(np.nan)
    if summed or choice == "interval":
        levels = _even_levels(scores[live], _window(scene, thresholds, fineness.exact), fineness.levels)
        scores = scores.clip(levels[_MARGIN] * live[:, None, None] + NEVER * ~live[:, None, None], levels[-1 - _MARGIN])
    else:
        levels = _crowded_levels(scores[live], fineness.levels)
    histograms = _histograms(scores, masses, levels)
    # A group's first item is the target, if it holds one. The rest are distractors.
    rest = histograms[:, 0]
    first = histograms if scene.stimuli is not None else histograms[np.arange(len(rest))[:, None], 1 * is_target]

    if summed:
        weights = np.exp(scene.known.log_prior[live])
        heights = _log_mean(first[live], rest[live], scene.sizes[live], weights, levels[1] - levels[0])[:, None]
    else:
        heights = _race(first, rest, scene.sizes, is_target)
        heights = heights if choice == "place" else heights.sum(axis=1, keepdims=True)
    if choice == "interval":
        heights = np.array([[np.correlate(each[0], heights[-1, 0], "full")] for each in heights[:-1]])
        levels = (levels[1] - levels[0]) * (np.arange(heights.shape[-1] + 1) - heights.shape[-1] / 2)
    return passing(levels, heights, thresholds, scene.temperature)


def _scores(scene: Scene, is_target: np.ndarray, segments: int) -> tuple[Array, Array]:
    """Scores at the edges of each item's segments, and their masses: groups by roles, or by displays with stimuli."""
    observer, known, values = scene.observer, scene.known, scene.values
    external = (known.distractor_sd, known.target_sd) if scene.stimuli is None else (0.0, 0.0)
    roles = [
        observer.noise.segments(known.sigma * ratio, sd, values, segments)
        for ratio, sd in zip((1, values["sigma_ratio"]), external, strict=True)
    ]
    edges, masses = (np.stack(each, axis=1) for each in zip(*roles, strict=True))
    if scene.stimuli is None:
        observations = edges + np.array([[0], [known.signal]])
    else:
        own = np.arange(len(edges))[:, None], 1 * is_target
        observations, masses = edges[own] + scene.stimuli[..., None], masses[own]
    known = known._replace(log_prior=known.log_prior[:, None, None], sigma=known.sigma[:, None, None])
    return observer.rule.score(np, observer.views(np, known, values, [[observations]])[0], values), masses


def _window(scene: Scene, thresholds: Array, exact: bool) -> tuple[float, float]:
    if not scene.observer.rule.in_log_odds:
        return _OUTPUT_WINDOW
    low, high = np.multiply(_LOG_ODDS_WINDOW, max(1.0, scene.temperature))
    far = thresholds[abs(thresholds) < _WIDEST] if exact else np.zeros(1)
    log_prior = scene.known.log_prior
    rarest = -log_prior[log_prior > NEVER / 2].min()
    return max(low + far.min(initial=0), -_WIDEST), min(high + far.max(initial=0) + max(rarest - 4, 0), _WIDEST)


def _even_levels(scores: Array, window: tuple[float, float], count: int) -> Array:
    low, high = np.clip([scores.min(), scores.max()], *window)
    step = max(high - low, 1e-12 * max(abs(low), 1e-3)) / (count - 2 * _MARGIN)
    return low + step * np.arange(-_MARGIN, count - _MARGIN + 1)


def _crowded_levels(scores: Array, count: int) -> Array:
    """Levels that lie thickest where the scores do, above one for the items that never count."""
    some = np.sort(scores.ravel()[:: 2 * (scores.size // (64 * count)) + 1])
    levels = np.unique(np.r_[scores.min(), some[:: max(len(some) // count, 1)], scores.max()])
    return np.r_[levels[0] - 2 - abs(levels[0]), levels, levels[-1] + 1e-9 * (1 + abs(levels[-1]))]


@_compiled
def _histograms(scores: Array, masses: Array, levels: Array) -> Array:
    """Spread each segment's mass evenly between the scores at its edges."""
    last = len(levels) - 2
    out = np.zeros((*masses.shape[:2], last + 1))
    for group, item in np.ndindex(masses.shape[:2]):
        edges, own, level = scores[group, item], out[group, item], 0
        for segment in range(masses.shape[2]):
            low, high = min(edges[segment], edges[segment + 1]), max(edges[segment], edges[segment + 1])
            while level > 0 and levels[level] > low:
                level -= 1
            while level < last and levels[level + 1] <= low:
                level += 1
            left = masses[group, item, segment]
            while level < last and levels[level + 1] < high:
                part = left * (levels[level + 1] - low) / (high - low)
                own[level] += part
                left, low, level = left - part, levels[level + 1], level + 1
            own[level] += left
    return out


def _race(first: Array, rest: Array, sizes: np.ndarray, is_target: np.ndarray) -> Array:
    """Displays by options by levels: the chance that an option has the highest score, at that level."""
    others = (sizes - 1)[:, None]
    first_below, rest_below = first.cumsum(axis=-1), rest.cumsum(axis=-1)
    highest = np.diff(first_below.prod(axis=0) * (rest_below**others).prod(axis=0), prepend=0)
    # Within a level, each item wins in proportion to its reversed hazard.
    hazard = first / (first_below - first / 2 + TINY)
    target = (hazard * is_target[..., None]).sum(axis=0, keepdims=True)
    distractors = hazard * ~is_target[..., None] + (others * rest / (rest_below - rest / 2 + TINY))[:, None]
    hazards = np.concatenate([target, distractors])
    return (hazards * (highest / (hazards.sum(axis=0) + TINY))).swapaxes(0, 1)


def _log_mean(first: Array, rest: Array, sizes: np.ndarray, weights: Array, step: float) -> Array:
    """Displays by levels: the histogram of the log of the items' weighted mean likelihood ratio."""

    def copies(one: Array, count: int) -> Array:
        if count == 1:
            return one
        half = copies(one, count // 2)
        even = _merge(half, half, 0.5, step)
        return _merge(even, one, 1 / count, step) if count % 2 else even

    pooled, weight = first[0], weights[0]
    for group, size in enumerate(sizes):
        parts = [(first[group], weights[group])] * (group > 0)
        if size > 1:
            alike = copies(rest[group][None], size - 1)
            parts.append((alike.repeat(len(pooled), axis=0), weights[group] * (size - 1)))
        for part, its_weight in parts:
            weight += its_weight
            pooled = _merge(pooled, part, its_weight / (weight + TINY), step)
    return pooled


@_compiled
def _merge(first: Array, second: Array, share: float, step: float) -> Array:
    """Rows of histograms of log((1 − share)·eᵘ + share·eᵛ), from those of u and v.

    Each pair of levels gives its mass to the four nearest by Lagrange's weights, which keeps three moments.
    """
    rows, size = first.shape
    lags = np.arange(1 - size, size)
    shifts = np.log((1 - share) + share * np.exp(lags * step)) / step
    out, pairs = np.zeros((rows, size + 6)), np.zeros(size + 6)
    for row in range(rows):
        u, v = first[row], second[row]
        held_u, held_v = np.flatnonzero(np.abs(u) > 1e-14), np.flatnonzero(np.abs(v) > 1e-14)
        for lag in range(held_v[0] - held_u[-1], held_v[-1] - held_u[0] + 1):
            shift = min(max(shifts[lag + size - 1], min(lag, 0)), max(lag, 0))
            whole = math.floor(shift)
            t = shift - whole
            start, stop = max(held_u[0], held_v[0] - lag), min(held_u[-1], held_v[-1] - lag) + 1
            count, left, right, into = stop - start, u[start:], v[start + lag :], out[row, start + whole + 2 :]
            for index in range(count):
                pairs[index + 3] = left[index] * right[index]
            pairs[count + 3 : count + 6] = 0
            a, b = -t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2
            c, d = -(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6
            for index in range(count + 3):
                into[index] += a * pairs[index + 3] + b * pairs[index + 2] + c * pairs[index + 1] + d * pairs[index]
    return np.ascontiguousarray(out[:, 3:-3])
