"""The registries that look up architectures, priors, likelihoods, methods and terms by name."""

from dubito import architectures, likelihoods, methods, priors
from dubito.common.specs import Registry, exported
from dubito.model.architectures.base import Architecture
from dubito.model.likelihoods.automatic import AutoFamily, Each
from dubito.model.likelihoods.base import Likelihood
from dubito.model.methods import Method
from dubito.model.priors.auto import Auto, AutoUnits
from dubito.model.priors.base import Prior
from dubito.model.priors.scales import SCALE_PRIORS
from dubito.model.terms import curve, embeddings, line, network  # noqa: F401 (registers the terms)
from dubito.model.terms.base import KINDS, Term

ARCHITECTURES: Registry[Architecture] = Registry(
    "hidden", exported(architectures, Architecture), besides="widths, such as 32,32"
)
PRIORS: Registry[Prior] = Registry(
    "prior", [Auto, AutoUnits, *exported(priors, Prior)], parts=SCALE_PRIORS
)
LIKELIHOODS: Registry[Likelihood] = Registry(
    "likelihood", exported(likelihoods, Likelihood), SCALE_PRIORS, in_files=[AutoFamily, Each]
)
METHODS: Registry[Method] = Registry("method", exported(methods, Method))
TERMS: Registry[Term] = Registry("term", KINDS, parts=PRIORS)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def architecture_of(hidden: object) -> Architecture | None:
    """Return the architecture that `hidden` names, or None if it gives widths or is "auto"."""
    named = isinstance(hidden, str) and hidden[:1].isalpha() and not is_auto(hidden)
    return ARCHITECTURES.resolve(hidden) if named or isinstance(hidden, Architecture) else None
