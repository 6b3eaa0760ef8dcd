"""A positive target whose noise is in proportion to it."""

from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import rsqrt, xp
from dubito.backends.special import log_of_positive
from dubito.backends.tails import Tails
from dubito.core.distributions.base import Numeric, Positive
from dubito.core.distributions.normal import Normal
from dubito.core.likelihoods.base import ForPositives, Outputs
from dubito.core.likelihoods.gaussian import ConstantNoise
from dubito.core.shapes import Cells, PerRow
from dubito.core.units import Units

_MOST_SD = 10.0  # keeps the variance finite


@dataclass(frozen=True)
class LogNormal(ForPositives, ConstantNoise):
    """log y ~ N(f(x), σ²). A fixed `scale` is that of log y; `output_bound` caps the median."""

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        variance = units.scale**2 * self._variance(outputs, units._replace(unit=1.0))
        level = self.log_level(outputs, units)
        variance = xp.minimum(variance, _MOST_SD**2)
        more = xp.log1p(self.error_share(outputs, units, level + variance))  # and the mean stays
        return Exponentiated(Normal(level - more / 2, rsqrt(variance + more)))


@dataclass(frozen=True)
class Exponentiated(Positive):
    log: Normal

    def mean(self) -> Cells:
        return np.exp(self.log.mean() + self.log.variance() / 2)

    def variance(self) -> Cells:
        return np.expm1(self.log.variance()) * self.mean() ** 2

    def log_density(self, y: PerRow) -> Cells:
        inside = self.log.log_density(log_of_positive(y)) - log_of_positive(y)
        return xp.where(y > 0, inside, -np.inf)

    def tails(self, y: PerRow) -> Tails:
        return self.log.tails(log_of_positive(y)).within(y <= 0)

    def moment_share(self, y: PerRow | float, power: int) -> Cells:
        return (y > 0) * self.log.cdf(log_of_positive(y) - power * self.log.variance())

    def sample(self, rng: np.random.Generator) -> Cells:
        return np.exp(self.log.sample(rng))
