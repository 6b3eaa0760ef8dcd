"""A distribution under which no value is impossible."""

from collections.abc import Callable
from dataclasses import dataclass

from dubito.model.distributions.passing import Passing
from dubito.model.shapes import Cells, PerRow
from dubito.model.special import namespace
from dubito.model.tails import Tails

_LEAST_LOG_TAIL = -14.0


@dataclass(frozen=True)
class Floored(Passing):
    """Its log density is never below `floor(y)`, and its tails have a floor too."""

    floor: Callable[[PerRow], PerRow]

    def log_density(self, y: PerRow) -> Cells:
        own = self.inner.log_density(y)
        return namespace(own).maximum(own, self.floor(y))

    def is_stray(self, y: PerRow) -> Cells:
        return self.inner.log_density(y) < self.floor(y)

    def tails(self, y: PerRow) -> Tails:
        return Tails(*(namespace(t).maximum(t, _LEAST_LOG_TAIL) for t in self.inner.tails(y)))
