"""A positive target with a fixed coefficient of variation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from dubito.model.distributions.base import Numeric, Support
from dubito.model.likelihoods.base import ForPositives, Outputs
from dubito.model.likelihoods.gaussian import learned_variance
from dubito.model.shapes import Cells, PerRow
from dubito.model.special import LOG_ROOT_TWO_PI, log_of_positive, namespace, stirling_error
from dubito.model.units import Units


@dataclass(frozen=True)
class Gamma(ForPositives):
    """y has the mean m = exp f(x) and the variance m²/k, with a learned shape k."""

    parameter_count = 1

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        shape = 1 / (units.scale**2 * learned_variance(outputs.parameter(0), units))
        return _Gamma(self.log_level(outputs, units), shape)


@dataclass(frozen=True)
class _Gamma(Numeric):
    log_mean: Cells
    shape: Cells

    @property
    def support(self) -> Support:
        return Support(0.0)

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def variance(self) -> Cells:
        return self.mean() ** 2 / self.shape

    def log_density(self, y: PerRow) -> Cells:
        xp, log_y = namespace(self.shape), log_of_positive(y)
        gap = log_y - self.log_mean
        peak = 0.5 * xp.log(self.shape) - LOG_ROOT_TWO_PI - stirling_error(self.shape)
        return xp.where(y > 0, self.shape * (gap - xp.expm1(gap)) + peak - log_y, -np.inf)

    def cdf(self, y: PerRow) -> Cells:
        return gammainc(self.shape, self.shape * np.maximum(y, 0) / self.mean())

    def sample(self, rng: np.random.Generator) -> Cells:
        return rng.gamma(self.shape, self.mean() / self.shape)
