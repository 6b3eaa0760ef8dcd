"""For terms of your own, as values of an estimator's `terms`. `xp` is NumPy, or JAX in a fit."""

from dubito.backends.arrays import xp
from dubito.core.priors.scales import Scaling
from dubito.core.terms.base import Basis, Term

__all__ = ["Basis", "Scaling", "Term", "xp"]
