"""Network sizes from theory, as values of an estimator's `hidden`."""

from dubito.model.architectures.adaptive import Adaptive
from dubito.model.architectures.besov import Besov
from dubito.model.architectures.holder import Compositional, Holder

__all__ = ["Adaptive", "Besov", "Compositional", "Holder"]
