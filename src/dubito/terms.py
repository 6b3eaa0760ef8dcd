"""For terms of your own, as values of an estimator's `terms`. `xp` is NumPy, or JAX in a fit."""

from dubito.common.array_api import xp
from dubito.model.priors.scales import Scaling
from dubito.model.terms.base import Basis, Term

__all__ = ["Basis", "Scaling", "Term", "xp"]
