"""Find the files of a study, and join their tables without mixing up or doubling anyone's trials."""

import glob
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from covertly.fitting.reading.sheets import WORKBOOKS
from covertly.fitting.reading.spellings import typed
from covertly.fitting.trials import participant_like
from covertly.models.columns import listed, standard_name
from covertly.models.errors import InputError

_TABLES = (".csv", ".tsv", ".tab", ".txt", *WORKBOOKS)
_ALIKE_BY_CHANCE = 20  # rows, up to which two people's files may be the same


def find(source: Path) -> tuple[list[Path], list[str]]:
    """The files that a path, a folder or a pattern stands for, and the names of a folder's other contents."""
    source = Path(source).expanduser()
    if source.is_dir():
        try:
            contents = [path for path in sorted(source.iterdir()) if not path.name.startswith((".", "~$"))]
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}.") from None
        results = source / "summary.csv" if (source / "fit.nc").exists() else None
        found = [path for path in contents if path.suffix.lower() in _TABLES and not path.is_dir() and path != results]
        if not found:
            raise InputError(
                f"The folder {source} has no files that end in {', '.join(_TABLES)}. "
                f"For files in its subfolders, give a pattern such as {source / '*' / '*.csv'}."
            )
        return found, [path.name for path in sorted(set(contents) - set(found))]
    if "*" in str(source) and not source.exists():
        pattern = "*".join(map(glob.escape, str(source).split("*")))
        if not (found := sorted(map(Path, glob.glob(pattern, recursive=True)))):
            raise InputError(f"No file matches {source}.")
        return found, []
    return [source], []


def refuse_repeats(paths: list[Path]) -> None:
    seen: dict[Path, Path] = {}
    for path in paths:
        table = path.resolve().with_suffix("") if path.suffix.lower() in _TABLES else path.resolve()
        if table in seen:
            raise InputError(
                f"{seen[table]} and {path} look like one table given twice, which would count its trials twice. "
                "Name only one kind of file, as in data/*.csv."
            )
        seen[table] = path


def from_name(name: str, template: str) -> dict[str, str]:
    """The columns that a template such as `{participant}_{session}_*` finds in a file's name."""
    parts = re.split(r"(\{[^{}]+\}|\*)", template)
    names = [standard_name(part[1:-1]) for part in parts[1::2] if part != "*"]
    if not names or len(parts) > 13 or len(set(names)) < len(names):
        raise InputError(
            f"file_names is {template!r}, but must have from 1 to 6 parts such as {{participant}} or *, "
            "with no name twice."
        )
    pattern = "".join(re.escape(p) if n % 2 == 0 else ".*?" if p == "*" else "(.+?)" for n, p in enumerate(parts))
    match = re.fullmatch(pattern, Path(name).stem, re.I)
    if not match:
        raise InputError(f"The name of {name}, without its ending, does not have the form {template!r}.")
    return dict(zip(names, match.groups(), strict=True))


def name_participants(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Let a file's name stand for its participant, unless something says that a file is not a person."""
    unnamed = {name: table for name, table in tables.items() if "participant" not in table}
    if len({Path(name).stem for name in unnamed}) < len(unnamed):
        raise InputError(
            "Two files have the same name and no participant column, so their people cannot be told apart."
        )
    owners: dict[tuple[str, object], str] = {}
    for name, table in unnamed.items():
        for heading, values in participant_like(table).items():
            labels = values.dropna().unique()
            several = 1 < len(labels) < len(table)
            if several or (len(labels) == 1 and owners.setdefault((heading, labels[0]), name) != name):
                raise InputError(
                    f"Each file would be taken for one participant, but the column {heading!r} of {name} says "
                    f"otherwise. Say which is right: --column participant={heading}, or --file-names '{{participant}}'."
                )
    return dict(tables) | {name: table.assign(participant=Path(name).stem) for name, table in unnamed.items()}


def refuse_copies(tables: Mapping[str, pd.DataFrame]) -> None:
    seen: dict[tuple[int, str], list[str]] = {}
    for name, table in tables.items():
        if len(table) > _ALIKE_BY_CHANCE:
            similar = seen.setdefault((len(table), str(table.iloc[-_ALIKE_BY_CHANCE:].to_numpy().tolist())), [])
            for first in similar:
                if table.equals(tables[first]):
                    raise InputError(f"{name} is a copy of {first}, which would count its trials twice. Leave one out.")
            similar.append(name)


def _numbered(headings: Iterable[str]) -> list[str]:
    numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return [f"{next(numbers[heading])} {heading}" for heading in headings]


def join(tables: Mapping[str, pd.DataFrame], known: Collection[str]) -> pd.DataFrame:
    # Filling in a missing column with empty cells would say "no cue", "no target" or "no answer".
    for heading in sorted(known):
        lacking = [name for name, table in tables.items() if heading not in table]
        if 0 < len(lacking) < len(tables):
            raise InputError(
                f"There is no column {heading!r} in {listed(lacking)}, but the other files have one. Give it the same "
                "name in every file, even if it is empty, or leave those files out."
            )
    # Columns that share a name are numbered, to stay apart until a model that reads them refuses them.
    numbered = {name: table.set_axis(_numbered(table.columns), axis=1) for name, table in tables.items()}
    joined = pd.concat(numbered, names=["file", "line"])
    joined.columns = [heading.partition(" ")[2] for heading in joined.columns]
    for position in (joined.dtypes.to_numpy() == np.dtype(object)).nonzero()[0]:  # numbers here and text there
        values = joined.iloc[:, position]
        joined.isetitem(position, typed(values, verbatim=True))
    return joined
