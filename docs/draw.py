"""Draw the manual's pictures afresh. `make pictures` runs this."""

import re
from contextlib import chdir
from pathlib import Path

import pymc as pm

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


if __name__ == "__main__":
    for name, graph in graphs().items():
        nodes = [variable.name for variable in (*graph.basic_RVs, *graph.deterministics)]
        drawing = pm.model_to_graphviz(graph, var_names=nodes)
        (PICTURES / f"{name}.svg").write_bytes(drawing.pipe("svg"))
    readme = (PICTURES.parents[1] / "README.md").read_text("utf-8")
    with chdir(PICTURES):  # the example saves its own picture
        exec(re.findall(r"```python\n(.*?)```", readme, re.S)[0])
