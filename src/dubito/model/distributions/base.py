"""What a distribution provides.

Sampling calls `log_density` and `tails` on JAX arrays, so they are written for either library.
Prediction calls them and all else on NumPy arrays, with a leading axis of draws.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import reduce
from itertools import count
from operator import or_
from typing import Any, NamedTuple, Self

import numpy as np

from dubito.common.arrays import Cells, Floats, Ints, Mask, PerRow
from dubito.common.special import Tails


class Support(NamedTuple):
    low: float = -np.inf
    high: float = np.inf
    whole: bool = False  # if so, a density is a probability
    atoms: tuple[float, ...] = ()  # the other points at which it is

    @property
    def has_masses(self) -> bool:
        return self.whole or bool(self.atoms)

    def is_atom(self, y: PerRow) -> Mask:
        return reduce(or_, (y == atom for atom in self.atoms), np.array(self.whole))


@dataclass(frozen=True)
class Distribution(ABC):
    @abstractmethod
    def log_density(self, y: PerRow) -> Cells: ...

    @abstractmethod
    def mean(self) -> Cells:
        """Of each outcome: a target, or the indicator of a class."""

    @abstractmethod
    def variance(self) -> Cells: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Cells:
        """One observation for each draw and row."""

    @abstractmethod
    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        """P(Y < y) and P(Y ≤ y). They have no targets if y has no order."""

    def of_draws(self, draws: Ints) -> Self:
        return _mapped(self, lambda part: part[draws] if part.ndim == 3 else part)

    def of_rows(self, rows: Mask | Ints) -> Self:
        return _mapped(self, lambda part: part[..., rows] if part.shape[-1] > 1 else part)


@dataclass(frozen=True)
class Numeric(Distribution):
    @property
    def support(self) -> Support:
        return Support()

    @abstractmethod
    def cdf(self, y: PerRow) -> Cells: ...

    @abstractmethod
    def tails(self, y: PerRow) -> Tails:
        """Like `log_density`, it serves sampling too."""

    @abstractmethod
    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        """The means of (y - Y)⁺ and of its square, from which a clipped Y gets its moments."""

    def density(self, y: PerRow) -> Cells:
        return np.exp(self.log_density(y))

    def near(self, y: PerRow) -> tuple[Cells, ...]:
        """The CDF, the density and, where it comes cheap, the density's slope."""
        return self.cdf(y), self.density(y)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        cdf = self.cdf(y)
        if not self.support.has_masses:
            return cdf, cdf
        return np.maximum(cdf - np.where(self.support.is_atom(y), self.density(y), 0), 0), cdf

    def masses(self, first: PerRow) -> Iterator[Cells]:
        """Of each whole number from the first on."""
        return (self.density(first + step) for step in count())

    def by_target(self) -> list[tuple["Numeric", slice]]:
        """Its parts of one kind each, with the targets that they are for."""
        return [(self, slice(None))]


@dataclass(frozen=True)
class Positive(Numeric):
    """It has no values below 0."""

    support = Support(0.0)

    @abstractmethod
    def moment_share(self, y: PerRow | float, power: int) -> Cells:
        """E[Y^power; Y ≤ y] over E[Y^power], for y ≥ 0 and a power of 0, 1 or 2."""

    def cdf(self, y: PerRow) -> Cells:
        return np.where(y >= 0, self.moment_share(np.abs(y), 0), 0)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        mean, y = self.mean(), np.maximum(y, 0)
        chance, first, second = (self.moment_share(y, power) for power in range(3))
        first, second = mean * first, (self.variance() + mean**2) * second
        return y * chance - first, y**2 * chance - 2 * y * first + second


def _mapped(value: Any, function: Callable[[Floats], Floats]) -> Any:
    """Apply the function to every array inside a distribution."""
    if isinstance(value, Distribution):
        return type(value)(*(_mapped(getattr(value, f.name), function) for f in fields(value)))
    if type(value) is tuple:
        return tuple(_mapped(part, function) for part in value)
    return function(value) if getattr(value, "ndim", 0) else value
