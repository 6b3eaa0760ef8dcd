"""Network sizes from theory, as values of an estimator's `hidden`."""

from dubito.core.architectures.adaptive import Adaptive
from dubito.core.architectures.besov import Besov
from dubito.core.architectures.holder import Compositional, Holder

__all__ = ["Adaptive", "Besov", "Compositional", "Holder"]
