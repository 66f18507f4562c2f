"""Draw the manual's pictures afresh. `make pictures` runs this."""

import re
from contextlib import chdir
from pathlib import Path

import graphviz
import pymc as pm
from pymc.model_graph import ModelGraph

import covertly as cv

PICTURES = Path(__file__).parent / "pictures"


def graphs() -> dict[str, pm.Model]:
    design = cv.design(set_size=4, cue_validity=0.7)
    trials = cv.Localisation(sigma=1).simulate(design, repeats=20, participants=3, seed=1)
    return {
        "yesno": cv.YesNo(sigma=1, b=0.5).generative(design),
        "localisation": cv.Localisation(sigma=1).generative(cv.design(set_size=4)),
        "load": cv.Load().generative(),
        "fitted": cv.Localisation(lapse=0.01).to_pymc(trials),
    }


def drawing(model: pm.Model) -> graphviz.Digraph:
    """Without plates, which tangle the arrows, and without a fit's tables of constants."""
    picture = graphviz.Digraph(
        graph_attr={"ranksep": "0.35", "nodesep": "0.2"},
        node_attr={"fontname": "Helvetica", "fontsize": "11", "height": "0.3"},
        edge_attr={"arrowsize": "0.6", "color": "grey30"},
    )
    hidden = {node.name for node in model.data_vars if node.ndim or model.observed_RVs}
    for name, parents in ModelGraph(model).make_compute_graph().items():
        if name not in hidden:
            node = model[name]
            picture.node(
                name,
                shape="ellipse" if node in model.basic_RVs else "box",
                style="filled" if node in (*model.data_vars, *model.observed_RVs) else "",
            )
            picture.edges((parent, name) for parent in sorted(parents - hidden))
    return picture


if __name__ == "__main__":
    for name, graph in graphs().items():
        (PICTURES / f"{name}.svg").write_bytes(drawing(graph).pipe("svg"))
    readme = (PICTURES.parents[1] / "README.md").read_text("utf-8")
    with chdir(PICTURES):  # the example saves its own picture
        exec(re.findall(r"```python\n(.*?)```", readme, re.S)[0])
