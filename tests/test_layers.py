"""Imports run downwards only."""

import ast
from pathlib import Path

import pytest

LAYERS = ["inference", "models", "fitting"]


def imported(folder):
    """Our own modules and names that a folder imports, as their parts after `covertly`."""
    found = set()
    for path in (Path(__file__).parents[1] / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                found |= {".".join(filter(None, [getattr(node, "module", ""), alias.name])) for alias in node.names}
    return [[*name.split("."), "", ""][1:] for name in found if name.split(".")[0] == "covertly"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    ours = {parts[0] for parts in imported(layer)}
    assert layer in ours
    assert ours <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize(
    ("folder", "unknown"),
    [
        ("fitting", {"search", "kernels", "general", "load"}),
        ("models/load", {"search", "kernels", "general"}),
        ("inference/load", {"search", "kernels", "general"}),
        ("models/search", {"load"}),
        ("inference/search", {"kernels", "general", "load"}),
    ],
)
def test_fitting_knows_no_model_and_no_family_knows_another(folder, unknown):
    ours = {parts[1] for parts in imported(folder)}
    assert ours
    assert not ours & unknown
