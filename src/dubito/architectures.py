"""Network sizes from theory, as values of an estimator's `hidden`."""

from dubito.model.architectures.besov import Besov
from dubito.model.architectures.holder import Adaptive, Compositional, Holder

__all__ = ["Adaptive", "Besov", "Compositional", "Holder"]
