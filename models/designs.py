"""From a design, which is a table of display types, to the trials and participants of a simulated experiment."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from covertly.models import columns
from covertly.models.columns import MOST_ROWS, Integers
from covertly.models.errors import InputError, whole_number

MOST_PARTICIPANTS = 10_000


def schedule(
    table: pd.DataFrame, trials: int | None, repeats: int | None, participants: int | None, rng: np.random.Generator
) -> tuple[Integers, pd.Series]:
    """The design's row and the participant for each simulated trial."""
    if trials is not None and repeats is not None:
        raise InputError("Give either trials (drawn by weight) or repeats (of every row), not both.")
    if "participant" in table and participants is not None:
        raise InputError("The design already has a participant column. Remove it, or leave out participants.")
    if "participant" in table:
        person, labels = pd.factorize(columns.column(table, "participant"), use_na_sentinel=False)
        own_rows = list(pd.Series(person).groupby(person).indices.values())
    else:
        people = whole_number("participants", 1 if participants is None else participants, 1, MOST_PARTICIPANTS)
        labels = pd.Index([f"s{n:0{max(2, len(str(people)))}}" for n in range(1, people + 1)])
        own_rows = [np.arange(len(table))] * people

    counts = columns.counts(table)
    if trials is None:
        counts = counts * whole_number("repeats", 1 if repeats is None else repeats, 1, MOST_ROWS)
        sizes = [int(counts[rows].sum()) for rows in own_rows]
    else:
        sizes = [whole_number("trials", trials, 1, MOST_ROWS)] * len(own_rows)
    if not 0 < sum(sizes) <= MOST_ROWS:
        raise InputError(f"That makes {sum(sizes):,} trials, but a simulation must have from 1 to {MOST_ROWS:,}.")

    if trials is None:
        chosen = [np.repeat(rows, counts[rows]) for rows in own_rows]
    else:
        weight = counts * columns.numbers(table, "weight", lambda w: w >= 0, "0 or more", default=1, may_be_empty=False)
        if not all(weight[rows].any() for rows in own_rows):
            raise InputError("Every weight is 0, so no trial can be drawn.")
        chosen = [rng.choice(rows, trials, p=weight[rows] / weight[rows].sum()) for rows in own_rows]
    return np.concatenate(chosen), pd.Series(labels.repeat(sizes))


def without(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    return table.drop(columns=list(names), errors="ignore")


def label(condition: Mapping[str, Any]) -> str:
    """A condition as text, such as `search=2v5, set_size=4`."""
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in condition.items()
    )
