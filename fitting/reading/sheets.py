"""Read one text file or workbook as a table, with its own headings and its rows numbered as a spreadsheet would."""

import csv
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd

from covertly.fitting.reading.spellings import typed
from covertly.models import columns
from covertly.models.columns import standard_name
from covertly.models.errors import InputError, unknown

WORKBOOKS = (".xlsx", ".xlsm")
LARGEST_FILE = 2 * 10**9  # bytes; for a workbook, once unpacked
MOST_COLUMNS = 5000
MOST_CELLS = 200_000_000

_SEPARATORS = ",;\t|"
_TITLE_LINES = 100


def read_text(path: Path, largest: int) -> tuple[bytes, str]:
    """A text file's content, and its encoding."""
    try:
        if path.stat().st_size > largest:
            raise InputError(f"{path} is larger than the limit of {largest:,} bytes.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    decoded = charset_normalizer.from_bytes(content).best()
    # pandas would end a value at a NUL, which is what a crash leaves in a file.
    if decoded is None or (b"\0" in content and "\0" in str(decoded)):
        raise InputError(f"{path} is not a text file, or is damaged. Save it as CSV in UTF-8, or as xlsx.")
    return content, "utf-8-sig" if decoded.encoding == "utf_8" else decoded.encoding


def read_sheet(
    path: Path, known: set[str], verbatim: set[str], sheet: str | None
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The table, and a count for each thing that the user should be told.

    The header is found by the `known` names. Columns named in `verbatim` stay text.
    """
    told = {}
    if path.suffix.lower() in WORKBOOKS:
        content, told["Other sheets passed over"] = _read_workbook(path, known, sheet)
        encoding = "utf-8"
    else:
        content, encoding = read_text(path, LARGEST_FILE)
        if not encoding.startswith(("utf", "ascii")):
            told[f"Files taken to be in {encoding} (if accents look wrong, save them as UTF-8)"] = 1
    text, lines = io.TextIOWrapper(io.BytesIO(content), encoding), content.count(b"\n") or content.count(b"\r")
    top = [text.readline() for _ in range(_TITLE_LINES)]
    above = _find_header(top, known)
    if above is None:
        first = next((line.strip()[:200] for line in top if line.strip()), None)
        problem = "It is empty." if first is None else f"Its first line is {first!r}."
        raise InputError(
            f"Cannot find a header in {path}: a row of names such as set_size and response, with commas, "
            f"semicolons or tabs between them. {problem} Use --column OURS=THEIRS to give other names. "
            "If it holds no trials, name only the files that do, as in data/*.csv."
        )
    told["Lines passed over above a header"] = sum(bool(line.strip(f" \n{_SEPARATORS}")) for line in top[:above])
    separator, names = _split_header(path, top[above])
    if lines > columns.MOST_ROWS + _TITLE_LINES or len(names) > MOST_COLUMNS or lines * len(names) > MOST_CELLS:
        raise InputError(
            f"{path} has {lines:,} rows of {len(names):,} columns, but the limits are {columns.MOST_ROWS:,} rows, "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells. Remove columns, or give identical trials a count."
        )

    as_text = {n for n, name in enumerate(names) if standard_name(name) in verbatim}
    # With no point anywhere in the data, a comma can only be the decimal mark.
    commas = separator != "," and content.count(b".") == "".join(top[: above + 1]).count(".")
    # Skipping spaces is slow, and matters only before a quotation mark.
    dialect = {"sep": separator, "decimal": "," if commas else ".", "skipinitialspace": b'"' in content}
    cells = _parse(path, text, dialect, len(names), as_text, above + 1)
    before, last = ["", *content[-10_000:].decode(encoding, "ignore").split("\n")][-2:]
    if not {'"', "\r"} & set(last) and 0 < last.count(separator) < len(names) - 1 <= before.count(separator):
        raise InputError(f"{path} ends part of the way through row {cells.index[-1]}. Complete that row, or remove it.")
    rows = _data_rows(path, cells, names, separator)
    told["Repeats of a header passed over"] = int(rows["header"].sum())
    if not rows["data"].any():
        raise InputError(f"{path} has a header but no rows.")
    if not rows["data"].all():
        cells = cells[rows["data"]]
    named = [n for n, name in enumerate(names) if name]
    told["Columns passed over for having no heading"] = sum(
        cells[n].notna().any() for n, name in enumerate(names) if not name
    )
    cells = cells[named].set_axis([names[n] for n in named], axis=1)
    return _typed(path, cells, separator, commas, known, verbatim), told


def _typed(
    path: Path, cells: pd.DataFrame, separator: str, commas: bool, known: set[str], verbatim: set[str]
) -> pd.DataFrame:
    """Type each column. A file that has both decimal marks may be using either one for thousands."""
    raw = [values for _, values in cells.items()]
    unsettled = separator != "," and not commas
    pointed = [each for each in raw if unsettled and each.dtype.kind == "f" and (each % 1 > 0).any()]
    parts = [typed(each, separator != "," and not pointed, standard_name(each.name) in verbatim) for each in raw]
    if pointed and any(
        after.dtype.kind == "f" and before.dtype == "str" and before.str.contains(",").any()
        for before, after in zip(raw, parts, strict=True)
    ):
        for values in pointed:
            fractions = values[values % 1 > 0]
            grouped = fractions.abs().between(1, 1000) & (fractions == fractions.round(3))
            if standard_name(values.name) in known and grouped.all():
                raise InputError(
                    f"In row {fractions.index[0]} of {path}, {values.name} is {fractions.iloc[0]:.3f}, but other "
                    "columns have decimal commas, so its point may mark thousands. Use one decimal mark, and no other."
                )
    return pd.concat(parts, axis=1)


def _read_workbook(path: Path, known: set[str], sheet: str | None) -> tuple[bytes, int]:
    """The sheet with the trials as CSV, and how many other sheets there are."""
    import openpyxl

    found = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no values
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > LARGEST_FILE:
                raise InputError(f"{path} unpacks to more than the limit of {LARGEST_FILE:,} bytes.")
            pages = {page.title: page for page in openpyxl.load_workbook(file, True, data_only=True).worksheets}
            chosen = [title for title in pages if sheet is None or standard_name(title) == standard_name(sheet)]
            if not chosen:
                raise unknown(f"sheet in {path} called", sheet, pages)
            for title in chosen:
                pages[title].reset_dimensions()  # a wrongly stated size would cut the table short
                text = io.StringIO()
                csv.writer(text, lineterminator="\n").writerows(map(_trimmed, pages[title].values))
                found[title] = text.getvalue()
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise
        raise InputError(
            f"Cannot open {path} as a workbook: it is damaged, has a password or is another kind of file. "
            "Save it again as xlsx or CSV."
        ) from None
    tables = [t for t in found if _find_header(found[t].split("\n", _TITLE_LINES)[:_TITLE_LINES], known) is not None]
    if len(tables) > 1:
        raise InputError(
            f"{path} has several sheets that look like trials: {', '.join(tables)}. Choose one with --sheet NAME, "
            "or save each as a file of its own."
        )
    return found[(tables or chosen)[0]].encode(), len(pages) - 1


def _trimmed(row: tuple[object, ...]) -> tuple[object, ...]:
    """Without the empty cells at its end, which formatting leaves."""
    return tuple(row[: max((n for n, value in enumerate(row, 1) if value is not None), default=0)])


def _find_header(lines: list[str], known: set[str]) -> int | None:
    """The line that names the most columns that we know. Whatever is above it is a title."""
    fields = [{field.strip(' "\n') for field in re.split(f"[{_SEPARATORS}]", line)} for line in lines]
    ours = {field: name for field in set().union(*fields) if (name := standard_name(field)) in known}
    named = [len({ours[field] for field in each & ours.keys()}) for each in fields]
    return int(np.argmax(named)) if any(named) else None


def _split_header(path: Path, header: str) -> tuple[str, list[str]]:
    try:
        several = re.search(f"[{_SEPARATORS}]", header)
        separator = csv.Sniffer().sniff(header[:5000], _SEPARATORS).delimiter if several else ","
        names = next(csv.reader([header], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise InputError(f"Cannot tell what separates the names in the header of {path}. Save it as CSV.") from None
    return separator, [name.strip() for name in names]


def _parse(
    path: Path, text: TextIO, dialect: dict[str, Any], width: int, as_text: set[int], above: int
) -> pd.DataFrame:
    positions = range(width + 1)  # one spare, for a separator at the end of each row

    def read(in_pieces: bool) -> pd.DataFrame:
        text.seek(0)
        for _ in range(above):
            text.readline()
        return pd.read_csv(
            text,
            names=positions,
            index_col=False,
            dtype=dict.fromkeys(as_text, "str"),  # not "category", which reads 007 as 7
            keep_default_na=False,
            na_values={n: [""] if n in as_text else ["", "NA", "NaN"] for n in positions},
            skip_blank_lines=False,
            **dialect,
            low_memory=in_pieces,
        )

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas only warns of a long first row
            warnings.simplefilter("error", pd.errors.DtypeWarning)
            try:
                cells = read(in_pieces=True)
            except pd.errors.DtypeWarning:  # a column is numbers in one piece and text in another
                cells = read(in_pieces=False)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        number = re.search(r"(line|row) (\d+)", str(error))
        row = above + (int(number[2]) + (number[1] == "row") if number else 1)
        raise (_open_quote if "EOF inside" in str(error) else _long_row)(path, row) from None
    return cells.set_axis(pd.RangeIndex(above + 1, above + 1 + len(cells), name="line"))


def _data_rows(path: Path, cells: pd.DataFrame, names: list[str], separator: str) -> dict[str, columns.Mask]:
    """Which rows hold data, and which repeat the header, as in files that were joined end to end."""
    data, header = np.zeros(len(cells), bool), np.ones(len(cells), bool)
    for n, name in enumerate([*names, ""]):
        filled = cells[n].notna().to_numpy()
        if pd.api.types.is_numeric_dtype(cells[n]):
            header &= not name
        else:
            codes, levels = pd.factorize(cells[n])
            text = levels.astype("str").str.strip().str.lstrip("\ufeff")
            if (text == "").any():
                filled = np.append(text != "", False)[codes]
            is_name = np.append(text.str.lower() == name.lower(), not name)
            header &= is_name.any() and is_name[codes]
            # Between two stray quotation marks, whole rows would vanish into one cell.
            for level in np.flatnonzero(text.str.contains("\n", regex=False)):
                if len(names) > 1 and len(names) - 1 in _separators_by_line(text[level], separator):
                    raise _open_quote(path, cells.index[codes == level][0])
        if n == len(names) and filled.any():
            raise _long_row(path, cells.index[filled][0])
        data |= filled
    return {"data": data & ~header, "header": header}


def _separators_by_line(cell: str, separator: str) -> list[int]:
    """How many separators each later line of a cell has, and its last and first lines together."""
    first, *others = [line.count(separator) for line in cell.split("\n")]
    return [*others, first + others[-1]]


def _long_row(path: Path, row: int) -> InputError:
    return InputError(
        f"Row {row} of {path} has more values than the header has names. A table needs one value for each heading: "
        "put quotation marks around text or a number that holds the separator."
    )


def _open_quote(path: Path, row: int) -> InputError:
    return InputError(f"In row {row} of {path}, a quotation mark is not closed, which hides later rows. Remove it.")
