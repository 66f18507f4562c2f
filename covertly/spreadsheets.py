"""Write tables as CSV in which text stays text."""

from pathlib import Path
from typing import TextIO

import pandas as pd

from covertly.fitting.writing import replacing

_FORMULA = r"^(?![+-]?\d*\.?\d+$)(?=\s*[=+\-@])"  # what a spreadsheet would calculate, plain numbers aside


def write(table: pd.DataFrame, destination: Path | TextIO) -> None:
    safe = pd.concat([_as_text(values) for _, values in table.items()], axis=1)
    header = _as_text(pd.Series(table.columns, dtype="str")).tolist()
    if isinstance(destination, Path):
        with replacing(destination) as draft:
            safe.to_csv(draft, index=False, header=header, float_format="%.12g", encoding="utf-8")
    else:
        safe.to_csv(destination, index=False, header=header, float_format="%.12g", lineterminator="\n")


def _as_text(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values
    codes, levels = pd.factorize(values.astype("str"))
    return pd.Series(levels.str.replace(_FORMULA, "'", regex=True).array.take(codes, allow_fill=True), values.index)
