"""A table of trials, checked for one model."""

import re

import numpy as np
import pandas as pd

from covertly.fitting.reading.spellings import spelt
from covertly.models import columns
from covertly.models.base import Model
from covertly.models.designs import MOST_PARTICIPANTS
from covertly.models.errors import InputError

GROUP = "group"
"""The label of the typical participant, and of the only one if the table names none."""

NOTES = "notes"
"""Where in a table's `attrs` the reader says what it changed and left out."""

_OTHER_WORDS = r"(subj(ect)?|sub|sbj|participant|observer|pp|ppt|person)_?(id|nr|no|num|number|code|name)?|p?id|sid"


class Trials:
    """The answered trials, both as they were given (`table`) and in the model's form (`rows`)."""

    def __init__(self, model: Model, table: pd.DataFrame) -> None:
        self.given = columns.standard_table(table)
        self.notes: list[str] = list(table.attrs.get(NOTES, []))
        codes, labels = _participants(self.given)
        rows = model.read(self.given, responses=True)
        usable = (rows["answered"] & (rows["count"] > 0)).to_numpy()
        late = usable & np.asarray(rows.get("late", False))
        if not (usable & ~late).any():
            raise InputError("No trial in the table has an answer.")
        missed = np.bincount(codes, rows["count"] * ~rows["answered"], len(labels)).astype(np.int64)
        self.unanswered = pd.Series(missed, labels)[missed > 0]
        """How many trials were left out, for each participant who has any."""
        kept = slice(None) if usable.all() else usable
        self.table, self.rows = self.given[kept], rows[kept].reset_index(drop=True)
        answering = np.bincount(codes[kept], minlength=len(labels)) > 0
        self.participant = pd.Series(labels.array.take(codes[kept]))
        self.participants: list[str] = labels[answering].tolist()
        self.person = (np.cumsum(answering) - 1)[codes[kept]]
        """Each row's position in `participants`."""
        self._silent, self._late = labels[~answering].tolist(), rows["count"][late].sum()

    def describe(self) -> list[str]:
        """What was read, and what was left out."""
        people, answered = len(self.participants), self.rows["count"].sum() - self._late
        late = f", and {self._late:,} that missed their deadline," * bool(self._late)
        lines = [f"Read {answered:,} answered trials{late} from {people} participant{'s' * (people > 1)}."]
        if self.unanswered.any():
            each = ", ".join(f"{label}: {count:,}" for label, count in self.unanswered.items())
            by_person = f" ({each})" * (list(self.unanswered.index) != [GROUP])
            lines.append(f"Left out {self.unanswered.sum():,} unanswered trials{by_person}.")
        if self._silent:
            lines.append(f"Left out these participants, who have no answered trial: {columns.listed(self._silent)}.")
        return lines + self.notes


def counted(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """One row, with a `count`, for trials that are alike in every column that the model or its formulas may read."""
    named = {*model.columns, "participant", *re.findall(r"\w+", " ".join(map(str, model.arguments.values())).lower())}
    read = table.columns.isin(named) | table.columns.str.fullmatch(r"\w+_\d+")
    if "count" in {*table, *named} or not read.any() or ("participant" not in table and participant_like(table).size):
        return table
    columns.refuse_misspelt(table, ["count"])  # the count added here would hide it from the model
    kind, examples = columns.distinct(*(values for _, values in table.loc[:, read].items()))
    return table.iloc[examples].assign(count=np.bincount(kind))


def participant_like(table: pd.DataFrame) -> pd.DataFrame:
    """The columns whose names are other words for participant."""
    return table.loc[:, [bool(re.fullmatch(_OTHER_WORDS, name)) for name in table.columns]]


def _natural_order(label: str) -> tuple[int, str]:
    return len(label) * label.isdigit(), label


def _participants(table: pd.DataFrame) -> tuple[columns.Integers, pd.Index]:
    """The labels in their natural order, and each row's position among them."""
    if "participant" not in table:
        for name, values in participant_like(table).items():
            if 1 < values.nunique() < len(table):
                raise InputError(
                    f"The table has no column 'participant', so everyone would be fitted as one person. If {name!r} "
                    f"names the participants, say so (--column participant={name}). If not, add a participant column."
                )
        return np.zeros(len(table), np.int64), pd.Index([GROUP])
    codes, levels = pd.factorize(columns.column(table, "participant"))
    if len(levels) > MOST_PARTICIPANTS:
        raise InputError(f"The table has {len(levels):,} participants, but the limit is {MOST_PARTICIPANTS:,}.")
    names = pd.Series([*map(spelt, levels), ""])
    cure = "To take it from the files' names, give --file-names '{participant}'."
    columns.refuse(table, (names == "").to_numpy()[codes], "participant", "every row needs one", cure)
    if len(levels) > 1:
        reserved = (names == GROUP).to_numpy()[codes]
        columns.refuse(table, reserved, "participant", "that label stands for the typical participant. Choose another")
    spellings = names.groupby(names.map(columns.folded)).transform("first")
    allowed = "other rows have the same label in another letter case or spacing. Spell one person one way"
    columns.refuse(table, np.asarray(names != spellings)[codes], "participant", allowed)
    labels = pd.Index(sorted(set(names) - {""}, key=_natural_order))
    return labels.get_indexer(names)[codes], labels
