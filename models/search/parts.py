"""The parts of a search observer, and which of them go together."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from covertly.inference.search import decisions
from covertly.inference.search.decisions import Observer, Rule
from covertly.inference.search.percepts import TARGETS
from covertly.models.errors import InputError
from covertly.models.parameters import LOG, Parameter, Priors, bounded_link
from covertly.models.search import encodings
from covertly.models.search.task import Task
from covertly.models.search.tasks import MOST_RATINGS

DECISION_NOISE = Parameter(
    "decision_noise",
    "scale of logistic noise added to the decision variable: with log odds, 1 is probability matching",
    LOG,
    default=0.0,
    limits=(0, 100),
    priors=Priors(centre=-0.7, width=0.75, effect=0.4, spread=0.3),
)
INSPECTED = Parameter(
    "inspected",
    "how many items a serial observer inspects, on average",
    bounded_link(1, 128),
    default=1.0,
    limits=(1, 128),
    priors=Priors(centre=2.0, width=3.0, effect=0.5, spread=0.4),
)
RULES = (
    Rule("optimal"),
    Rule("map", pool=decisions.maximum),
    Rule("matching"),
    Rule("max", decisions.output, decisions.maximum, in_log_odds=False),
    Rule("differences", decisions.difference, decisions.maximum, in_log_odds=False),
    Rule("linear", decisions.weighted_output, decisions.total, in_log_odds=False),
    Rule("serial", decisions.inspected_weight, parameters=[INSPECTED], uses_luck=True),
)
CHOICES = {
    "target": tuple(TARGETS),
    "noise": tuple(encodings.NOISES),
    "period": tuple(encodings.PERIODS),
    "stimuli": ("used", "ignored"),
    "resources": ("unlimited", "fixed"),
    "learns": ("nothing", "validity", "prevalence", "both"),
}
_LEARNT = {"nothing": (), "validity": ("validity",), "prevalence": ("prevalence",), "both": ("validity", "prevalence")}


class Parts(NamedTuple):
    task: Task
    observer: Observer
    radian: float | None
    """In the units of the stimuli, if they lie on a circle."""
    fixed_pool: bool
    learns: tuple[str, ...]
    reads_stimuli: bool
    reads_eccentricity: bool
    idle: tuple[str, ...] = ()
    """The parameters that this observer has no use for."""

    @classmethod
    def assemble(
        cls, task: Task, rule: Rule, options: Mapping[str, str], settings: Collection[str], owners: Mapping[str, str]
    ) -> "Parts":
        """Refuse a combination that makes no sense.

        `settings` names the parameters that are set, and `owners` gives the rule of each that belongs to one.
        """
        noise = encodings.NOISES[options["noise"]]
        parts = cls(
            task,
            Observer(noise, TARGETS[options["target"]], rule, task.choice),
            encodings.PERIODS[options["period"]] / encodings.PERIODS["2pi"] if noise.circular else None,
            options["resources"] == "fixed",
            _LEARNT[options["learns"]],
            options["stimuli"] == "used",
            "falloff" in settings,
        )
        for clash, first, second, reason in parts._clashes(options, settings):
            if clash:
                raise InputError(f"{first} cannot be combined with {second}: {reason}.")
        own = {parameter.name for parameter in rule.parameters}
        idle = parts._wanting() | {name: owner for name, owner in owners.items() if name not in own}
        for name in idle.keys() & settings:
            raise InputError(f"{name} has no effect on this observer. It needs {idle[name]}.")
        return parts._replace(idle=tuple(idle))

    @property
    def thresholded(self) -> bool:
        return self.task.may_be_absent or self.task.choice != "place"

    @property
    def weighs_places(self) -> bool:
        return self.observer.rule.score not in (decisions.output, decisions.difference)

    @property
    def shaping(self) -> list[Parameter]:
        """The parameters that act inside the integrals, apart from the noise's size and the prior."""
        return [encodings.SCALE[1], *encodings.SHAPE, DECISION_NOISE, *self.observer.rule.parameters]

    @property
    def defaults(self) -> dict[str, float]:
        """Where they are not the parameters' own. A learner starts from chance, whatever was stated."""
        slopes = {"validity": "cue_slope", "prevalence": "prevalence_slope"}
        matching = {"decision_noise": 1.0} if self.observer.rule.name == "matching" else {}
        return {slopes[name]: 0.0 for name in self.learns} | matching

    def _wanting(self) -> dict[str, str]:
        """The parameters that need another part, and which."""
        observer, own = self.observer, {parameter.name for parameter in self.task.parameters}
        needs = {
            "sigma_ratio": (not observer.target.odd, "a target whose value is known, which oddity's is not"),
            "falloff_power": (self.reads_eccentricity, "falloff"),
            "degrees_of_freedom": (observer.noise == encodings.NOISES["student_t"], "noise=student_t"),
            "noise_2": (observer.target.features > 1, "a target with several features, such as target=conjunction"),
            "noise_3": (observer.target.features > 2, "a target with three features"),
            "prevalence_slope": (self.task.may_be_absent, "a task in which the target may be absent"),
            "payoff_slope": (self.thresholded, "a task with a criterion"),
            "decision_noise": (observer.rule.name != "matching", "another rule: matching is decision_noise=1"),
            **dict.fromkeys(["prior_weight", "memory"], (bool(self.learns), "learns=validity or learns=prevalence")),
            **dict.fromkeys(
                ["b", "cue_bias", "cue_slope"],
                (self.weighs_places, f"a rule that weighs the places, which {observer.rule.name} does not"),
            ),
            **{f"gap_{n}": (f"gap_{n}" in own, f"levels={n + 1} or more") for n in range(2, MOST_RATINGS)},
        }
        return {name: needed for name, (used, needed) in needs.items() if not used}

    def _clashes(self, options: Mapping[str, str], settings: Collection[str]) -> Iterator[tuple[bool, str, str, str]]:
        observer, named = self.observer, {name: f"{name}={value}" for name, value in options.items()}
        rule, target, noise = named["rule"], named["target"], named["noise"]
        odd, score = observer.target.odd, observer.rule.score
        identifying, pooling = observer.choice == "identity", score in (decisions.difference, decisions.weighted_output)
        yield pooling and observer.choice == "place", rule, "a task that asks where", "it does not single out a place"
        yield score is decisions.difference and identifying, rule, "identification", "there is nothing to subtract"
        yield identifying and options["target"] != "feature", target, "identification", "its two targets are ±signal"
        yield odd and score is decisions.inspected_weight, rule, target, "an item is odd only beside all the others"
        yield odd and options["noise"] != "normal", noise, target, "only normal noise lets the unknown value drop out"
        yield options["period"] != "2pi" and not self.radian, named["period"], noise, "only von_mises has a period"
        pooled = self.fixed_pool and "enhancement" not in settings
        yield pooled, named["resources"], "an unset enhancement", "nothing would move the resources"
        yield "validity" in self.learns and not self.weighs_places, named["learns"], rule, "the rule ignores the cue"
        always = "prevalence" in self.learns and not self.thresholded
        yield always, named["learns"], "localisation", "there is always a target"
        both = "b" in settings and bool({"cue_bias", "cue_slope"} & set(settings))
        yield both, "b", "cue_bias or cue_slope", "they are two accounts of belief. Set only one of them"
