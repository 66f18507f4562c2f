"""The conditions into which a predictive check sorts search and cueing trials."""

import numpy as np
import pandas as pd

from covertly.models.search import arrangements, history, items
from covertly.models.search.parts import Parts

_RECENT = 4  # trials


def factors(parts: Parts, trials: pd.DataFrame, forgets: bool) -> pd.DataFrame:
    """Whatever varies, the most varied first, and then the kind of display."""
    absent, uncued = trials["target_location"] == 0, trials["cue_location"] == 0
    alone = "present" if parts.task.may_be_absent and uncued.all() else "uncued"
    kinds = ["absent", alone, "valid", "invalid"]
    display = pd.Categorical.from_codes(np.select([absent, uncued, trials["cue_valid"]], [0, 1, 2], 3), kinds)

    names = ["cue_validity", "set_size", "prevalence", "payoff_ratio", "reliability", *items.SPREADS]
    stated = trials[[name for name in names if name in trials]].assign(signal=trials["signal"].abs())
    is_target = trials["target_location"].to_numpy()[:, None] == np.arange(1, trials["set_size"].max() + 1)
    for stem, values in arrangements.by_place(trials).items() if items.uneven(trials) else ():
        if f"{stem}_1" in trials:
            stated[f"target_{stem}"] = np.where(absent, np.nan, (values * is_target).sum(axis=1)).round(2)
    if "stimulus_1" in trials:
        distances = np.where(is_target, np.nan, abs(items.from_target(parts, trials))[:, : is_target.shape[1]])
        stated["nearest_distractor"] = np.fmin.reduce(distances, axis=1)
    for name in parts.learns:
        event = "valid" if name == "validity" else "first" if parts.task.variant else "present"
        if forgets:
            stated[f"{event}_in_last_{_RECENT}"] = history.recent(trials, name, _RECENT)
        else:
            stated["trials_seen"] = trials[f"{name}_seen"]
    variety = stated.nunique().sort_values(ascending=False, kind="stable")
    return stated[variety.index[variety > 1].tolist() or ["set_size"]].assign(display=display)
