"""Network sizes from theory, as values of an estimator's `hidden`."""

from dubito.core.architectures.besov import Besov
from dubito.core.architectures.holder import Adaptive, Compositional, Holder

__all__ = ["Adaptive", "Besov", "Compositional", "Holder"]
