"""The models as users meet them: each description from `models`, joined to the layers above it."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from covertly.models import base
from covertly.models.errors import unknown
from covertly.models.load import model as load
from covertly.models.search import paradigms

if TYPE_CHECKING:
    from covertly.explore import Explorer


class Model(base.Model):
    """An observer in a task. Each parameter is a number, "free", a prior or a formula."""

    def to_pymc(self, trials: pd.DataFrame) -> Any:
        """The `pm.Model` that `covertly.fit` samples: this model with the unseen observations integrated out."""
        from covertly.fitting.problem import Problem
        from covertly.fitting.sampling import graph

        return graph.build(Problem(self, trials))

    def explore(self, design: pd.DataFrame, x: str | None = None, **ranges: tuple[float, float]) -> "Explorer":
        """Sliders that redraw the predictions as they move, in a Jupyter notebook. They need the `explore` extra.

        There is one for each parameter that you set, and for each that a fit would free.

        Args:
            design: A table of display types.
            x: The column along the x axis. The default is the one with the most values.
            **ranges: The ends of a slider, as in `capacity=(0, 1)`. This adds the slider if there was none.
        """
        from covertly.explore import Explorer

        return Explorer(self, design, x, ranges)


class YesNo(paradigms.YesNo, Model):
    __doc__ = paradigms.YesNo.__doc__
    name = "yesno"


class Localisation(paradigms.Localisation, Model):
    __doc__ = paradigms.Localisation.__doc__
    name = "localisation"


class TwoInterval(paradigms.TwoInterval, Model):
    __doc__ = paradigms.TwoInterval.__doc__
    name = "twointerval"


class Identification(paradigms.Identification, Model):
    __doc__ = paradigms.Identification.__doc__
    name = "identification"


class AbsentOrWhere(paradigms.AbsentOrWhere, Model):
    __doc__ = paradigms.AbsentOrWhere.__doc__
    name = "absentorwhere"


class Ratings(paradigms.Ratings, Model):
    __doc__ = paradigms.Ratings.__doc__
    name = "ratings"


class _Sequential(load.SequentialModel, Model):
    def explore(
        self, design: pd.DataFrame | None = None, x: str | None = None, **ranges: tuple[float, float]
    ) -> "Explorer":
        """Sliders over simulated trials, by default of Table 1. See `covertly.Model.explore` for the arguments."""
        return super().explore(self.design() if design is None else design, x, **ranges)

    def plot_posterior(self, design: pd.DataFrame | None = None, observations: Any = None, **options: Any) -> Any:
        """Draw `posterior` step by step, with a panel for each of the first 18 rows."""
        from covertly import plots

        return plots.beliefs(
            self.posterior(design, observations, **options), self.values()["threshold"], plots.displayed()
        )


class Load(load.Load, _Sequential):
    __doc__ = load.Load.__doc__
    name = "load"


class Flanker(load.Flanker, _Sequential):
    __doc__ = load.Flanker.__doc__
    name = "flanker"


def model_named(name: str, arguments: Mapping[str, object]) -> base.Model:
    """The model that the command line calls by this name."""
    spelt = re.sub(r"[/\-_\s]", "", name).lower().replace("ization", "isation")
    if spelt not in base.MODELS:
        raise unknown("model", name, base.MODELS)
    return base.MODELS[spelt](**arguments)
