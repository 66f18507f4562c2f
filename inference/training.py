"""Rebuild the load model's emulators: `python -m covertly.inference.training`. Needs the `emulators` extra."""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from covertly.inference.load import emulators, fields, walks
from covertly.inference.load.emulators import (
    CURVES,
    DEPTH,
    FEATURES,
    HORIZON,
    OUTPUTS,
    RANGES,
    SPLINES,
    WIDTH,
    Emulator,
)

_THRESHOLDS, _BATCH, _CHUNK, _POOL = 6, 512, 512, 1 << 19
_STEPS = np.arange(1, HORIZON + 1)
_BIN_OF_STEP = np.unique(np.floor(np.log(_STEPS) / np.log(1.13)), return_inverse=True)[1]
_GAIN = 3.0  # log odds span tens, while a new network's outputs are near 1

_LOG = np.log, np.exp
_SCALES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "sigma": _LOG,
    "large_noise": _LOG,
    "contrast": _LOG,
    "load_noise": (np.log1p, np.expm1),
    "threshold": (lambda q: np.sqrt(logit(q)), lambda root: expit(root**2)),
    "compatibility": (logit, expit),
}


def spread_over_range(name: str, shares: Any) -> Any:
    """Map 0…1 onto a parameter's emulated range, evenly on a scale that suits it."""
    forward, inverse = _SCALES.get(name, (np.asarray, np.asarray))
    lower, upper = forward(np.array(RANGES[name]))
    return inverse(lower + shares * (upper - lower))


def examples(emulator: Emulator, settings: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Features, and the simulator's counts of events: examples by distractors by events by bins."""
    # A little more weight at the edges, where a network has neighbours on one side only.
    shares = stats.beta.ppf(stats.qmc.Sobol(len(RANGES), rng=rng).random(settings), 0.85, 0.85)
    values = {
        name: spread_over_range(name, share) if name in emulator.inputs else np.full(settings, 0.5)
        for name, share in zip(RANGES, shares.T, strict=True)
    }
    strata = (np.arange(_THRESHOLDS) + rng.random((settings, _THRESHOLDS))) / _THRESHOLDS
    thresholds = spread_over_range("threshold", strata)
    grid = (np.arange(_POOL) + 0.5) / _POOL
    pool = np.concatenate([rng.permutation(each.ppf(grid)) for each in (stats.norm, stats.expon)]).astype(np.float32)
    counts = np.zeros((settings, _THRESHOLDS, 3, 4, _BIN_OF_STEP[-1] + 1), np.uint16)
    for first, distractor in itertools.product(range(0, settings, _CHUNK), range(3)):
        if distractor != fields.NEUTRAL or emulator.knowledge.neutral:
            some = slice(first, first + _CHUNK)
            load = np.full(len(thresholds[some]), emulator.load)
            tables = walks.tables(
                {name: each[some] for name, each in values.items()}, load, distractor, emulator.knowledge
            )
            counts[some, :, distractor] = walks.tally(tables, thresholds[some], _BIN_OF_STEP, pool, rng).mT
    each = {name: value.repeat(_THRESHOLDS) for name, value in values.items()} | {"threshold": thresholds.ravel()}
    features = emulators.features(np, each, emulator.load == fields.HIGH, emulator.load == fields.DEGRADED)
    return np.stack(features, axis=1), counts.reshape(-1, *counts.shape[2:])


@cache
def _learner(updates: int) -> tuple[Any, Any]:
    """The optimiser, and a compiled update that raises the likelihood of a batch's counts."""
    jax, jnp, optax = map(import_module, ("jax", "jax.numpy", "optax"))  # by name, as type checks run without them
    splines = emulators.basis(np.bincount(_BIN_OF_STEP, _STEPS) / np.bincount(_BIN_OF_STEP)).T.astype(np.float32)
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, 0.04, 50), optax.polynomial_schedule(0.04, 0, 1.5, updates - 50)], [50]
    )
    optimiser = optax.contrib.muon(schedule, weight_decay=0.005)

    def loss(layers: Any, signal: Any, counts: Any) -> Any:
        for matrix, bias in layers[:-1]:
            signal = jax.nn.silu(signal @ matrix + bias)
        coefficients = (_GAIN * (signal @ layers[-1][0] + layers[-1][1])).reshape(-1, CURVES, SPLINES)
        up, down, lean = (jnp.minimum(coefficients[:, curve] @ splines, 60) for curve in range(CURVES))
        right, wrong, ahead, behind = (counts.reshape(len(up), 4, -1)[:, n].astype(np.float32) for n in range(4))
        crossing = (right + wrong + ahead + behind) * jnp.log1p(jnp.exp(up) + jnp.exp(down)) - right * up - wrong * down
        leaning = (ahead + behind) * jnp.log1p(jnp.exp(lean)) - ahead * lean
        return (crossing + 0.1 * leaning).sum() / len(up)  # one trial's leanings are far from independent

    @jax.jit
    def update(layers: Any, state: Any, signal: Any, counts: Any) -> Any:
        changes, state = optimiser.update(jax.grad(loss)(layers, signal, counts), state, layers)
        return optax.apply_updates(layers, changes), state

    return optimiser, update


def train(features: np.ndarray, counts: np.ndarray, updates: int, rng: np.random.Generator) -> np.ndarray:
    """A network's weights, as `emulators.weights` gives them."""
    mean, sd = features.mean(axis=0), features.std(axis=0)
    scale = np.divide(1, sd, where=sd > 1e-6, out=np.zeros(FEATURES))  # what never varied has no effect
    signal = ((features - mean) * scale).astype(np.float32)
    layers = [
        ((rng.standard_normal((before, after)) / before**0.5).astype(np.float32), np.zeros(after, np.float32))
        for before, after in itertools.pairwise([FEATURES, *[WIDTH] * DEPTH, OUTPUTS])
    ]
    optimiser, update = _learner(updates)
    state = optimiser.init(layers)
    for _ in range(updates):
        batch = rng.integers(len(signal), size=_BATCH)
        layers, state = update(layers, state, signal[batch], counts[batch])
    first, *middle, last = ([np.array(part, float) for part in layer] for layer in layers)
    first = [scale[:, None] * first[0], first[1] - (mean * scale) @ first[0]]
    parts = itertools.chain(first, *middle, (_GAIN * part for part in last))
    return np.concatenate([part.ravel() for part in parts]).astype(np.float32)


def main(arguments: list[str] | None = None) -> None:
    named = {emulator.name: emulator for emulator in emulators.SHIPPED}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(named), help="which to build (default: all)")
    parser.add_argument("--settings", type=int, default=16384, help="how many to simulate: a power of two")
    parser.add_argument("--updates", type=int, default=7000)
    parser.add_argument("--out", type=Path, default=emulators.FOLDER)
    options = parser.parse_args(arguments)
    try:
        _learner(options.updates)
    except ImportError:
        parser.error("Training needs JAX and Optax: pip install 'covertly[emulators]'.")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or named:
        rng, start = np.random.default_rng(list(named).index(name)), time.process_time()
        # Without non-targets the large units matter, and doubt about the load makes their part intricate.
        hard = named[name].knowledge.crowding and named[name].load != fields.HIGH
        simulated = examples(named[name], options.settings * (2 if hard else 1), rng)
        middle = time.process_time()
        np.save(options.out / f"{name}.npy", train(*simulated, options.updates * (3 if hard else 1), rng))
        print(
            f"{name}: simulated in {middle - start:.0f} s, trained in {time.process_time() - middle:.0f} s", flush=True
        )


if __name__ == "__main__":
    main()
