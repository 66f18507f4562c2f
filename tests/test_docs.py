"""The manual's examples run, and its pictures and tables are those of today's models."""

import html
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
from matplotlib import pyplot

import covertly as cv
from covertly import cli, observers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    """Each one's arguments, and the file that takes its output."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("covertly ")]
    return [(words[:-2], words[-1]) if ">" in words else (words, None) for words in found]


def with_examples():
    """Fitting compiles, so of the pages that fit, only the README is in the default run."""
    for page in PAGES:
        if code := "".join(blocks(page, "python")):
            slow = "cv.fit(" in code and page.name != "README.md"
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] * slow)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_run_without_warnings(page):
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    assert "cv" in names


@pytest.mark.slow
def test_the_planning_example_runs_with_fewer_data_sets(monkeypatch):
    recover, power = cv.recover, cv.power
    monkeypatch.setattr(cv, "recover", lambda *given, **named: recover(*given, **named | {"datasets": 5}))
    monkeypatch.setattr(cv, "power", lambda *given, **named: power(*given, **named | {"datasets": 1}))
    names = {}
    exec(blocks(ROOT / "docs" / "planning.md", "py")[0], names)
    assert names["study"].table["dataset"].nunique() == 5


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_use_options_that_exist(page):
    for arguments, _ in commands(page):
        assert cli._parser().parse_args(arguments).command == arguments[0]


@pytest.mark.slow
def test_the_example_of_the_commands_finds_the_limit(run):
    page = ROOT / "docs" / "commands.md"
    Path("design.csv").write_text(blocks(page, "text")[0])
    for arguments, output in commands(page):
        status, table, messages = run(*arguments)
        assert status == 0, messages
        if output:
            table.to_csv(output, index=False)
    assert messages.startswith("limited predicts")


def test_every_public_name_and_model_is_in_the_manual():
    api, listed = ((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "commands.md"))
    assert [name for name in cv.__all__ if not re.search(rf":: covertly\.{name}\b", api)] == []
    ours = [name for name, model in observers.base.MODELS.items() if model.__module__.startswith("covertly.")]
    assert ours
    assert [name for name in ours if f"`{name}`" not in listed.replace("-", "")] == []


def test_the_pictures_show_the_arrows_of_the_graphs():
    script = runpy.run_path(str(ROOT / "docs" / "draw.py"))
    for name, graph in script["graphs"]().items():
        picture = html.unescape((ROOT / "docs" / "pictures" / f"{name}.svg").read_text("utf-8"))
        arrows = set(re.findall(r"(\w+) -> (\w+)", script["drawing"](graph).source))
        assert arrows
        assert set(re.findall(r"<title>(\w+)->(\w+)</title>", picture)) == arrows, "run `make pictures`"


def test_the_citation_is_of_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
