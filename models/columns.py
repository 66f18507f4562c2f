"""Read a table's columns as numbers. What cannot be read is refused by row, column and allowed values."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covertly.models.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

MOST_ROWS = 10_000_000
BLANKS = frozenset({"", "na", "nan", "n/a", "#n/a", "null", "<na>"})
_MISSING = (-9999, -999, -99, 999, 9999)
YES_NO = {"yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0}


def standard_name(name: object) -> str:
    """`Set Size`, `set-size` and `set.size` are all `set_size`."""
    return re.sub(r"[\s.\-]+", "_", unicodedata.normalize("NFKC", str(name)).strip()).lower()


def folded(text: str) -> str:
    """The same for labels that differ only in letter case, spacing or how their letters are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def standard_table(table: object) -> pd.DataFrame:
    """The same table with standard column names."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Expected a table (a pandas DataFrame), not a {type(table).__name__}. "
            "Read a file with covertly.read_trials, or make a design with covertly.design."
        )
    refuse_many_rows(len(table))
    return table.rename(columns=standard_name)


def refuse_many_rows(rows: int) -> None:
    if not 0 < rows <= MOST_ROWS:
        raise InputError(f"The table has {rows:,} rows, but must have from 1 to {MOST_ROWS:,}.")


def listed(names: Iterable[str], most: int = 20) -> str:
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def refuse_misspelt(table: pd.DataFrame, known: Iterable[str]) -> None:
    """A misspelt optional column would otherwise be ignored, and its default used without a word."""
    known = list(known)
    for name in table.columns.difference(known):
        for meant in difflib.get_close_matches(name, known, n=1, cutoff=0.86):
            if meant not in table and abs(len(name) - len(meant)) <= 1 and not name.endswith("_id"):
                raise InputError(
                    f"The table has a column {name!r} but none called {meant!r}. If they are the same, rename "
                    f"it (--column {meant}={name}). If not, give it a name that is less alike."
                )


def numbered(names: Iterable[str], stem: str) -> list[str]:
    """The names such as `prior_1` and `prior_2` among a table's, in order."""
    found = {name for name in names if re.fullmatch(rf"{stem}_\d+", name)}
    return sorted(found, key=lambda name: int(name.removeprefix(f"{stem}_")))


def refuse_gaps(names: list[str]) -> None:
    stem = "".join(names[:1]).rpartition("_")[0]
    if names != [f"{stem}_{n}" for n in range(1, len(names) + 1)]:
        raise InputError(f"Such columns must run from {stem}_1 without a gap, but the table has {listed(names)}.")


def optional(rows: pd.DataFrame, name: str) -> Floats:
    """A checked column, or zeros if there is none."""
    return rows[name].to_numpy(float) if name in rows else np.zeros(len(rows))


def blank(table: pd.DataFrame, name: str) -> Mask:
    raw = column(table, name)
    if pd.api.types.is_numeric_dtype(raw):
        return raw.isna().to_numpy()
    return (raw.isna() | raw.astype("str").str.strip().str.lower().isin(BLANKS)).to_numpy()


