"""Figure 4 of Vincent (2015) as a PyMC model, with the observer's posterior and response added.

The nodes have trials on their first axis. Between them, as in `inference`, trials are on the last.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from covertly.inference.numbers import TINY
from covertly.inference.search import decisions, noise
from covertly.inference.search.observer import NEVER, log_sum_exp
from covertly.inference.search.percepts import Known, Seen, feature_noise
from covertly.models.columns import Floats, Integers, numbered, optional
from covertly.models.likelihood import Values
from covertly.models.search import arrangements, beliefs, encodings, history
from covertly.models.search.displays import stated_priors
from covertly.models.search.parts import Parts

_TIE_BREAKER = 1e-9
_ODDITY_RANGE = 10  # in signals. The observer takes any value to be as likely, so this changes no answer.


def build(parts: Parts, displays: pd.DataFrame, values: Values, unused: set[str], origin: Any = 0.0) -> pm.Model:
    """One trial for each row. The graph draws its cue, display and stimuli, whatever the row says they were.

    Cue 0 is no cue, and display 0 has no target. `prior` is the true chance of each display and `belief` the
    observer's. Places beyond a trial's set size have neither, so they never count. Angles are in radians.
    `origin` is where the thresholds of a signal-detection rule count from.
    """
    size, rule = displays["set_size"].to_numpy(), parts.observer.rule
    places = np.arange(1, size.max() + 1)
    coords = {"trial": np.arange(len(displays)), "place": places, "display_type": np.r_[0, places]}
    facts = encodings.facts(displays) | beliefs.facts(displays, parts.task.may_be_absent, parts.learns)
    for name in parts.learns:
        facts |= history.spans(displays, name)

    with pm.Model(coords=coords) as model:
        given = dict(values) | {
            name: pm.Data(name, value, dims=("trial",) * np.ndim(value))
            for name, value in values.items()
            if name not in unused
        }
        cue, chances = _cue(displays)
        by_place, log_odds = chances(beliefs.cue_log_odds(pt, given, facts)), beliefs.prior_log_odds(pt, given, facts)
        stated = chances(beliefs.stated_log_odds(beliefs.cue_facts(displays)))
        prior = _by_display("prior", displays["prevalence"].to_numpy(), stated)
        belief = _by_display(
            "belief", pt.sigmoid(log_odds) if parts.task.may_be_absent else np.ones(len(size)), by_place
        )
        display = pm.Categorical("display", prior, dims="trial")

        known = _known(parts, displays, given, facts, pt.eq(places[:, None], cue), _log(by_place))
        shown = _observe(parts, known, given, display, optional(displays, "origin") / (parts.radian or 1))
        luck = None
        if rule.uses_luck:
            luck = pm.Uniform("luck", dims=("trial", "display_type")).T

        def for_each_view(compute: Callable[[Seen], Any], padding: float | None) -> Any:
            return _by_set_size(parts, known, given, shown, luck, size, compute, padding)

        log_posterior = _log(_posterior(parts, belief, log_odds, for_each_view(lambda seen: seen.evidence, 0.0)))
        criterion = given.get("criterion", 0.0) + origin
        if rule.score is decisions.log_weight and rule.pool in (decisions.log_sum, decisions.maximum):
            scores = log_posterior[:, 1:] - (log_posterior[:, :1] if parts.task.may_be_absent else 0)
            pooled = [rule.pool(pt, scores[view], given) for view in range(1 + bool(parts.task.variant))]
            criterion = criterion - (beliefs.incentive(given, facts) if rule.in_log_odds else -log_odds)
        else:
            scores = for_each_view(lambda seen: rule.score(pt, seen, seen.values), NEVER)
            pooled = for_each_view(lambda seen: rule.pool(pt, rule.score(pt, seen, seen.values), seen.values), None)
            criterion = criterion - (beliefs.worth(pt, given, facts) if rule.in_log_odds else 0)
        height = pooled[0] - pooled[1] if parts.task.variant else pooled[0]
        answer = _decide(parts, given, scores[0], height, criterion, bool(np.any(values["decision_noise"])))

        lapsed = pm.Bernoulli("lapsed", given["lapse"], dims="trial")
        guess = pm.DiscreteUniform("guess", *parts.task.guesses(size), dims="trial")
        pm.Deterministic("response", pt.switch(lapsed, guess, answer), dims="trial")
    return model


def _cue(displays: pd.DataFrame) -> tuple[Any, Callable[[Any], Any]]:
    """The cue, and a function from the log odds of its place to the chance of each place."""
    size, cued_place = displays["set_size"].to_numpy()[:, None], displays["cue_location"].to_numpy()[:, None]
    places = np.arange(1, size.max() + 1)
    # A cue with a validity can point anywhere. One that comes with a whole spatial prior stays put.
    roams = (cued_place > 0) & displays[numbered(displays, "prior")].isna().all(axis=1).to_numpy()[:, None]
    anywhere = (places <= size) / size
    where = np.where(roams, np.pad(anywhere, ((0, 0), (1, 0))), np.r_[0, places] == cued_place)
    cue = pm.Categorical("cue", where, dims="trial")
    at_cue = pt.eq(cue, places[:, None])
    others = pt.switch(at_cue, 0, np.where(roams, anywhere, stated_priors(displays)).T)

    def chances(log_odds: Any) -> Any:
        left_over = pt.switch(cue > 0, pt.sigmoid(-log_odds), 1)
        return pt.switch(at_cue, pt.sigmoid(log_odds), left_over * others / others.sum(axis=0))

    return cue, chances


def _by_display(name: str, present: Any, by_place: Any) -> Any:
    return pm.Deterministic(
        name, pt.concatenate([1 - present[None], present * by_place]).T, dims=("trial", "display_type")
    )


def _known(parts: Parts, displays: pd.DataFrame, values: Values, facts: Values, cued: Any, log_prior: Any) -> Known:
    unit = parts.radian or 1
    places = {name: each.T for name, each in arrangements.by_place(displays).items()} | {"cued": cued}
    by_place = encodings.place_noise(pt, values, places, displays["set_size"].to_numpy(), parts.fixed_pool)
    stated = {name: optional(displays, name) / unit for name in ("signal", "target_sd", "distractor_sd")}
    stated["distractor_correlation"] = optional(displays, "distractor_correlation")
    sigma = pt.exp(encodings.log_noise(pt, values, facts)) / unit
    return encodings.known(pt, log_prior, sigma, by_place, stated, bool(parts.radian))


def _observe(parts: Parts, known: Known, values: Values, display: Any, origin: Floats) -> Any:
    """Add the nodes up to the observations, and return those as intervals by features by places by trials."""
    observer, target, model = parts.observer, parts.observer.target, pm.modelcontext(None)
    lengths = {"interval": observer.intervals, "feature": target.features}
    model.add_coords({name: np.arange(1, length + 1) for name, length in lengths.items() if length > 1})
    axes = ("interval", "feature", "place", "trial")

    def draw(variable: Callable[..., Any], name: str, *arguments: Any, over: tuple[str, ...] = axes[:3]) -> Any:
        """A node with trials first and no needless axes, from arguments with all four, and with all four again."""
        dims = ("trial", *(axis for axis in over if axis in model.coords))
        pattern = [axes.index(axis) for axis in dims]
        arguments = tuple(pt.atleast_Nd(pt.as_tensor(each), n=4).dimshuffle(pattern) for each in arguments)
        node = variable(name, *arguments, dims=dims)
        return node.dimshuffle([dims.index(axis) if axis in dims else "x" for axis in axes])

    is_target, signal = pt.eq(np.array(model.coords["place"])[:, None], display)[None, None], known.signal
    if parts.task.variant:
        variant = pm.DiscreteUniform(parts.task.variant, 1, 2, dims="trial")
        if observer.choice == "identity":
            signal = signal * (3 - 2 * variant)
        else:
            is_target = is_target & pt.eq(np.array([1, 2])[:, None, None, None], variant)
    if len(target.shared) > 1:
        kind = draw(pm.DiscreteUniform, "distractor_kind", 0, len(target.shared) - 1, over=("interval", "place"))
        for index, shared in enumerate(np.array(target.shared, bool)):
            is_target = is_target | (pt.eq(kind, index) & shared[:, None, None])
    if target.odd:
        signal = signal * (2 * pm.Bernoulli("target_above", 0.5, dims="trial") - 1)
    mean = origin + is_target * signal
    if target.odd:
        mean = mean + draw(pm.Normal, "common", 0.0, _ODDITY_RANGE * abs(known.signal), over=("interval",))
    if np.any(known.common_sd):
        mean = mean + ~is_target * draw(pm.Normal, "common", 0.0, known.common_sd + TINY, over=("interval",))

    def von_mises(name: str, centre: Any, sd: Any, **options: Any) -> Any:
        return pm.VonMises(name, centre, pt.clip(sd, 1e-9, 1e9) ** -2.0, **options)

    def student_t(name: str, centre: Any, scale: Any, freedom: Any, **options: Any) -> Any:
        return pm.StudentT(name, freedom, mu=centre, sigma=scale, **options)

    around = von_mises if parts.radian else pm.Normal
    stimuli = mean
    if np.any(known.target_sd) or np.any(known.distractor_sd) or np.any(known.common_sd):
        stimuli = draw(around, "stimuli", mean, pt.switch(is_target, known.target_sd, known.distractor_sd) + TINY)
    by_feature = pt.stack([scale * known.sigma for scale in feature_noise(target, values)])
    sigma = by_feature * pt.switch(is_target, values["sigma_ratio"], 1)
    if isinstance(observer.noise, noise.StudentT):
        return draw(student_t, "observations", stimuli, sigma, values["degrees_of_freedom"]) - origin
    return draw(around, "observations", stimuli, sigma) - origin


def _by_set_size(
    parts: Parts,
    known: Known,
    values: Values,
    shown: Any,
    luck: Any,
    size: Integers,
    compute: Callable[[Seen], Any],
    padding: float | None,
) -> Any:
    """Views by places by trials, or views by trials if there is no `padding`. No rule sees a place without an item."""
    observer, pieces, order = parts.observer, [], []
    # An item's evidence is usually its own affair, so empty places do no harm, and one graph serves every size.
    together = padding == 0 and not (observer.target.odd or np.any(known.common_sd))
    for items_shown in [size.max()] if together else np.unique(size):
        trials = slice(None) if together else np.flatnonzero(size == items_shown)

        def own(value: Any, items_shown: Any = items_shown, trials: Any = trials) -> Any:
            return value[:items_shown][:, trials] if np.ndim(value) == 2 else value[trials] if np.ndim(value) else value

        views = observer.views(
            pt,
            Known(*map(own, known)),
            {name: own(value) for name, value in values.items()},
            [
                [own(shown[n, feature]) for feature in range(observer.target.features)]
                for n in range(observer.intervals)
            ],
            None if luck is None else luck[: items_shown + 1, trials],
        )
        piece = pt.stack([compute(view) for view in views])
        if padding is not None and items_shown < size.max():
            piece = pt.concatenate([piece, pt.full((len(views), size.max() - items_shown, len(trials)), padding)], 1)  # type: ignore[arg-type]
        pieces.append(piece)
        order.append(np.arange(len(size))[trials])
    return pieces[0] if len(pieces) == 1 else pt.concatenate(pieces, -1)[..., np.argsort(np.concatenate(order))]


def _posterior(parts: Parts, belief: Any, log_odds: Any, evidence: Any) -> Any:
    """Equation 1, as views by displays by trials."""
    joint = _log(belief.T) + pt.concatenate([pt.zeros_like(evidence[:, :1]), evidence], axis=1)
    if parts.task.variant:
        pm.modelcontext(None).add_coord(parts.task.choice, np.arange(1, 3))
        joint = joint + pt.stack([log_odds, 0 * log_odds])[:, None]
    posterior = pt.exp(joint - log_sum_exp(pt, log_sum_exp(pt, joint)))
    if parts.task.variant:
        dims = ("trial", parts.task.choice, "display_type")
        return pm.Deterministic("posterior", posterior.dimshuffle(2, 0, 1), dims=dims).dimshuffle(1, 2, 0)
    return pm.Deterministic("posterior", posterior[0].T, dims=("trial", "display_type")).T[None]


def _decide(parts: Parts, values: Values, scores: Any, height: Any, criterion: Any, noisy: bool) -> Any:
    """Gumbel noise on each answer's score gives the softmax, and the difference of two such noises is logistic."""
    place, temperature = None, values["decision_noise"]
    if parts.task.choice == "place":
        if noisy or parts.observer.rule.score is not decisions.log_weight:
            jitter = (temperature + _TIE_BREAKER) * pm.Gumbel("jitter", 0, 1, dims=("trial", "display_type")).T
            scores = scores + jitter[1:] - jitter[0]
        place, height = 1 + scores.argmax(axis=0), scores.max(axis=0)
    elif noisy:
        height = height + temperature * pm.Logistic("jitter", 0, 1, dims="trial")
    passed = [(height > threshold).astype("int64") for threshold in parts.task.thresholds(criterion, values)]
    return parts.task.response(place, sum(passed))


def _log(chances: Any) -> Any:
    return pt.switch(chances > 0, pt.log(chances + TINY * pt.eq(chances, 0)), NEVER)
