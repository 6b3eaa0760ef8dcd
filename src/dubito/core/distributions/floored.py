"""A distribution under which no value is impossible."""

from collections.abc import Callable
from dataclasses import dataclass

from dubito.backends.arrays import xp
from dubito.backends.tails import Tails
from dubito.core.distributions.passing import Passing
from dubito.core.shapes import Cells, PerRow

_LEAST_LOG_TAIL = -14.0


@dataclass(frozen=True)
class Floored(Passing):
    """Its log density is never below `floor(y)`, and its tails have a floor too."""

    floor: Callable[[PerRow], PerRow]

    def log_density(self, y: PerRow) -> Cells:
        own = self.inner.log_density(y)
        return xp.maximum(own, self.floor(y))

    def tails(self, y: PerRow) -> Tails:
        return Tails(*(xp.maximum(t, _LEAST_LOG_TAIL) for t in self.inner.tails(y)))
