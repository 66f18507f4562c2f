"""Leaky counts of past events, for observers who learn."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from covertly.inference.numbers import Array


def counts(xp: Any, leak: Any, events: Any, spans: Any) -> tuple[Any, Any]:
    """How often an event did and did not happen within each span, with weights that fall by exp(−leak) a trial."""
    if xp is np:
        found = compiled()(np.ascontiguousarray(np.broadcast_to(leak, len(spans)), float), events, spans)[0]
    else:
        from covertly.inference.search.ops import LeakyCounts

        found = LeakyCounts()(leak + xp.zeros(spans.shape[0]), events, spans)[0]
    return found[0], found[1]


def counts_and_slopes(leak: Array, events: Array, spans: NDArray[np.int64]) -> tuple[Array, Array]:
    """A span that extends the one before it takes up where that left off."""
    found, slopes = np.empty((2, len(spans))), np.empty((2, len(spans)))
    hits = misses = hits_slope = misses_slope = kept = 0.0
    at = 0
    for row in range(len(spans)):
        if row == 0 or spans[row, 0] != spans[row - 1, 0] or spans[row, 1] < at or leak[row] != leak[row - 1]:
            hits = misses = hits_slope = misses_slope = 0.0
            at, kept = spans[row, 0], math.exp(-leak[row])
        while at < spans[row, 1]:
            hits_slope, misses_slope = kept * (hits_slope - hits), kept * (misses_slope - misses)
            hits, misses = kept * hits + events[at], kept * misses + 1 - events[at]
            at += 1
        found[0, row], found[1, row], slopes[0, row], slopes[1, row] = hits, misses, hits_slope, misses_slope
    return found, slopes


@cache
def compiled() -> Any:
    return numba.njit(cache=True)(counts_and_slopes)
