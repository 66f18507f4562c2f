"""Put a table into our terms: its columns' names, its codes and its units."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from covertly.fitting.reading.spellings import identity, spelt, typed
from covertly.models import columns
from covertly.models.columns import standard_name
from covertly.models.errors import InputError, unknown

TIMES = ("rt", "deadline")
FEWEST_MILLISECONDS = 20
"""A typical time below this was not measured in milliseconds."""

_IN_A_SECOND = {"s": 1, "sec": 1, "seconds": 1, "ms": 1000, "msec": 1000, "milliseconds": 1000}


def rename(table: pd.DataFrame, mapping: Mapping[str, str], known: Collection[str], source: str) -> pd.DataFrame:
    """Standard names throughout, and ours for the columns in `mapping`."""
    written = np.array([str(name).strip() for name in table.columns], object)
    table = columns.standard_table(table)
    moved, used = [], np.zeros(len(written), bool)
    for ours, theirs in mapping.items():
        # jsPsych files often have both rt and RT, which only their exact spelling tells apart.
        found = written == theirs if theirs in written else table.columns == standard_name(theirs)
        if not found.any():
            raise InputError(f"In {source}: {unknown('column', theirs, table.columns)}")
        moved.append(table.loc[:, found].set_axis([ours] * found.sum(), axis=1))
        used |= found
    # A column that is given one of our names keeps its own too, for filters, unless that is also ours.
    dropped = table.columns.isin(list(mapping)) | (used & table.columns.isin(list(known)))
    return pd.concat([table.loc[:, ~dropped], *moved], axis=1) if mapping else table


def add_constants(table: pd.DataFrame, constants: Mapping[str, object], source: str) -> pd.DataFrame:
    for name, value in constants.items():
        if name in table and set(map(identity, columns.column(table, name).dropna().unique())) - {identity(value)}:
            raise InputError(
                f"{name} is given as {value} throughout, but {source} has a column {name!r} with other values. "
                "Leave out the constant, or change the values with --values."
            )
        table = table.assign(**{name: _typed_levels([value], name).iloc[0]})
    return table


def recode(table: pd.DataFrame, name: str, meanings: Mapping[object, object]) -> tuple[pd.DataFrame, str]:
    """Replace a column's codes all at once, so that 1 and 2 can swap. Also say what was replaced."""
    if name not in table:
        raise unknown("column", name, table.columns)
    verbatim = name == "participant"
    lookup: dict[float | str, object] = {}
    for code, meaning in meanings.items():
        if identity(lookup.setdefault(identity(code, verbatim), meaning)) != identity(meaning):
            raise InputError(f"The values of {name} give two meanings to {code!r}. Letter case makes no difference.")
    codes, levels = pd.factorize(columns.column(table, name), use_na_sentinel=False)
    keys = [identity(level, verbatim) for level in levels]
    # With 0=1, 1=2, 2=3 and no more, two places would become place 3.
    taken = set() if verbatim else {identity(meaning) for meaning in lookup.values()} - {""}
    columns.refuse(
        table,
        np.array([key in taken and key not in lookup for key in keys])[codes],
        name,
        "another code is given that meaning. Say what this one stands for too, even if it stays the same",
    )
    recoded = _typed_levels([lookup.get(key, level) for key, level in zip(keys, levels, strict=True)], name)
    rows = pd.Series(np.bincount(codes)).groupby(pd.Series(keys, dtype=object), sort=False).sum().to_dict()
    changes = [
        f"{identity(code, True) or 'empty'} as {identity(meaning, True) or 'empty'} "
        f"(×{rows.get(identity(code, verbatim), 0):,})"
        for code, meaning in meanings.items()
    ]
    return table.assign(**{name: recoded.array.take(codes)}), f"In {name}, read {', '.join(changes)}."


def _typed_levels(values: list[object], name: str) -> pd.Series:
    text = pd.Series(["" if pd.isna(value) else spelt(value) for value in values], dtype="str")
    return typed(text, verbatim=name == "participant")


def in_a_second(unit: str | None) -> int:
    if unit is not None and unit.strip().lower() not in _IN_A_SECOND:
        raise unknown("rt_unit", unit, ["s", "ms"])
    return _IN_A_SECOND[(unit or "s").strip().lower()]


def from_milliseconds(table: pd.DataFrame) -> pd.DataFrame:
    if "rt" not in table:
        raise InputError("rt_unit is given, but there is no column 'rt'. Name it with --column rt=THEIRS.")
    for name in table.columns.intersection(TIMES):
        times = columns.numbers(table, name, lambda time: time >= 0, "a time in milliseconds, or empty")
        timed, short = times > 0, (times > 0) & (times < FEWEST_MILLISECONDS)
        # File by file, since one file in seconds would hide among the others.
        file = table.index.codes[0] if table.index.names == ["file", "line"] else np.zeros(len(table), int)
        in_seconds = (2 * np.bincount(file, short) > np.bincount(file, timed))[file]
        allowed = "rt_unit says that rt and deadline are in milliseconds, and this looks like seconds"
        columns.refuse(table, short & in_seconds, name, allowed)
        others = times[timed & ~short]
        if (others == np.rint(others)).all() and (others < 1000).all():
            allowed = "the other times are whole milliseconds below 1000. Write times with no thousands separator"
            columns.refuse(table, short & (times != np.rint(times)), name, allowed)
        table = table.assign(**{name: times / 1000})
    return table
