"""Bayesian neural networks for tables: a prediction, and how sure it is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dubito.common.version import VERSION as _VERSION

if TYPE_CHECKING:
    from dubito import architectures, exceptions, likelihoods, methods, plots, priors, terms, theory
    from dubito.estimators.classifier import BNNClassifier
    from dubito.estimators.loading import load
    from dubito.estimators.regressor import BNNRegressor
    from dubito.io.reader import read_table
    from dubito.report.comparison import compare

__version__ = _VERSION
__all__ = [
    "BNNClassifier",
    "BNNRegressor",
    "architectures",
    "compare",
    "exceptions",
    "likelihoods",
    "load",
    "methods",
    "plots",
    "priors",
    "read_table",
    "terms",
    "theory",
]

# Names load on first use, so that `dubito --help` does not wait for JAX.
_HOMES = {
    "BNNClassifier": "estimators.classifier",
    "BNNRegressor": "estimators.regressor",
    "compare": "report.comparison",
    "load": "estimators.loading",
    "read_table": "io.reader",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"dubito.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"dubito.{name}")
    raise AttributeError(f"module 'dubito' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
