"""A positive target with a fixed coefficient of variation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from dubito.backends.arrays import xp
from dubito.backends.special import LOG_ROOT_TWO_PI, bowl, log_of_positive, stirling_error
from dubito.backends.tails import Tails, gamma_tails
from dubito.core.distributions.base import Numeric, Positive
from dubito.core.likelihoods.base import ForPositives, Outputs
from dubito.core.likelihoods.gaussian import Noisy
from dubito.core.shapes import Cells, PerRow
from dubito.core.units import Units


@dataclass(frozen=True)
class Gamma(ForPositives, Noisy):
    """y has the mean m = exp f(x) and the variance m²/k, with a learned shape k."""

    parameter_count = 1

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        own = units.scale**2 * self.learned_variance(outputs, units)
        log_mean = self.log_level(outputs, units)
        return _Gamma(log_mean, 1 / (own + self.error_share(outputs, units, log_mean)))


@dataclass(frozen=True)
class _Gamma(Positive):
    log_mean: Cells
    shape: Cells

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def variance(self) -> Cells:
        return self.mean() ** 2 / self.shape

    def log_density(self, y: PerRow) -> Cells:
        log_y = log_of_positive(y)
        gap = log_y - self.log_mean
        peak = 0.5 * xp.log(self.shape) - LOG_ROOT_TWO_PI - stirling_error(self.shape)
        return xp.where(y > 0, peak - log_y - self.shape * gap**2 * bowl(gap), -np.inf)

    def tails(self, y: PerRow) -> Tails:
        return gamma_tails(log_of_positive(y) - self.log_mean, self.shape).within(y <= 0)

    def moment_share(self, y: PerRow | float, power: int) -> Cells:
        return gammainc(self.shape + power, self.shape * y / self.mean())

    def sample(self, rng: np.random.Generator) -> Cells:
        return rng.gamma(self.shape, self.mean() / self.shape)
