"""What a user must hear before trusting a fit of choices and reaction times."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from covertly.inference.load.emulators import RANGES
from covertly.inference.load.fields import DISTRACTORS, LOADS
from covertly.models.columns import name_people
from covertly.models.designs import label
from covertly.models.likelihood import Values
from covertly.models.load.reactions import SLOWEST_IN_MEAN, Reactions, take

_AUDIT_TRIALS, _AUDIT_CELLS = 100_000, 100
_NOISE = 1.95 / _AUDIT_TRIALS**0.5  # a perfect emulator passes this distance once in a thousand cells
_EDGE = 0.1  # of the range. A wide posterior that presses against an end has its mean some way inside.
_COMB = 0.6


def against_simulator(likelihood: Reactions, values: Values) -> tuple[list[str], list[str]]:
    """An error matters once it rivals the data's own noise, so a cell with more trials is allowed less."""
    total, rng = len(likelihood.counts), np.random.default_rng(0)
    cells = np.sort(rng.permutation(total)[:_AUDIT_CELLS])
    distance = np.array([likelihood.distance(values, cell, _AUDIT_TRIALS, rng) for cell in cells])
    allowed = np.clip(0.5 / np.sqrt(likelihood.counts[cells]), 0.005, 0.02) + _NOISE
    if (distance <= allowed).all():
        return [], [
            f"The likelihood is emulated. At the fitted values, in {len(cells)} of {total:,} cells, its largest KS "
            f"distance from {_AUDIT_TRIALS:,} exactly simulated trials is {distance.max():.3f}. Chance alone can give "
            f"{_NOISE:.3f}."
        ]
    worst = int(np.argmax(distance - allowed))
    row, own = likelihood.cells.iloc[cells[worst]], take(values, likelihood.condition_of_cell[cells[worst]])
    where: dict[str, object] = {"load": LOADS[row["load"]], "distractor": DISTRACTORS[row["distractor"]]}
    where |= {name: float(f"{own[name]:.3g}") for name in RANGES if name in own}
    return [
        f"The emulated likelihood disagrees with the exact simulator at the fitted values: the KS distance is "
        f"{distance[worst]:.3f} (it should be at most {allowed[worst]:.3f}) where {label(where)}. Rebuild the "
        "emulators with more settings and updates."
    ], []


def at_edges(values: Values, free: Mapping[str, tuple[float, float]]) -> list[str]:
    """`free` gives the range of each estimated parameter. An end at or next to 0 shuts nothing out."""
    notes = []
    for name, (least, most) in free.items():
        # A threshold acts through its odds, and the others that cannot be 0 through their ratios.
        ends = np.r_[least, most, np.ravel(values[name])]
        ends = np.log(ends / (1 - ends)) if name == "threshold" else np.log(ends) if least else ends
        position = (ends[2:] - ends[0]) / (ends[1] - ends[0])
        for edge, near in ((least, position < _EDGE), (most, position > 1 - _EDGE)):
            if edge > 0.001 and near.any():
                notes.append(
                    f"{name} is near the edge of the range that can be fitted, {edge:g}, in {near.sum():,} of the "
                    f"{len(near):,} fitted conditions. Its true value may lie beyond, which would bias the other "
                    "estimates too." + " A different step moves sigma." * (name == "sigma")
                )
    if np.any(values["non_decision_sd"] < _COMB * values["step"]):
        notes.append(
            f"non_decision_sd is under {_COMB:g} of a step, so the density of times has a peak at every step, and the "
            "posterior may have several too. Set a shorter step."
        )
    return notes


def about_trials(trials: pd.DataFrame, participant: pd.Series, has_loads: bool, blocked: bool) -> list[str]:
    notes, count = [], trials["count"]
    if has_loads and not blocked and (trials["crowding"] | trials["fading"]).any():
        notes.append("Loads are taken to be mixed from trial to trial. If each had its own blocks, set blocked=true.")
    if late := count[trials["late"]].sum():
        notes.append(f"{late:,} trials had no answer by their deadline, and are fitted as responses later than it.")
    if odd := count[(trials["rt"] < 0.1) | (trials["rt"] > SLOWEST_IN_MEAN)].sum():
        notes.append(
            f"{odd:,} answers took under 0.1 s or over {SLOWEST_IN_MEAN:g} s. They are kept, as likely contaminants."
        )
    answers, right = ((count * each).groupby(participant).sum() for each in (trials["rt"].notna(), trials["correct"]))
    if (poor := right < 0.6 * answers).any():
        notes.append(
            f"{name_people(poor.index[poor])}: under 60% correct, which this observer can hardly be. Check how "
            "answers are coded."
        )
    return notes
