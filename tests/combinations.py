"""An observer and a design for each part, with the parameters that a fit should recover."""

from typing import NamedTuple

import pandas as pd

import covertly as cv


class Case(NamedTuple):
    observer: cv.Model
    design: pd.DataFrame
    free: tuple[str, ...]

    @property
    def to_fit(self):
        """Every other parameter stays at its true value."""
        held = {name: self.observer.fixed[name] for name in self.observer.freed_by_default(self.rows)}
        return self.observer.replace(**held | dict.fromkeys(self.free, "free"))

    @property
    def rows(self):
        return self.observer.read(self.observer.usable_design(self.design), responses=False)


def with_stimuli(observer, design, trials):
    """Some displays that the design might give, each with its own stimuli."""
    return observer.simulate(design, trials, seed=0).drop(columns=["participant", "response", "correct"])


def placed(design, **columns):
    """The target at each place in turn."""
    size = design["set_size"].max()
    rows = design.merge(pd.DataFrame({"target_location": range(1, size + 1)}), how="cross")
    return rows.assign(target_location=rows["target_location"] * rows["target_present"], **columns)


def in_sequence(design, trials=400):
    return design.sample(trials, replace=True, weights="weight", random_state=0).drop(columns="weight")


SIZES = cv.design(set_size=[2, 6], signal=[1, 2])
CUED = cv.design(set_size=3, cue_validity=[None, 0.8], signal=[1, 2])
TWO_CUES = cv.design(set_size=2, cue_validity=[None, 0.5, 0.8], signal=1.5)
JITTER = cv.design(set_size=3, signal=2, distractor_sd=[0, 1.5], target_sd=[0, 0.7])
CORRELATED = cv.design(set_size=4, target_value=0, signal=0, distractor_sd=15, distractor_correlation=[0, 0.6, 1])
CIRCLE = cv.design(set_size=[2, 4], target_value=[-60.0, 85.0], distractor_sd="uniform")
RELIABILITY = placed(cv.design(3, signal=1.5), reliability_1=4, reliability_2=1, reliability_3=0.25)
ECCENTRICITY = placed(cv.design(4, signal=2), **{f"eccentricity_{n}": e for n, e in enumerate([0, 5, 5, 12], 1)})
PAYOFFS = cv.design(set_size=2, prevalence=[0.2, 0.5, 0.7], payoff_hit=[1, 4], payoff_false_alarm=-0.5)
ORIENTATIONS = {"noise": "von_mises", "period": 180}
GAPS = {"gap_2": 0.9, "gap_3": 0.5, "gap_4": 1.2}

