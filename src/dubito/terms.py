"""Base classes for terms of your own, which you pass in an estimator's `terms`.

Write their formulas with `xp`, which stands for NumPy in prediction and for JAX in a fit.
"""

from dubito.common.array_api import xp
from dubito.model.priors.scales import Scaling
from dubito.model.terms.base import Basis, Term

__all__ = ["Basis", "Scaling", "Term", "xp"]
