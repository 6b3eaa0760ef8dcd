"""Network sizes from theory, as values of an estimator's `hidden`."""

from dubito.architectures.adaptive import Adaptive
from dubito.architectures.besov import Besov
from dubito.architectures.holder import Compositional, Holder

__all__ = ["Adaptive", "Besov", "Compositional", "Holder"]
