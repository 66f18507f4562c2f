"""A search observer in each task. Every other part is an argument."""

from typing import Any

import numpy as np
import pandas as pd

from covertly.models.errors import InputError, check_seed, unknown, whole_number
from covertly.models.search import measures, tasks
from covertly.models.search.model import SearchModel


class _OneDisplay(SearchModel):
    def posterior(
        self,
        design: pd.DataFrame,
        observations: Any,
        method: str = "enumeration",
        *,
        draws: int = 20_000,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The observer's belief in each display (equation 1), with a row for each row of the design.

        Args:
            design: The set size, cue and so on of each trial. Where the target was plays no part.
            observations: What was observed, as trials by places, in the units of `signal`.
            method: "enumeration" sums over the displays. "mcmc" samples the graph's display node.
            draws: How many draws MCMC takes.
            seed: The seed of those draws.
        """
        from covertly.models.search.draws import enumerate_posterior, sample_posterior

        if self.parts.observer.target.features > 1:
            raise InputError("posterior takes one observation of each item. For several features, use generative.")
        table = self.usable_design(design)
        blind = {} if {"target_location", "target_present"} & set(table) else {"target_location": 1}
        rows = self.read(table.assign(**blind), responses=False)
        real = np.arange(rows["set_size"].max()) < rows["set_size"].to_numpy()[:, None]
        seen = np.array(observations, float, ndmin=2)
        if seen.shape != real.shape or not np.isfinite(seen[real]).all():
            raise InputError(
                f"observations must be {real.shape[0]} trials by {real.shape[1]} places, with a number for each item."
            )
        model, seen = self._graph(rows, self.values()), np.where(real, seen / (self.parts.radian or 1), 0.0)
        if method == "enumeration":
            belief = enumerate_posterior(model, rows, seen)
        elif method == "mcmc":
            belief = sample_posterior(model, rows, seen, whole_number("draws", draws, 1, 10**7), check_seed(seed))
        else:
            raise unknown("method", method, ["enumeration", "mcmc"])
        names = ["absent", *(f"place_{n}" for n in range(1, real.shape[1] + 1))]
        return pd.DataFrame(belief, table.index, names).drop(columns=[] if self.task.may_be_absent else "absent")


class _Detecting(_OneDisplay):
    roc_parameter = "criterion"

    def roc(self, design: pd.DataFrame) -> pd.DataFrame:
        """For each condition, hit and false-alarm rates as `criterion` runs from strict to lax."""
        return measures.roc(self._prepare, self._conditions(design), self.values())

    def auc(self, design: pd.DataFrame) -> pd.DataFrame:
        """For each condition, the area under its ROC curve."""
        return measures.auc(self.roc(design))


class YesNo(_Detecting):
    """Was there a target? Vincent (2015), Figure 4 and sections 2.1 to 2.4; with one item, equations 2 and 3.

    By `rule="optimal"` the answer is yes when the log odds of any target pass `criterion`. By
    `rule="map"` it is when those of the most probable place do, as in the paper's Figure 7.
    """

    task = tasks.Detection()
    title = "yes/no detection"


class Ratings(_Detecting):
    """How sure are you that there was a target, from 1 to `levels`? For ROC curves: Vincent (2015), section 3.1.2.

    The decision variable is that of yes/no (equation 1). `criterion` divides the upper ratings from the lower, and
    `gap_2`, `gap_3` and so on are the widths of the ratings in between the ends.
    """

    task = tasks.Rating()
    title = "detection with confidence ratings"
    own_choices = (("levels", ("unset", *map(str, range(2, tasks.MOST_RATINGS + 1)))),)

    def _task(self) -> tasks.Task:
        if self.options["levels"] == "unset":
            raise InputError("Say how many ratings the scale has, as in levels=6.")
        return tasks.Rating(int(self.options["levels"]))


class Localisation(_OneDisplay):
    """Where was the target? Vincent (2015), Figure 4 and sections 2.1, 2.2 and 2.5.

    The answer is the most probable place, so the rules `optimal` and `map` are the same.
    """

    task = tasks.Localising()
    title = "localisation"


class AbsentOrWhere(_OneDisplay):
    """Was there a target, and if so where? Vincent (2015), equation 1 and section 2.2.

    The answer is the most probable place if its log odds against no target pass `criterion`, and otherwise 0.
    """

    task = tasks.LocalisingIfPresent()
    title = "detection and localisation"


class TwoInterval(SearchModel):
    """Which of two displays held the target? Vincent (2015), section 3.1.1, with equation 1 summed over each.

    `set_size` counts the items of one display. The answer is 1 when its log odds against 2 pass `criterion`.
    """

    task = tasks.IntervalChoice()
    title = "two-interval choice"


class Identification(SearchModel):
    """Which of two targets was it? Vincent (2015), section 3.1.1, with equation 1 summed over each one's places.

    Target 1 is `signal` above the distractors, and target 2 as far below. The answer is 1 when its log odds
    against 2 pass `criterion`.
    """

    task = tasks.IdentityChoice()
    title = "identification"
