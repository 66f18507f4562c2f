"""Decision rules (Vincent 2015, sections 1.2 and 2.2). `xp` is `numpy` or `pytensor.tensor`.

A rule gives each place a *score*. A task that asks for a place takes the highest. Any other pools
the scores into one number, the *height*, and compares that with a threshold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from covertly.inference.search.noise import Noise, Values
from covertly.inference.search.observer import NEVER, log_sum_exp
from covertly.inference.search.percepts import Known, Seen, Target


def log_weight(_xp: Any, seen: Seen, _values: Values) -> Any:
    """The log posterior of a target at each place, but for a constant."""
    return seen.log_prior + seen.evidence


def output(xp: Any, seen: Seen, _values: Values) -> Any:
    """Each observation, leaving out the places where a target never is."""
    return xp.where(seen.log_prior > NEVER / 2, seen.outputs, NEVER)


def difference(xp: Any, seen: Seen, values: Values) -> Any:
    """Each observation less that at the same place in the other interval, or else less the lowest."""
    relevant = seen.log_prior > NEVER / 2
    other = seen.rival.outputs if seen.rival else xp.min(xp.where(relevant, seen.outputs, -NEVER), axis=0)
    return output(xp, seen, values) - other


def weighted_output(xp: Any, seen: Seen, _values: Values) -> Any:
    """Kinchla (1977): observations weighted by the prior, scaled so that their sum has the noise of one."""
    weights = xp.exp(seen.log_prior)
    return seen.outputs * (weights / xp.sqrt(xp.sum(weights**2, axis=0)))


def inspected_weight(xp: Any, seen: Seen, values: Values) -> Any:
    """Places are drawn without replacement, in proportion to the prior, until `inspected` have been seen."""
    turn = xp.argsort(xp.argsort(xp.log(-xp.log(seen.luck[1:])) - seen.log_prior, axis=0), axis=0)
    inspected = turn + 1 <= values["inspected"] + seen.luck[0]
    if seen.asks_place:
        return seen.log_prior + xp.where(inspected, seen.evidence, 0.0)
    log_prior = xp.where(inspected, seen.log_prior, NEVER)
    return log_prior - log_sum_exp(xp, log_prior) + seen.evidence


def log_sum(xp: Any, scores: Any, _values: Values) -> Any:
    return log_sum_exp(xp, scores)


def maximum(xp: Any, scores: Any, _values: Values) -> Any:
    return xp.max(scores, axis=0)


def total(xp: Any, scores: Any, _values: Values) -> Any:
    return xp.sum(scores, axis=0)


@dataclass(frozen=True)
class Rule:
    """How an observer gets from what it saw to an answer. The defaults are the optimal observer's.

    Args:
        name: What `rule=` calls it.
        score: `score(xp, seen, values)` gives a number for each place, from `seen.evidence`,
            `seen.outputs` and `seen.log_prior`. Places are on the first axis.
        pool: `pool(xp, scores, values)` turns those into one number, for tasks that do not ask for a place.
        parameters: Any that the two functions read from `values`. A fit frees them unless they are set.
        in_log_odds: Whether the pooled number is a log likelihood ratio. If not, `criterion` is a shift from
            the most accurate threshold.
        uses_luck: Whether `score` needs the random numbers in `seen.luck`.
    """

    name: str
    score: Callable[[Any, Seen, Values], Any] = log_weight
    pool: Callable[[Any, Any, Values], Any] = log_sum
    parameters: Sequence[Any] = ()
    in_log_odds: bool = True
    uses_luck: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(self.parameters))


class Observer(NamedTuple):
    """All that sets the form of the integrals."""

    noise: Noise
    target: Target
    rule: Rule
    choice: Literal["none", "place", "interval", "identity"]

    @property
    def intervals(self) -> int:
        return 2 if self.choice == "interval" else 1

    def views(self, xp: Any, known: Known, values: Values, shown: list[list[Any]], luck: Any = None) -> list[Seen]:
        """From the observations of each interval and feature: one view, or one for each of two answers."""
        if self.choice == "identity":  # the second target is the mirror image of the first
            shown = [shown[0], [-x for x in shown[0]]]
        views = [
            Seen(xp, self.noise, self.target, known, values, features, luck, asks_place=self.choice == "place")
            for features in shown
        ]
        if len(views) == 1:
            return views
        # Copies, since views that held each other would keep their arrays until the next garbage collection.
        return [replace(view, rival=rival) for view, rival in zip(views, views[::-1], strict=True)]

    def height(self, xp: Any, scores: Sequence[Any], values: Values) -> Any:
        """From each view's scores."""
        pooled = [self.rule.pool(xp, each, values) for each in scores]
        return pooled[0] if len(pooled) == 1 else pooled[0] - pooled[1]
