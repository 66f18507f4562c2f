"""Bayesian observer models of covert attention, with exact likelihoods."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covertly import datasets
    from covertly.fitting.reading.files import read_trials
    from covertly.fitting.results.diagnostics import FitWarning
    from covertly.inference.search.decisions import Rule
    from covertly.models.errors import InputError
    from covertly.models.parameters import Parameter
    from covertly.models.search.designs import design
    from covertly.observers import (
        AbsentOrWhere,
        Flanker,
        Identification,
        Load,
        Localisation,
        Model,
        Ratings,
        TwoInterval,
        YesNo,
    )
    from covertly.results import Fit, fit, load
    from covertly.studies import compare, power, prior_predictive, recover, select

__all__ = [
    "AbsentOrWhere",
    "Fit",
    "FitWarning",
    "Flanker",
    "Identification",
    "InputError",
    "Load",
    "Localisation",
    "Model",
    "Parameter",
    "Ratings",
    "Rule",
    "TwoInterval",
    "YesNo",
    "compare",
    "datasets",
    "design",
    "fit",
    "load",
    "power",
    "prior_predictive",
    "read_trials",
    "recover",
    "select",
]

# Imported on first use, so that a command loads only the libraries that it needs.
_HOMES = {
    "fitting.results.diagnostics": ("FitWarning",),
    "fitting.reading.files": ("read_trials",),
    "models.search.designs": ("design",),
    "models.errors": ("InputError",),
    "inference.search.decisions": ("Rule",),
    "models.parameters": ("Parameter",),
    "observers": (
        "AbsentOrWhere",
        "Flanker",
        "Identification",
        "Load",
        "Localisation",
        "Model",
        "Ratings",
        "TwoInterval",
        "YesNo",
    ),
    "studies": ("compare", "power", "prior_predictive", "recover", "select"),
    "results": ("Fit", "fit", "load"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("covertly")
    if name == "datasets":
        return import_module("covertly.datasets")
    for module, names in _HOMES.items():
        if name in names:
            import_module("covertly.observers")  # files and saved fits are read in terms of the known models
            return getattr(import_module(f"covertly.{module}"), name)
    raise AttributeError(f"module 'covertly' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
