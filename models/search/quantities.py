"""Sensitivity and thresholds of a search observer, for many draws of its parameters at once."""

from functools import partial

import numpy as np
import pandas as pd

from covertly.models.base import Derived
from covertly.models.columns import Floats, numbered
from covertly.models.likelihood import Values
from covertly.models.search import encodings, measures

THRESHOLD_ACCURACY = 0.75


def derived(
    trials: pd.DataFrame, fixed: Values, names: tuple[str, ...], prepare: measures.Prepare, detection: bool
) -> list[Derived]:
    """`names` are all of the model's parameters."""
    stated = trials.assign(signal=trials["signal"].abs())
    varying = [
        name
        for name in [
            "set_size",
            "cue_validity",
            "prevalence",
            "payoff_ratio",
            "reliability",
            *numbered(trials, "prior"),
        ]
        if name in stated and stated[name].nunique(dropna=False) > 1
    ]
    seen = [name for name in varying if name == "reliability" or (name == "set_size" and fixed.get("capacity") != 0)]
    seen += ["signal"] * (stated["signal"].nunique() > 1)
    return [
        Derived("d_prime", ("sigma", "capacity", "reliability_power"), stated[seen], _d_prime),
        Derived("threshold", names, stated[varying], partial(_threshold, prepare, detection)),
    ]


def _d_prime(values: Values, rows: pd.DataFrame) -> Floats:
    return rows["signal"].abs().to_numpy() / np.exp(encodings.log_noise(np, values, encodings.facts(rows)))


def _threshold(prepare: measures.Prepare, detection: bool, values: Values, rows: pd.DataFrame) -> Floats:
    shape = np.broadcast_shapes((len(rows),), *map(np.shape, values.values()))
    flat = {
        name: value if isinstance(value, float) else np.broadcast_to(value, shape).ravel()
        for name, value in values.items()
    }
    conditions = rows.iloc[np.broadcast_to(np.arange(len(rows)), shape).ravel()]
    return measures.thresholds(prepare, conditions, flat, detection, THRESHOLD_ACCURACY, halvings=9).reshape(shape)
