"""The papers' figures, computed afresh."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib

from covertly import spreadsheets
from covertly.figures import dayan, phenomena, vincent
from covertly.fitting.writing import replacing
from covertly.plots import STYLE


def write_all(folder: Path) -> Iterator[Path]:
    """Write each figure as PDF and PNG, with its numbers as CSV."""
    for name, draw in (vincent.FIGURES | phenomena.FIGURES | dayan.FIGURES).items():
        with matplotlib.rc_context(STYLE):
            figure, numbers = draw()
            for suffix in ("pdf", "png"):
                with replacing(folder / f"{name}.{suffix}") as draft:
                    figure.savefig(draft, dpi=300)
        spreadsheets.write(numbers, folder / f"{name}.csv")
        yield folder / f"{name}.pdf"