CASES = {
    "two intervals": Case(
        cv.TwoInterval(sigma=0.9, criterion=0.3, b=0.4), CUED.assign(target_interval=2), ("sigma", "b")
    ),
    "identification": Case(
        cv.Identification(sigma=1.4, criterion=-0.3, cue_bias=-0.6),
        cv.design(set_size=3, cue_validity=[None, 0.8], target_identity=[1, 2]),
        ("sigma", "criterion", "cue_bias"),
    ),
    "absent or where": Case(
        cv.AbsentOrWhere(sigma=0.8, criterion=-0.5, cue_bias=0.4, lapse=0.05),
        CUED,
        ("sigma", "criterion", "cue_bias", "lapse"),
    ),
    "ratings": Case(
        cv.Ratings(levels=5, sigma=1.1, sigma_ratio=1.4, criterion=0.2, **GAPS),
        SIZES,
        ("sigma", "sigma_ratio", "criterion", *GAPS),
    ),
    "oddity": Case(cv.YesNo(target="oddity", sigma=0.6, criterion=0.2), SIZES, ("sigma", "criterion")),
    "oddity, where": Case(cv.Localisation(target="oddity", sigma=0.7), cv.design([3, 5], signal=[1, 2]), ("sigma",)),
    "conjunction": Case(cv.TwoInterval(target="conjunction", sigma=0.7, noise_2=1.5), SIZES, ("sigma",)),
    "disjunction": Case(
        cv.YesNo(target="disjunction", rule="max", sigma=1.2, criterion=0.3), SIZES, ("sigma", "criterion")
    ),
    "triple conjunction": Case(cv.Localisation(target="triple_conjunction", sigma=1.1, noise_3=0.7), SIZES, ("sigma",)),
    "hard triple conjunction": Case(cv.YesNo(target="hard_triple_conjunction", sigma=0.5), SIZES, ("sigma",)),
    "external noise": Case(cv.YesNo(sigma=0.8, criterion=0.3, stimuli="ignored"), JITTER, ("sigma", "criterion")),
    "correlated": Case(cv.YesNo(sigma=4, criterion=0.2, stimuli="ignored"), CORRELATED, ("sigma", "criterion")),
    "stimuli": Case(
        shown := cv.YesNo(sigma=0.8, criterion=0.3, sigma_ratio=1.2),
        with_stimuli(shown, JITTER, 30),
        ("sigma", "criterion"),
    ),
    "correlated stimuli": Case(
        shown := cv.YesNo(sigma=4, criterion=0.2), with_stimuli(shown, CORRELATED, 30), ("sigma", "criterion")
    ),
    "von Mises": Case(
        cv.YesNo(sigma=15, criterion=-0.2, stimuli="ignored", **ORIENTATIONS),
        cv.design(set_size=3, signal=[20, 45], distractor_sd=[0, 20]),
        ("sigma", "criterion"),
    ),
    "von Mises stimuli": Case(
        shown := cv.YesNo(sigma=18, criterion=0.2, **ORIENTATIONS),
        with_stimuli(shown, CIRCLE, 30),
        ("sigma", "criterion"),
    ),
    "von Mises stimuli, where": Case(
        shown := cv.Localisation(sigma=18, **ORIENTATIONS), with_stimuli(shown, CIRCLE, 30), ("sigma",)
    ),
    "Student's t": Case(
        cv.Localisation(noise="student_t", sigma=0.7, degrees_of_freedom=2.5),
        cv.design(set_size=4, signal=[0.7, 2, 5]),
        ("sigma", "degrees_of_freedom"),
    ),
    "Student's t, external noise": Case(cv.YesNo(noise="student_t", sigma=0.6, stimuli="ignored"), JITTER, ("sigma",)),
    "reliability by trial": Case(
        cv.YesNo(sigma=0.9, reliability_power=0.8),
        cv.design(2, reliability=[0.5, 1, 3]),
        ("sigma", "reliability_power"),
    ),
    "reliability by item": Case(
        cv.YesNo(sigma=0.9, reliability_power=0.3), RELIABILITY, ("sigma", "reliability_power")
    ),
    "eccentricity": Case(
        cv.AbsentOrWhere(sigma=0.7, falloff=1.2, falloff_power=1.5), ECCENTRICITY, ("sigma", "falloff", "falloff_power")
    ),
    "enhancement": Case(
        cv.YesNo(sigma=1, enhancement=1.6, cue_bias=0, cue_slope=0), TWO_CUES, ("sigma", "enhancement")
    ),
    "fixed pool": Case(cv.Localisation(sigma=1, enhancement=1.8, resources="fixed"), CUED, ("sigma", "enhancement")),
    "learnt validity": Case(
        cv.Localisation(sigma=1, learns="validity", prior_weight=30),
        in_sequence(cv.design(4, 0.8).query("target_present == 1"), 120),
        ("sigma", "prior_weight"),
    ),
    "sequential effects": Case(
        cv.YesNo(sigma=0.8, learns="prevalence", prior_weight=3, memory=4),
        in_sequence(cv.design(2), 120),
        ("sigma", "prior_weight", "memory"),
    ),
    "learner in two intervals": Case(
        cv.TwoInterval(sigma=0.8, learns="both", prior_weight=3, memory=6),
        in_sequence(cv.design(2, 0.8, target_interval=[1, 2]).query("target_present == 1"), 40),
        ("sigma", "prior_weight"),
    ),
    "prevalence and payoffs": Case(
        cv.YesNo(sigma=0.7, prevalence_slope=0.6, payoff_slope=0.4),
        PAYOFFS,
        ("sigma", "prevalence_slope", "payoff_slope"),
    ),
    "max": Case(cv.YesNo(rule="max", sigma=0.7, criterion=0.3, prevalence_slope=0.7), PAYOFFS, ("sigma", "criterion")),
    "max, two intervals": Case(cv.TwoInterval(rule="max", sigma=0.9), SIZES, ("sigma",)),
    "max, identification": Case(cv.Identification(rule="max", sigma=0.9), SIZES, ("sigma",)),
    "max, absent or where": Case(cv.AbsentOrWhere(rule="max", sigma=0.9, criterion=0.2), SIZES, ("sigma", "criterion")),
    "differences": Case(cv.TwoInterval(rule="differences", sigma=0.7), SIZES, ("sigma",)),
    "differences, yes/no": Case(cv.YesNo(rule="differences", sigma=0.5, criterion=-0.2), SIZES, ("sigma", "criterion")),
    "linear": Case(
        cv.YesNo(rule="linear", sigma=0.8, cue_bias=0.5, criterion=0.2), TWO_CUES, ("sigma", "cue_bias", "criterion")
    ),
    "serial": Case(cv.TwoInterval(rule="serial", sigma=0.6, inspected=2.6), SIZES, ("sigma", "inspected")),
    "serial, cued": Case(cv.Localisation(rule="serial", sigma=0.6, inspected=1.5), CUED, ("sigma", "inspected")),
    "decision noise": Case(cv.YesNo(sigma=0.6, decision_noise=0.7), SIZES, ("sigma", "decision_noise")),
    "decision noise, where": Case(cv.AbsentOrWhere(sigma=0.7, decision_noise=0.5), CUED, ("sigma", "decision_noise")),
    "matching": Case(cv.Identification(rule="matching", sigma=1.1), CUED, ("sigma",)),
}
