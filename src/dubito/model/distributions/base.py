"""What a distribution provides.

Sampling calls `log_density` on JAX arrays, so it is written for either library. Prediction calls it
and all else on NumPy arrays, with a leading axis of draws.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask
from dubito.model.shapes import Cells, PerRow


class Support(NamedTuple):
    low: float = -np.inf
    whole: bool = False  # if so, a density is a probability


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
    def mid_cdf(self, y: PerRow) -> Cells:
        """The CDF, taken halfway up any jump at y. It has no targets if y has no order."""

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

    def density(self, y: PerRow) -> Cells:
        return np.exp(self.log_density(y))

    def mid_cdf(self, y: PerRow) -> Cells:
        return self.cdf(y) - self.density(y) / 2 if self.support.whole else self.cdf(y)


def _mapped(value: Any, function: Callable[[Floats], Floats]) -> Any:
    """Apply the function to every array inside a distribution."""
    if isinstance(value, Distribution):
        return replace(value, **{name: _mapped(v, function) for name, v in vars(value).items()})
    if type(value) is tuple:
        return tuple(_mapped(part, function) for part in value)
    return function(value) if np.ndim(value) else value
