"""The extension that Dayan (2008, section 4) asks for: letters in a ring, with the target's place unknown.

Every unit has a channel for each letter, which a letter drives by its row of a confusion matrix. There is a small unit
for each place and for the distractor, and the same four large ones. Under high load the other letters fill the ring in
any order. The observer sums exactly over the 24 displays of `fields`, the target's places and those orders.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import logsumexp

from covertly.inference.load import fields
from covertly.inference.load.fields import DISTRACTOR, LOAD, SIGN

_AT_ONCE = 2000


def log_mean_over_orders(log_ratios: np.ndarray) -> np.ndarray:
    """From places by letters by trials, the log of the mean product over all ways to give each place its own letter."""
    size, peaks = len(log_ratios), log_ratios.max(axis=1, keepdims=True)
    ratios, sums = np.exp(log_ratios - peaks), [np.ones(log_ratios.shape[2:])]
    for used in range(1, 1 << size):  # the first places filled by each subset of the letters
        place = used.bit_count() - 1
        terms = (sums[used ^ (1 << letter)] * ratios[place, letter] for letter in range(size) if used >> letter & 1)
        sums.append(np.sum(list(terms), axis=0) / (place + 1))
    return np.log(sums[-1] + 1e-300) + peaks.sum(axis=(0, 1))


def decide(
    values: Mapping[str, Any],
    confusion: np.ndarray,
    load: np.ndarray,
    distractor: np.ndarray,
    knowledge: fields.Knowledge,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The steps that each trial took, and whether it was right."""
    log_prior = fields.log_prior(values, load, knowledge)
    shown = fields.display_number(load, distractor, rng.random(len(load)) < 0.5)
    batches = np.array_split(np.arange(len(load)), -(-len(load) // _AT_ONCE))
    parts = [_run(values, confusion, shown[batch], log_prior[batch], rng) for batch in batches]
    return np.concatenate([steps for steps, _ in parts]), np.concatenate([right for _, right in parts])


def _run(
    values: Mapping[str, Any], confusion: np.ndarray, shown: np.ndarray, log_prior: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    letters = np.sqrt(2) * confusion  # targets that are never confused are then 2 apart, as ±1 are
    sigma, crowded, which = values["sigma"], LOAD % 2 == 1, (SIGN < 0).astype(int)
    target = np.where(LOAD > 1, values["contrast"], 1)[:, None] * letters[which]
    flanker = np.abs(1 - DISTRACTOR)[:, None] * letters[which ^ (DISTRACTOR == fields.INCOMPATIBLE)]
    # Displays by places by channels. Where the target is put makes no difference, since the observer is not told.
    ring = np.concatenate([target[:, None], crowded[:, None, None] * letters[2:]], axis=1)
    # The distractor's small unit and the large ones see the ring as a whole.
    mixing = fields.weights(np, values)[3:]
    means = mixing[:, [1]] * ring.sum(axis=1)[:, None] + mixing[:, [3]] * flanker[:, None]
    sds = np.broadcast_to(fields.moments(np, values)[1][:, 3:, None], means.shape).reshape(len(means), -1)
    means = means.reshape(sds.shape)

    steps, right, waiting = np.zeros(len(shown), np.int64), np.zeros(len(shown), bool), np.arange(len(shown))
    seen, log_joint, step = np.zeros(ring[shown].shape), log_prior.copy(), 0
    while len(waiting):
        step, true = step + 1, shown[waiting]
        seen += rng.normal(ring[true], sigma)
        sample = rng.normal(means[true], sds[true])
        log_joint += sample @ (means / sds**2).T - sample**2 @ (0.5 / sds**2).T
        log_joint -= (0.5 * (means / sds) ** 2 + np.log(sds)).sum(axis=1)
        searched = np.empty(log_joint.shape)
        for display in range(0, len(ring), 3):  # the three distractors share a ring
            items = ring[display]
            log_ratios = ((seen @ items.T - step * (items**2).sum(axis=1) / 2) / sigma**2).transpose(1, 2, 0)
            alone = logsumexp(log_ratios[:, 0], axis=0) - np.log(len(items))
            searched[:, display : display + 3] = (log_mean_over_orders(log_ratios) if crowded[display] else alone)[
                :, None
            ]
        total = log_joint + searched
        positive = np.exp(logsumexp(total[:, SIGN > 0], axis=1) - logsumexp(total, axis=1))
        done = (np.maximum(positive, 1 - positive) >= values["threshold"]) | (
            rng.random(len(true)) < values["early_stop"]
        )
        steps[waiting[done]], right[waiting[done]] = step, ((positive > 0.5) == (SIGN[true] > 0))[done]
        waiting, seen, log_joint = waiting[~done], seen[~done], log_joint[~done]
    return steps, right
