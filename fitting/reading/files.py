"""Read trial tables from files as people save them, and keep an account of what was done to them."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from covertly.fitting.reading import analyses, folders, recoding
from covertly.fitting.reading.filters import select
from covertly.fitting.reading.sheets import read_sheet
from covertly.fitting.reading.spellings import typed
from covertly.fitting.trials import NOTES
from covertly.models.base import MODELS
from covertly.models.columns import column, listed, refuse_many_rows, refuse_misspelt, standard_name
from covertly.models.errors import InputError, unknown

type Source = str | os.PathLike[str] | pd.DataFrame


def read_trials(
    source: Source | Iterable[Source],
    *,
    columns: Mapping[str, str] | None = None,
    values: Mapping[str, Mapping[Any, Any]] | None = None,
    constants: Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    rt_unit: str | None = None,
    file_names: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read trials or a design from CSV, TSV or xlsx files, folders of them, or DataFrames.

    Column names are put in lower case. The index holds each row's number in its file, which error
    messages quote, and `attrs["notes"]` says what was changed or left out. With a folder or several
    files, a file's name stands for the participant if it names none.

    Args:
        source: What to read. It may be a pattern such as `"data/*.csv"`, or an analysis file (TOML).
        columns: Our name for a column, and the table's: `{"response": "key"}`.
        values: What a column's codes stand for: `{"response": {"f": 0, "j": 1, "None": None}}`.
        constants: Columns that are the same throughout: `{"cue_validity": 0.8}`.
        where: The rows to keep, such as `"task == 'detection' and block > 1"`. It sees the values
            as the file has them, before `values` and `rt_unit` change them.
        rt_unit: `"ms"` if `rt` and `deadline` are in milliseconds. They are returned in seconds.
        file_names: Columns to take from each file's name: `"{participant}_{session}_*"`.
        sheet: Which sheet of a workbook to read, if several look like trials.
    """
    single = isinstance(source, str | os.PathLike | pd.DataFrame | Mapping) or not isinstance(source, Iterable)
    sources: list[Any] = [source] if single else list(source)  # type: ignore[arg-type]
    given = (columns, values, constants, where, rt_unit, file_names, sheet)
    return read_analysis(analyses.gather(sources, dict(zip(analyses.READING, given, strict=True))))


def read_analysis(options: Mapping[str, Any]) -> pd.DataFrame:
    """The trials of an analysis, from the options that `analyses.gather` gives."""
    milliseconds = recoding.in_a_second(options.get("rt_unit")) == 1000
    table, notes = _read_all(options)
    if options.get("where"):
        table, left_out = select(table, options["where"], milliseconds)
        notes += left_out
        if not any(isinstance(source, pd.DataFrame) for source in options["trials"]):
            # A column may hold only numbers now that the instructions and questionnaires are gone.
            table = pd.concat([typed(each, verbatim=name == "participant") for name, each in table.items()], axis=1)
    for name, meanings in options.get("values", {}).items():
        table, note = recoding.recode(table, name, meanings)
        notes.append(note)
    if milliseconds:
        table = recoding.from_milliseconds(table)
        notes.append("Converted times from milliseconds to seconds.")
    table.attrs[NOTES] = notes
    return table


def _read_all(options: Mapping[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    """Every source under our column names, as one table."""
    known = {"participant", "count", "weight", *recoding.TIMES}.union(*(model.columns for model in MODELS.values()))
    mapping, constants = options.get("columns", {}), options.get("constants", {})
    sources, several, notes = _find(options["trials"])
    headings = known | set(map(standard_name, mapping.values()))
    # Labels keep their leading zeros, and a count of 1.000 may be a thousand.
    verbatim = {standard_name(mapping.get(name, name)) for name in ("participant", "count")}

    tables, told, rows = {}, Counter[str](), 0
    for name, source in sources.items():
        if isinstance(source, Path):
            table, told_here = read_sheet(source, headings, verbatim, options.get("sheet"))
            told.update(told_here)
        else:
            indexed = [
                level for level in source.index.names if standard_name(level) in headings and level not in source
            ]
            table = source.reset_index(indexed) if indexed else source
            notes += source.attrs.get(NOTES, [])
        table = recoding.rename(table, mapping, known, name)
        if isinstance(source, Path) and "count" in table.columns.drop_duplicates(keep=False):
            table = table.assign(count=_counts(table["count"], name))
        tables[name] = table
        refuse_many_rows(rows := rows + len(table))
    if len(tables) > 1:
        folders.refuse_copies(tables)

    for name, table in tables.items():
        if "file_names" in options:
            parts = folders.from_name(name, options["file_names"])
            table = recoding.add_constants(table.drop(columns=list(parts), errors="ignore"), parts, name)
        tables[name] = recoding.add_constants(table, constants, name)
    if "file_names" in options:
        notes.append(f"Took {listed(parts)} from the files' names.")
    if several:
        notes += _about_files(tables)
        table = folders.join(folders.name_participants(tables), known)
    else:
        table = tables[name]
    # What the user names on purpose must not be a slip that leaves a default in force.
    refuse_misspelt(table[[*mapping, *constants]], known)
    for name in constants.keys() - known:
        if longer := sorted(ours for ours in known if name in ours.split("_")):
            raise unknown("column", name, longer)

    notes += [f"{what}: {count:,}." for what, count in told.items() if count]
    if mapping:
        notes.append(f"Took {', '.join(f'{ours} from {theirs}' for ours, theirs in mapping.items())}.")
    if constants:
        notes.append(f"Set {', '.join(f'{name} to {value}' for name, value in constants.items())} throughout.")
    return table, notes


def _find(given: list[Any]) -> tuple[dict[str, Path | pd.DataFrame], bool, list[str]]:
    """Each table by its name in messages, whether they are a collection, and what else the folders hold."""
    if not given:
        raise InputError("There are no files to read.")
    sources: dict[str, Path | pd.DataFrame] = {}
    paths, notes, several = [], [], len(given) > 1
    for number, each in enumerate(given, 1):
        if isinstance(each, pd.DataFrame):
            sources[f"table {number}"] = each
        elif isinstance(each, str | os.PathLike):
            found, others = folders.find(Path(each))
            sources |= {str(path): path for path in found}
            paths += found
            several |= found != [Path(each).expanduser()]
            notes += [f"Did not read these in the folder: {listed(others)}."] * bool(others)
        else:
            raise InputError(f"Expected a table (a pandas DataFrame), a file or a folder, not a {type(each).__name__}.")
    folders.refuse_repeats(paths)
    return sources, several, notes


def _counts(text: pd.Series, source: str) -> pd.Series:
    spellings = pd.Series(text.dropna().unique(), dtype="str")
    grouped = spellings[spellings.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")]
    # 12.000 is twelve only where some count shows that three decimals are the file's habit.
    if len(grouped) and not spellings.str.fullmatch(r"(0|\d{4,})[.,]000").any():
        raise InputError(f"In {source}, a count of {grouped.iloc[0]} is ambiguous. Write counts with no separator.")
    return typed(text, decimal_comma=True)


def _about_files(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    named = [column(table, "participant") for table in tables.values() if "participant" in table]
    files = Counter(str(label) for labels in named for label in labels.dropna().unique())
    repeated = [f"{label} ({count} files)" for label, count in files.items() if count > 1]
    note = f"Files read: {len(tables):,} ({listed(Path(name).name for name in tables)})."
    note += " A file's name stands for its participant." * (len(named) < len(tables))
    return [note, *[f"Joined the trials of {listed(repeated)}."] * bool(repeated)]
