"""The options of an analysis, and the TOML file that holds them. It is data: nothing in it is run."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from covertly.fitting.reading.sheets import read_text
from covertly.models.columns import standard_name
from covertly.models.errors import InputError, unknown

READING = ("columns", "values", "constants", "where", "rt_unit", "file_names", "sheet")
SAMPLING = ("seed", "draws", "tune", "chains", "cores")

_LARGEST_FILE = 10**6
_EXAMPLES = {
    "trials": '"data"',
    "model": '"yesno"',
    "out": '"results"',
    "where": '"block > 1"',
    "rt_unit": '"ms"',
    "file_names": '"{participant}_*"',
    "sheet": '"Sheet1"',
    "set": '{"b" = "free"}',
    "columns": '{"response" = "key"}',
    "constants": '{"cue_validity" = 0.8}',
    "values": '{"response" = {"f" = 0, "j" = 1}}, with quotation marks around any code that has a point',
} | dict.fromkeys(SAMPLING, "4, with no quotation marks")


def gather(sources: list[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options from an analysis file, if that is the source, with those `given` laid over them."""
    options = checked({name: value for name, value in given.items() if value is not None})
    if not any(isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml" for source in sources):
        return options | {"trials": sources}
    if len(sources) > 1:
        raise InputError("An analysis file names its own trials, so give it alone.")
    saved = _read(Path(sources[0]))
    for name, value in options.items():
        if name == "where":
            value = saved.get(name, []) + value
        saved[name] = saved.get(name, {}) | value if isinstance(value, dict) else value
    return saved


def _read(path: Path) -> dict[str, Any]:
    content, encoding = read_text(path, _LARGEST_FILE)
    try:
        options = checked(tomllib.loads("\n".join(content.decode(encoding).splitlines())))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Put straight quotation marks around text, as in model = "yesno", '
            "and write paths with / and numbers with a decimal point."
        ) from None
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    if not options.get("trials"):
        raise InputError(f'{path} does not say where the trials are. Add a line such as trials = "data" at its top.')
    # Beside the file, so that it can be run from anywhere.
    options["trials"] = [path.parent / Path(each.strip()).expanduser() for each in options["trials"]]
    return options | ({"out": path.parent / Path(options["out"]).expanduser()} if "out" in options else {})


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The same options with standard names. Each must exist, and hold the right kind of value."""
    result = {}
    for name, value in _by_standard_name(options, "The analysis").items():
        if name not in _EXAMPLES:
            raise unknown("setting", name, _EXAMPLES)
        if name in ("trials", "where") and isinstance(value, str):
            value = [value] if value.strip() else []
        if not _suits(name, value):
            raise InputError(f"{name} cannot be {value!r}. It should be like {_EXAMPLES[name]}.")
        if isinstance(value, Mapping):
            value = _by_standard_name(value, name)
            # TOML puts every later line under the last heading, where a filter would become a constant.
            for inner in {*value, *(key for each in value.values() if isinstance(each, Mapping) for key in each)}:
                if inner in _EXAMPLES.keys() - {"trials", "out", "model"} or (name != "values" and inner in _EXAMPLES):
                    raise InputError(f"{inner} is under [{name}]. Move it to the top, above every heading.")
        result[name] = list(value) if isinstance(value, tuple) else value
    return result


def _by_standard_name(given: Mapping[Any, Any], what: str) -> dict[str, Any]:
    named = {standard_name(name): value for name, value in given.items()}
    if len(named) < len(given):
        raise InputError(f"{what} gives one name twice. Keep one.")
    return named


def _suits(name: str, value: object) -> bool:
    def holds(table: object, kind: Any) -> bool:
        return isinstance(table, Mapping) and all(isinstance(each, kind) for each in table.values())

    single = str | int | float | np.generic | None
    match name:
        case "trials" | "where":
            return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
        case "columns":
            return holds(value, str)
        case "set" | "constants":
            return holds(value, single)
        case "values":
            return isinstance(value, Mapping) and all(holds(each, single) for each in value.values())
        case "out":
            return isinstance(value, str | Path)
    return isinstance(value, int if name in SAMPLING else str)
