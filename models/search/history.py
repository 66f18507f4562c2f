"""What a learner has seen before each trial.

Each row carries the whole sequence that it belongs to, and its own position there. So a row means
the same in any subset or order of the rows.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from covertly.models import columns
from covertly.models.columns import distinct, refuse
from covertly.models.errors import InputError

_MOST_STEPS_BACK = 0.25  # trial numbers restart in each block, but half go back in a shuffled table


def read(table: pd.DataFrame, rows: pd.DataFrame, learns: Collection[str], responses: bool) -> dict[str, np.ndarray]:
    """Each participant learns separately for each stated value, from every earlier row, answered or not."""
    person, counts = np.zeros(len(table), np.int64), columns.counts(table)
    if "participant" in table:
        person = pd.factorize(columns.column(table, "participant"))[0]
    if responses:
        refuse(table, counts > 1, "count", "an observer who learns needs each trial in its own row, in order")
        _refuse_shuffled(table, person)
    present, found = rows["target_location"].to_numpy() > 0, {}
    for name in learns:
        if name == "validity":
            stated, counted, event = rows["cue_validity"], present & (rows["cue_location"] > 0), rows["cue_valid"]
        else:
            stated, counted, event = rows["prevalence"], True, rows["variant"] == 1 if "variant" in rows else present
        counted, sequence = np.asarray(counted & (counts > 0)), distinct(person, stated)[0]
        own = pd.Series(sequence).groupby(sequence).indices.values()
        pasts = np.array([np.asarray(event)[each][counted[each]].tobytes() for each in own], object)
        found[f"{name}_past"] = pasts[sequence]
        found[f"{name}_seen"] = pd.Series(counted).groupby(sequence).cumsum().to_numpy() - counted
    return found


def _refuse_shuffled(table: pd.DataFrame, person: np.ndarray) -> None:
    if "trial" in table:
        steps = pd.to_numeric(columns.column(table, "trial"), errors="coerce").groupby(person).diff().dropna()
        if (steps < 0).sum() > _MOST_STEPS_BACK * len(steps):
            raise InputError(
                "An observer who learns needs each participant's rows in the order that they were run, but the trial "
                "column often goes backwards. Sort the table."
            )


def keys(rows: pd.DataFrame, learns: Collection[str]) -> list[pd.Series]:
    """Sorting by these lets each trial's counts carry on from the one before."""
    return [rows[f"{name}_{part}"] for name in learns for part in ("past", "seen")]


def spans(rows: pd.DataFrame, name: str) -> dict[str, np.ndarray]:
    """The rows' sequences end to end, and where each row's past starts and stops in them."""
    sequence, pasts = pd.factorize(rows[f"{name}_past"])
    start = np.cumsum([0, *map(len, pasts)])[sequence]
    return {
        f"{name}_events": np.frombuffer(b"".join(pasts), np.uint8).astype(float),
        f"{name}_spans": np.column_stack([start, start + rows[f"{name}_seen"]]),
    }


def recent(rows: pd.DataFrame, name: str, trials: int) -> np.ndarray:
    """How often the event happened in the last few trials."""
    events, bounds = spans(rows, name).values()
    total = np.r_[0, events.cumsum()]
    return total[bounds[:, 1]] - total[np.maximum(bounds[:, 1] - trials, bounds[:, 0])]
