"""A methods paragraph and references for a fit, for the user to adapt."""

from covertly.fitting.fit import Result

_REFERENCES = (
    "Abril-Pla, O., et al. (2023). PyMC: a modern, and comprehensive probabilistic programming framework in Python. "
    "PeerJ Computer Science, 9, e1516.",
    "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn Sampler: adaptively setting path lengths in Hamiltonian "
    "Monte Carlo. Journal of Machine Learning Research, 15, 1593–1623.",
    "Kumar, R., Carroll, C., Hartikainen, A., & Martin, O. (2019). ArviZ a unified library for exploratory analysis "
    "of Bayesian models in Python. Journal of Open Source Software, 4(33), 1143.",
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). Rank-normalization, folding, and "
    "localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis, 16(2), 667–718.",
)


def references(fit: Result) -> list[str]:
    return sorted([fit.model.citation, *_REFERENCES])


def paragraph(fit: Result) -> str:
    model, problem, record, checked = fit.model, fit.problem, fit.record, fit.diagnostics
    trials, versions = problem.trials, record["versions"]
    source = f"{model.citation.partition(',')[0]}, {model.citation.partition('(')[2][:4]}"
    people, unanswered = len(trials.participants), trials.unanswered.sum()
    options = ", ".join(f"{name} = {value}" for name, value in model.chosen.items())
    estimated = [
        f"{name}{f' by {" and ".join(formula.variables)}' * bool(formula.variables)} (prior {problem.priors[name]})"
        for name, formula in problem.formulas.items()
    ]
    unused = model.unused(trials.rows)
    fixed = [f"{name} at {value:g}" for name, value in model.fixed.items() if name not in unused]
    sentences = [
        f"We fitted a Bayesian observer model of {model.title} ({source}{f'; {options}' * bool(options)}) to "
        f"{trials.rows['count'].sum():,} trials from {people} participant{'s' * (people > 1)}"
        f"{f', leaving out {unanswered:,} unanswered trials' * bool(unanswered)}, "
        f"using covertly {versions['covertly']}.",
        f"We estimated {'; '.join(estimated)}.",
        f"We fixed {', '.join(fixed)}." * bool(fixed),
        "Participants' values were normally distributed about the group's on each parameter's link scale, with "
        "gamma priors on their SDs." * problem.hierarchical,
        f"The model was written in PyMC {versions['pymc']} (Abril-Pla et al., 2023) and sampled by NUTS (Hoffman & "
        f"Gelman, 2014) in nutpie {versions['nutpie']}, with {record['chains']} chains of {record['draws']:,} draws "
        f"after {record['tune']:,} tuning steps.",
        f"By ArviZ (Kumar et al., 2019; Vehtari et al., 2021), the largest R-hat was {checked.r_hat:.3f} and the "
        f"smallest effective sample size {checked.ess:,.0f}, with {checked.divergences:,} divergent transitions.",
        "The fit did not pass its checks, and its estimates are unreliable." * (not checked.trustworthy),
        "We report posterior medians and central 95% intervals.",
    ]
    return " ".join(filter(None, sentences))
