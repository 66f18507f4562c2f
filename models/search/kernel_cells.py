"""The four paradigms of Vincent (2015) with normal noise, which have kernels of their own: exact far into the tails."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from covertly.inference.entries import Entry
from covertly.inference.kernels import answers, points, rules, tables
from covertly.inference.kernels.answers import REFERENCE, UNUSED
from covertly.inference.search import decisions, noise
from covertly.inference.search.percepts import TARGETS
from covertly.models.columns import distinct
from covertly.models.likelihood import Values
from covertly.models.search import beliefs, encodings, items
from covertly.models.search.cells import Cells
from covertly.models.search.parts import Parts
from covertly.models.search.tasks import Detection, Localising

_DETECTION: dict[Any, Entry] = {decisions.log_sum: rules.OPTIMAL_DETECTION, decisions.maximum: rules.MAP_DETECTION}


class KernelCells(Cells):
    @staticmethod
    def covers(parts: Parts, rows: pd.DataFrame, fixed: Values) -> bool:
        observer = parts.observer
        return (
            type(parts.task) in (Detection, Localising)
            and (observer.noise, observer.target) == (noise.Normal(), TARGETS["feature"])
            and observer.rule.score is decisions.log_weight
            and observer.rule.pool in _DETECTION
            and observer.rule.in_log_odds
            and (fixed.get("enhancement"), fixed.get("decision_noise")) == (1, 0)
            and not (items.uneven(rows) or set(items.SPREADS) & set(rows))
        )

    def _prepare(self, conditions: pd.DataFrame) -> None:
        detection, fixed = self.task.may_be_absent, self.fixed
        self.kernel = _DETECTION[self.parts.observer.rule.pool] if detection else rules.LOCALISATION
        self.structure = self.kernel.name

        # A cue that is always or never right stays so under any weighting, but not under b.
        cue_pin = np.where(conditions["cue_location"] > 0, tables.FREE, 0.0)
        if not beliefs.doubts_instructions(fixed):
            certainty = self.facts(self.data)["certainty"]
            cue_pin = np.where(certainty == 0, cue_pin, np.sign(certainty) * points.CERTAIN)
        log_ratio = math.log(fixed["sigma_ratio"]) if "sigma_ratio" in fixed else tables.FREE
        layout, make = (
            self.arranged.layout[self.condition_rows],
            points.detection_table if detection else points.localisation_table,
        )
        table, examples = distinct(layout, cue_pin)
        needed = [make(_pack(self.arranged.layouts[layout[n]]), cue_pin[n], log_ratio) for n in examples]
        if self.interpolated and fixed.get("lapse", 1.0) >= 1000 * tables.NEGLIGIBLE:
            needed = [each._replace(floor=tables.NEGLIGIBLE) for each in needed]

        condition = self.condition[self.cell_rows]
        outputs = np.array([self._outputs(cell) for cell in self.kind_cells])[self.kind]
        self.data |= {
            "tables": tables.describe(self.kernel, needed, self.interpolated),
            "cells": np.column_stack([condition, table[condition], outputs]),
        }

    def _outputs(self, cell: int) -> np.ndarray:
        """Which of the kernel's outputs holds each answer's log weight."""
        target, groups = self.target[cell], len(self.arranged.layouts[self.layout[cell]])
        if self.task.may_be_absent:
            return np.array([target + 1, REFERENCE])
        possible = self.data["guesses"][cell] > 0
        distractors = np.arange(len(possible) - 1) + (groups + 1) * self.pooled[cell]
        return np.where(possible, target * (groups + 2) + np.r_[groups, distractors], UNUSED)

    def _attentive(self, xp: Any, values: Values, data: Mapping[str, Any]) -> Any:
        log_d_prime = -encodings.log_relative_noise(xp, values, data)
        log_ratio = xp.log(values["sigma_ratio"]) + xp.zeros_like(log_d_prime)
        cue_log_odds = beliefs.cue_log_odds(xp, values, data)
        if self.task.may_be_absent:
            threshold = values["criterion"] - beliefs.worth(xp, values, data)
            point = points.detection_point(log_d_prime, log_ratio, cue_log_odds, threshold)
        else:
            point = points.localisation_point(log_d_prime, log_ratio, cue_log_odds - data["chance"])
        given = xp.stack(point, axis=1), data["tables"], data["cells"]
        if xp is np:
            return answers.probabilities(self.kernel, *given)
        from covertly.inference.kernels.ops import Answers

        return Answers(self.kernel)(*given)[0]

    def load_code(self) -> None:
        self.kernel.load()
        answers.ENTRY.load()


def _pack(layout: np.ndarray) -> np.ndarray:
    cued = int(layout["cued"][0])
    return points.layout(layout["log_share"][cued:], layout["size"][cued:], bool(cued))
