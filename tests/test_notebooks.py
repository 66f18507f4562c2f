"""`make notebooks` runs the tutorials. The default run only reads what is committed."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def check_outputs(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    # Warnings land on standard error, and so does a fit that should not be trusted.
    assert [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"] == []
    text = "\n".join(output.get("text") or output.data.get("text/plain", "") for output in outputs)
    assert not re.findall(r"(?<![\w.])(?:/[\w.-]+){2,}", text), "an output shows a path on this computer"


def test_the_index_lists_every_notebook():
    index = (ROOT / "notebooks" / "README.md").read_text("utf-8")
    assert re.findall(r"\]\((\w+\.ipynb)\)", index) == [path.name for path in NOTEBOOKS]


@each_notebook
def test_it_is_committed_with_its_plots(path):
    check_outputs(nbformat.read(path, 4))
    assert path.stat().st_size < 500_000


@pytest.mark.slow
@each_notebook
def test_it_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    client = NotebookClient(
        notebook, timeout=1800, record_timing=False, store_widget_state=False, coalesce_streams=True
    )
    try:
        client.execute(cwd=tmp_path)
    except CellExecutionError as error:
        if error.ename == "InputError" and error.evalue.startswith("Cannot fetch"):
            pytest.skip(f"{path.name} was NOT run to its end, for lack of its real data. {error.evalue}")
        raise
    for cell in notebook.cells:
        for output in cell.get("outputs", []):  # sliders die with their kernel, so keep only their still picture
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    (ROOT / "out" / "notebooks").mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, ROOT / "out" / "notebooks" / path.name)
    check_outputs(notebook)


@pytest.mark.slow
def test_plots_still_appear_when_ours_was_the_first(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    ours = "import covertly as cv; cv.Flanker().plot_posterior(steps=2, seed=1);"
    theirs = "from matplotlib import pyplot; pyplot.plot([1, 2]);"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in (ours, theirs, ours)])
    NotebookClient(notebook).execute(cwd=tmp_path)
    assert [len(cell.outputs) for cell in notebook.cells] == [1, 1, 1]
