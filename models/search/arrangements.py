"""Sort each display's places into groups that the observer treats alike, so that each is computed once."""

import numpy as np
import pandas as pd

from covertly.inference.numbers import TINY
from covertly.inference.search.observer import NEVER
from covertly.models.columns import Floats, Integers, distinct, numbered
from covertly.models.errors import InputError
from covertly.models.search.displays import stated_priors

MOST_ARRANGEMENTS = 20_000

LAYOUT = np.dtype([(name, float) for name in ("cued", "log_share", "reliability", "eccentricity", "size")])
"""A *layout* has one of these for each group, the cued first. A share is of the prior that the cue leaves."""


class Arrangements:
    """The distinct arrangements of cue, priors and noise among some rows. With stimuli, no two places are alike."""

    def __init__(self, rows: pd.DataFrame) -> None:
        names = [name for stem in ("prior", "reliability", "eccentricity") for name in numbered(rows, stem)]
        self._of_row, first = distinct(*(rows[name] for name in ["set_size", "cue_location", *names]))
        if len(first) > MOST_ARRANGEMENTS:
            raise InputError(
                f"The table has {len(first):,} distinct spatial priors or patterns of reliability, but the limit is "
                f"{MOST_ARRANGEMENTS:,}."
            )
        examples = rows.iloc[first]
        shares = stated_priors(examples)
        cued = examples["cue_location"].to_numpy()[:, None] == np.arange(1, shares.shape[1] + 1)
        log_shares = np.where(shares > 0, np.log(shares + TINY), NEVER * ~cued).round(12)
        apart = np.arange(shares.shape[1]) * ("stimulus_1" in rows) + 0 * shares
        described = np.stack([~cued, log_shares, *by_place(examples).values(), apart], axis=-1)

        self._groups, layouts = np.full(shares.shape, -1), []
        for row, size in enumerate(examples["set_size"]):
            kinds, self._groups[row, :size], sizes = np.unique(
                described[row, :size], axis=0, return_inverse=True, return_counts=True
            )
            layouts.append(np.column_stack([1 - kinds[:, 0], kinds[:, 1:4], sizes]).view(LAYOUT)[:, 0])
        # Arrangements that differ only in which place is which share a layout.
        layout, first = distinct(np.array([each.tobytes() for each in layouts], object))
        self.layout, self.layouts = layout[self._of_row], [layouts[row] for row in first]
        """Each row's position in `layouts`."""

    @property
    def groups(self) -> Integers:
        """Rows by places, with -1 where there is no item."""
        return self._groups[self._of_row]

    def group_at(self, places: Integers) -> Integers:
        """The group of one place in each row, or -1 for place 0."""
        return np.where(places > 0, self._groups[self._of_row, places - 1], -1)


def by_place(rows: pd.DataFrame) -> dict[str, Floats]:
    """Rows by places, with harmless values where the table gives none."""
    found = {}
    for stem, neutral in {"reliability": 1.0, "eccentricity": 0.0}.items():
        found[stem] = np.full((len(rows), rows["set_size"].max()), neutral)
        given = rows[numbered(rows, stem)].fillna(neutral).to_numpy(float)[:, : found[stem].shape[1]]
        found[stem][:, : given.shape[1]] = given
    return found
