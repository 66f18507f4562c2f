"""The columns of a load or flanker experiment, and what its design lets the observer know."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covertly.inference.load.fields import DEGRADED, DISTRACTORS, HIGH, LOADS, LOW, NEUTRAL, Knowledge
from covertly.inference.load.timing import LONGEST_RT
from covertly.models import columns
from covertly.models.columns import Floats, Integers
from covertly.models.errors import InputError

COLUMNS = ("load", "distractor", "target_identity", "deadline", "response", "correct", "rt")
_OTHER_SPELLINGS = {"congruent": "compatible", "incongruent": "incompatible"}


def _levels(table: pd.DataFrame, name: str, levels: Sequence[str]) -> Integers:
    """Words only: one laboratory's 1 is another's 2."""
    allowed = f"must be {', '.join(levels[:-1])}{' or ' * (len(levels) > 1)}{levels[-1]}"
    if name not in table:
        raise InputError(f"The table has no column {name!r}, which {allowed} (--column {name}=YOURS).")
    spelt = columns.column(table, name).astype("str").str.strip().str.lower().replace(_OTHER_SPELLINGS)
    codes = pd.Index(levels).get_indexer(spelt)
    columns.refuse(table, codes < 0, name, allowed)
    return codes.astype(np.int64)


def _seconds(table: pd.DataFrame, name: str) -> Floats:
    allowed = f"in seconds (not milliseconds), above 0 and at most {LONGEST_RT:g}, or empty"
    return columns.numbers(table, name, lambda time: (time > 0) & (time <= LONGEST_RT), allowed)


def read_displays(table: pd.DataFrame, loads: Sequence[str], blocked: bool, expects_all: bool) -> pd.DataFrame:
    """Each participant allows for the kinds of display that are among their own rows, or for all kinds."""
    load = _levels(table, "load", loads) if len(loads) > 1 or "load" in table else np.full(len(table), LOW)
    distractor = _levels(table, "distractor", DISTRACTORS)
    labels = columns.column(table, "participant").astype("str").str.strip() if "participant" in table else 0 * load
    person = pd.factorize(labels, use_na_sentinel=False)[0]

    def meets(rows: np.ndarray) -> np.ndarray:
        return (np.bincount(person, rows) > 0)[person] | expects_all

    mixed = not blocked and len(loads) > 1
    return pd.DataFrame(
        {
            "load": load,
            "distractor": distractor,
            "crowding": meets(load == HIGH) & meets(load != HIGH) & mixed,
            "fading": meets(load == DEGRADED) & meets(load != DEGRADED) & mixed,
            "neutral": meets(distractor == NEUTRAL),
            "target_identity": columns.numbers(table, "target_identity", columns.whole(1, 2), "1 or 2"),
            "deadline": _seconds(table, "deadline"),
        }
    )


def read_responses(table: pd.DataFrame, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """A trial is `late` if it had a deadline and no answer by then. Such trials are fitted too."""
    if "rt" not in table or not ("correct" in table or {"response", "target_identity"} <= set(table)):
        raise InputError("To be fitted, the table needs rt, and either correct or both response and target_identity.")
    rt, correct = _seconds(table, "rt"), columns.flags(table, "correct", "correct", "error")
    if "target_identity" in table:
        response = columns.numbers(table, "response", columns.whole(1, 2), "1 or 2, or empty")
        target = rows["target_identity"].to_numpy()
        implied = np.where(np.isnan(response + target), np.nan, response == target)
        columns.refuse(table, abs(correct - implied) > 0, "correct", "response and target_identity say otherwise")
        correct = np.where(np.isnan(correct), implied, correct)
    deadline, timed = rows["deadline"].to_numpy(), ~np.isnan(rt)
    # Software often scores a trial with no answer as an error, but a correct one must have had a time.
    columns.refuse(table, ~timed & (correct == 1), "rt", "a correct answer needs a time")
    columns.refuse(table, timed & np.isnan(correct) & (rt < deadline), "rt", "the trial has no answer. Leave rt empty")
    given = timed & ~np.isnan(correct) & ~(rt >= deadline)  # software often logs the deadline as a missed trial's time
    late = ~given & ~np.isnan(deadline)
    answers = {"correct": np.where(given, correct, np.nan), "rt": np.where(given, rt, np.nan)}
    return answers | {"answered": given | late, "late": late}


def knowledge(rows: pd.DataFrame) -> Knowledge:
    return Knowledge(*(rows[name].to_numpy() for name in Knowledge._fields))


def labels(rows: pd.DataFrame) -> pd.DataFrame:
    named = {"load": LOADS, "distractor": DISTRACTORS}
    return pd.DataFrame({name: pd.Categorical.from_codes(rows[name], named[name]) for name in named}, rows.index)
