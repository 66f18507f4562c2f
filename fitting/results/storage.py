"""Saved fits: netCDF files that hold only numbers and text, so opening one never runs code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from covertly.fitting.trials import NOTES
from covertly.fitting.writing import replacing
from covertly.models.errors import InputError

FORMAT = 1
"""Raise this, and migrate older files in `read`, whenever what is stored changes its meaning."""

_ATTRIBUTE = "covertly"


def write(path: Path, idata: xr.DataTree, table: pd.DataFrame, record: dict[str, Any]) -> None:
    tree = idata.copy()
    rows = table.index.to_frame()
    columns = [_encode(values) for frame in (rows, table) for _, values in frame.items()]
    # Numbered, because netCDF does not allow every name that a column can have.
    tree["trials"] = xr.Dataset({f"column_{n}": ("row", values) for n, (values, _) in enumerate(columns)})
    layout = {
        "index": list(table.index.names),
        "columns": list(table.columns),
        "levels": [levels for _, levels in columns],
        NOTES: table.attrs.get(NOTES, []),
    }
    tree["record"] = xr.Dataset(
        {"json": ("byte", np.frombuffer(json.dumps(record | {"trials": layout}, default=str).encode(), np.uint8))}
    )
    tree.attrs[_ATTRIBUTE] = FORMAT
    encoding = {"/trials": {name: {"zlib": True} for name in tree["trials"].data_vars}}
    # Built in memory, because HDF5 does not survive a failed write to disk cleanly.
    content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    with replacing(path) as draft:
        draft.write_bytes(content)


def _encode(values: pd.Series) -> tuple[np.ndarray, list[Any] | None]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return values.to_numpy(), None
    codes, levels = pd.factorize(values.map(str, na_action="ignore") if values.dtype == object else values)
    return codes.astype(np.int32), levels.tolist()


def read(path: Path) -> tuple[xr.DataTree, pd.DataFrame, dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"There is no saved fit at {path}.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf", phony_dims="sort")
        version = int(tree.attrs.pop(_ATTRIBUTE))
        if version > FORMAT:
            raise InputError(
                f"{path} was saved by a newer covertly (format {version}; this one reads up to {FORMAT}). Upgrade to "
                "open it."
            )
        record = json.loads(tree["record"]["json"].to_numpy().tobytes())
        layout = record.pop("trials")
        columns = []
        for n, levels in enumerate(layout["levels"]):
            values = tree["trials"][f"column_{n}"].to_numpy()
            columns.append(
                pd.Series(values) if levels is None else pd.Series(levels).reindex(values).reset_index(drop=True)
            )
        depth = len(layout["index"])
        index = (
            pd.MultiIndex.from_arrays(columns[:depth], names=layout["index"])
            if depth > 1
            else pd.Index(columns[0]).rename(layout["index"][0])
        )
        table = pd.concat(columns[depth:], axis=1).set_axis(layout["columns"], axis=1).set_axis(index)
        table.attrs[NOTES] = list(map(str, layout.get(NOTES, [])))
        if not (isinstance(record["model"], str) and isinstance(record["arguments"], dict)):
            raise ValueError
        return tree.drop_nodes(["trials", "record"]), table, record
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError, IndexError):
        raise InputError(f"{path} is not a fit saved by covertly, or it has been cut short or damaged.") from None
