"""Decide whether a file's column holds numbers or text, and when two values are the same one."""

import unicodedata

import numpy as np
import pandas as pd

from covertly.models.columns import BLANKS, folded, number

_NUMBER = r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_THOUSANDS = r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}"


def typed(values: pd.Series, decimal_comma: bool = False, verbatim: bool = False) -> pd.Series:
    """Numbers if every value is clearly one, and otherwise text without stray spaces.

    Without `decimal_comma`, a column whose commas could all mark thousands stays text, which a model refuses.
    """
    if values.dtype.kind in "iuf":
        return _narrowed(values)
    codes, levels = pd.factorize(values)
    text = pd.Series(levels.map(spelt) if levels.dtype == object else levels).astype("str").str.strip()
    text = text.mask(text == "" if verbatim else text.str.lower().isin(BLANKS))
    if verbatim or not _are_numbers(text.dropna(), decimal_comma):
        if text.equals(pd.Series(levels)):
            return values
        return pd.Series(text.array.take(codes, allow_fill=True), values.index, name=values.name)
    numbers = text.str.replace(",", ".").str.replace("−", "-").astype(float).to_numpy()
    return _narrowed(pd.Series(np.append(numbers, np.nan)[codes], values.index, name=values.name))


def _are_numbers(text: pd.Series, decimal_comma: bool) -> bool:
    if not text.str.fullmatch(_NUMBER).all():
        return False
    commas, points = (text[text.str.contains(mark, regex=False)] for mark in ",.")
    if commas.empty:
        return True
    if not points.empty:  # then either mark may be the one for thousands
        return not any(marked.str.fullmatch(_THOUSANDS).all() for marked in (commas, points))
    return decimal_comma or not commas.str.fullmatch(_THOUSANDS).all()


def _narrowed(values: pd.Series) -> pd.Series:
    """Whole numbers are integers, whether or not they were written 8.0 or had empty rows among them."""
    array = values.to_numpy()
    if array.dtype.kind == "f" and all(
        ((part == np.rint(part)) & (abs(part) < 1e15)).all() for part in (array[:99], array)
    ):
        return values.astype(np.int64)
    return values


def spelt(value: object) -> str:
    """A value as text, in which 8.0 is 8 and an accent is stored one way."""
    whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if whole else unicodedata.normalize("NFC", str(value).strip())


def identity(value: object, verbatim: bool = False) -> float | str:
    """Equal for two spellings of one value: `F` and `f`, or `70%`, `0.70` and 0.1·7. Empty for no value."""
    text = "" if pd.isna(value) else spelt(value)
    if verbatim:
        return text
    parsed = number(text, {})
    return "" if np.isnan(parsed) else folded(text) if np.isinf(parsed) else float(f"{parsed:.14g}")