def column(table: pd.DataFrame, name: str) -> pd.Series:
    values = table[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(
            f"The table has {values.shape[1]} columns called {name!r}. Keep one, or if their letter case differs, "
            f"choose one by its exact spelling (--column {name}=THEIRS)."
        )
    return values


def missing(table: pd.DataFrame, problem: str, name: str, otherwise: str = "") -> InputError:
    return InputError(
        f"The table {problem}. Its columns are: {listed(table.columns, 60)}. If it has another name, give "
        f"--column {name}=THEIRS." + f" If it is the same throughout, give {otherwise}." * bool(otherwise)
    )


def describe_row(table: pd.DataFrame, position: int) -> str:
    label = table.index[position]
    if table.index.names == ["file", "line"]:
        return f"row {label[1]} of {label[0]}"
    return f"row {label}"


def refuse(table: pd.DataFrame, bad: Mask, name: str, allowed: str, cure: str = "") -> None:
    """Raise if any row is bad, naming the first."""
    if not bad.any():
        return
    first = int(bad.argmax())
    values = column(table, name)[bad] if name in table else pd.Series([None])
    shown = [_show(value) for value in values.drop_duplicates().head(5)]
    others = f" {bad.sum():,} rows have this problem" if bad.sum() > 1 else ""
    others += f", with values such as {', '.join(shown)}." if len(shown) > 1 else "." * bool(others)
    where = describe_row(table, first)
    raise InputError(f"In {where}, {name} is {shown[0]}, but {allowed}.{others} {cure}".strip())


def _show(value: Any) -> str:
    if pd.isna(value) or value == "":
        return "empty"
    return repr(value[:60]) if isinstance(value, str) else f"{value:g}" if isinstance(value, float) else str(value)


def numbers(
    table: pd.DataFrame,
    name: str,
    valid: Callable[[Floats], Mask],
    allowed: str,
    *,
    words: Mapping[str, float] | None = None,
    default: float = np.nan,
    may_be_empty: bool = True,
) -> Floats:
    """A column as floats, with NaN where it is empty, or `default` throughout if there is no such column."""
    if name not in table:
        return np.full(len(table), default, float)
    raw = column(table, name)
    if pd.api.types.is_numeric_dtype(raw):
        values = raw.to_numpy(float) if isinstance(raw.dtype, np.dtype) else raw.to_numpy(float, na_value=np.nan)
    else:
        codes, spellings = pd.factorize(raw.astype("str"))
        values = np.array([number(spelling, words or {}) for spelling in spellings] + [np.nan])[codes]
    empty = np.isnan(values)
    with np.errstate(invalid="ignore"):
        bad = np.where(empty, not may_be_empty, np.isinf(values) | ~valid(values))
    if bad.any():
        refuse(table, bad, name, f"must be {allowed}", _cure(name, raw.iloc[bad.argmax()], values[bad.argmax()]))
    return values


def _cure(name: str, written: object, value: float) -> str:
    if np.isnan(value):
        return f'If such rows are not trials, leave them out with a filter, as in --where "{name} >= 0".'
    if re.fullmatch(r"[+\-−]?\d[\d\s.,']*", str(written).strip()) and np.isinf(value):
        return "Write numbers with a decimal point, and with no thousands separator."
    if value in _MISSING or str(written).strip().lower() in ("none", "undefined", "timeout"):
        return f"If that stands for no value, say so: --values '{name}:{_show(written).strip("'")}='."
    return f"If the column holds codes, say what each stands for: --values '{name}:THEIRS=OURS,THEIRS=OURS'."


def refuse_missing_codes(table: pd.DataFrame, name: str, values: Floats) -> None:
    """In a column that may hold any number, a 999 far from all the others is a code for no value."""
    coded = np.isin(values, _MISSING)
    if coded.any():
        far = coded & (abs(values) > 5 * np.nanmax(abs(values[~coded]), initial=0))
        refuse(table, far, name, "that looks like a code for no value", "Leave such rows out with --where.")


def number(text: str, words: Mapping[str, float]) -> float:
    """Infinity stands for text that is not a number, which no column allows."""
    text = text.strip().lower().replace("−", "-")
    if text in words or text in BLANKS:
        return words.get(text, np.nan)
    if "_" in text:  # Python reads 1_2 as 12
        return np.inf
    try:
        return float(text[:-1].replace(",", ".")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return np.inf


def whole(least: float | Floats, most: float | Floats) -> Callable[[Floats], Mask]:
    return lambda values: (values >= least) & (values <= most) & (values == np.round(values))


def flags(table: pd.DataFrame, name: str, one: str, zero: str, *, may_be_empty: bool = True) -> Floats:
    """A column of 0 and 1, which may also be spelt yes and no, or with the two words given."""
    words = YES_NO | {one: 1, zero: 0}
    allowed = f"1 ({one}) or 0 ({zero})" + ", or empty" * may_be_empty
    return numbers(table, name, whole(0, 1), allowed, words=words, may_be_empty=may_be_empty)


def shares(table: pd.DataFrame, name: str, **options: Any) -> Floats:
    """A column of probabilities, rounded so that 0.1·7 and 0.7 are one condition."""
    allowed = "a probability from 0 to 1 (write 80% as 0.8)"
    values = numbers(table, name, lambda p: (p > -1e-9) & (p < 1 + 1e-9), allowed, **options)
    return np.clip(values.round(7), 0, 1)


def counts(table: pd.DataFrame) -> Integers:
    """How many identical trials each row stands for."""
    allowed = "a whole number of trials from 0 to a billion, with no thousands separator"
    return numbers(table, "count", whole(0, 1e9), allowed, default=1, may_be_empty=False).astype(np.int64)


def distinct(*columns: Any) -> tuple[Integers, Integers]:
    """Number the distinct rows of some columns, in sorted order. Return each row's number, and one row of each."""
    codes, size = np.zeros(len(columns[0]), np.int64), 1
    for values in columns:
        own, levels = _ranks(values)
        if size * levels > 2**62:
            codes, kinds = pd.factorize(codes, sort=True)
            size = len(kinds)
        if levels > 1:
            codes *= levels
            codes += own
            size *= levels
    sparse = size > len(codes)
    codes = pd.factorize(codes, sort=True)[0] if sparse else (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return codes, first


def _ranks(values: Any) -> tuple[Any, int]:
    """Whole numbers from 0 in the values' order, perhaps with gaps, and a bound on them."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "bif":  # most columns need no hashing
        array = np.asarray(values)
        low, high = array.min(), array.max()
        if low == high:
            return 0, 1
        if dtype.kind != "f" and int(high) - int(low) < len(array):
            return array.astype(np.int64, copy=False) - int(low), int(high) - int(low) + 1
    own, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    return own, len(levels)


def name_people(labels: Iterable[str]) -> str:
    labels = list(labels)
    if labels == ["group"]:
        return "The participant"
    return f"Participant{'s' * (len(labels) > 1)} {listed(labels)}"
